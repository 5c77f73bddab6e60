#include "passes/train/gradients.h"

#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "passes/train/differences.h"
#include "passes/train/testing.h"

namespace thimble {
namespace {

// The graph of `text` with the gradients of its inputs as outputs, and with a last input for the
// gradient of its own output.
Graph Differentiated(std::string_view text) {
  Graph graph = Parse(text);
  std::vector<ValueId> sources;
  for (const Port& input : graph.inputs()) sources.push_back(input.value);
  const ValueId y = std::exchange(graph.outputs, {})[0].value;
  const auto gradients = AddGradients(graph, y, graph.AddInput("dy", graph.type(y)), sources);
  CHECK_OK(gradients.status()) << text;
  for (size_t i = 0; i < sources.size(); ++i) {
    graph.outputs.push_back({absl::StrCat("d", i), (*gradients)[i]});
  }
  return graph;
}

// Checks the gradient of each f64 input along two random directions. `%y` is the result.
void CheckByDifferences(const std::string& body) {
  SCOPED_TRACE(body);
  const Graph graph = Parse(body + " output y %y");
  for (const int seed : {1, 2}) {
    const std::vector<Tensor> inputs = RandomInputs(graph, seed, {{"n", 1 + 2 * seed}});
    EXPECT_EQ(CheckGradients(graph, inputs, seed + 10).at_kinks, 0);
  }
}

// The gradient of the sum of `%y` for the vector `%x`.
std::vector<double> GradientAt(const std::vector<double>& x, const std::string& body) {
  const Graph graph =
      Differentiated(absl::StrCat("input %x: f64[", x.size(), "] ", body, " output y %y"));
  Tensor ones = *Tensor::Zeros(DType::kF64, Evaluate(graph.shape(graph.inputs()[1].value), {}));
  std::ranges::fill(ones.values<double>(), 1);
  const Tensor gradient = Evaluate(graph, {Tensor::Of<double>({std::ssize(x)}, x), ones})->front();
  return {gradient.values<double>().begin(), gradient.values<double>().end()};
}

using Numbers = std::vector<double>;

TEST(Gradients, OfEveryScalarOpWithBroadcasting) {
  for (int i = 0; i < kScalarOpCount; ++i) {
    const auto op = static_cast<ScalarOp>(i);
    if (op == ScalarOp::kCast ||
        ResultType(op, std::vector(Arity(op), DType::kF64)) != DType::kF64) {
      continue;
    }
    const bool is_positive = op == ScalarOp::kSqrt || op == ScalarOp::kLog ||
                             op == ScalarOp::kPow || op == ScalarOp::kAcosh;
    const std::string x = absl::StrCat("input %x: f64[n, 1, 3] %half = mul(%x, f64[] 0.9) ",
                                       "%a = add(%half, f64[] ", is_positive ? 2 : 0, ") ");
    if (Arity(op) == 1) {
      CheckByDifferences(absl::StrCat(x, "%y = ", Name(op), "(%a)"));
      continue;
    }
    for (const char* other : {"f64[n, 4, 1]", "f64[]"}) {
      CheckByDifferences(absl::StrCat(x, "input %b: ", other, " %y = ", Name(op), "(%a, %b)"));
    }
    CheckByDifferences(absl::StrCat(x, "%y = ", Name(op), "(%a, f64[] 0.25)"));
  }
  CheckByDifferences(R"(input %c: bool[n, 3] input %a: f64[1, 3] input %b: f64[]
      %y = select(%c, %a, %b))");
  CheckByDifferences("input %x: f64[5] %y = max(%x, %x)");
}

TEST(Gradients, PassCastsBetweenFloatsButNotIntegers) {
  EXPECT_EQ(GradientAt({1, 2}, "%h = cast<f16>(%x) %s = mul(%h, %h) %y = cast<f64>(%s)"),
            Numbers({2, 4}));
  EXPECT_EQ(GradientAt({1, 2}, "%i = cast<i32>(%x) %y = cast<f64>(%i)"), Numbers({0, 0}));
}

TEST(Gradients, OfMovement) {
  const std::string x = "input %x: f64[n, 6, 2] input %z: f64[n, 1, 2] input %s: f64[] ";
  for (const char* body : {
           "%y = reshape(%x) {shape=[3, 4*n]}",
           "%y = transpose(%x) {perm=[2, 0, 1]}",
           "%y = broadcast(%z) {shape=[n, 4, 2]}",
           "%y = broadcast(%s) {shape=[n, 1]}",
           "%y = slice(%x) {starts=[0, 2, 0], sizes=[n, 3, 2], steps=[1, 1, 1]}",
           "%y = slice(%x) {starts=[1, 1, 1], sizes=[n - 1, 3, 1], steps=[1, 2, 1]}",
           "%y = slice(%x) {starts=[n - 1, 5, 0], sizes=[n, 2, 2], steps=[-1, -3, 1]}",
           "%y = slice(%x) {starts=[n - 1, 0, 0], sizes=[1, 6, 2], steps=[1, 1, 1]}",
           "%y = pad(%x, %s) {low=[1, 0, 2], high=[n, 1, 0]}",
           "%y = concat(%z, %x, %z) {axis=1}",
           "%y = unfold(%x) {axis=1, window=[2, 2], strides=[2, 1], dilations=[2, 1]}",
           "%y = fold(%x) {axis=1, sizes=[14], strides=[2], dilations=[2]}",
           "%y = gather(%x, i64[2, 2] [1, -5, 0, 1]) {axis=1}",
           "%y = gather(%x, i64[3] [1, 4, 1], i64[3] [0, 1, 0]) {axis=1}",
           "%y = all_reduce(%x)",
       }) {
    CheckByDifferences(x + body);
  }
}

TEST(Gradients, OfSlicesSideBySideAreOneConcat) {
  const std::string parts = R"(input %x: f64[n, 9]
      %a = slice(%x) {starts=[0, 6], sizes=[n, 2], steps=[1, 1]}
      %b = slice(%x) {starts=[0, 1], sizes=[n, 2], steps=[1, 1]} %c = mul(%a, %b) )";
  const std::string apart = parts + "%y = neg(%c)";
  CheckByDifferences(apart);
  const Graph graph = Differentiated(apart + " output y %y");
  EXPECT_EQ(graph.producer(graph.outputs[0].value)->op, Op::kConcat);
  CheckByDifferences(parts +
                     "%d = slice(%x) {starts=[0, 2], sizes=[n, 2], steps=[1, 1]} %y = mul(%c, %d)");
}

TEST(Gradients, OfScattersWithRepeatedIndices) {
  for (const char* combine : {"replace", "add", "mul", "min", "max"}) {
    CheckByDifferences(absl::StrCat(R"(input %x: f64[n, 4, 2] input %u: f64[n, 2, 3, 2]
        %y = scatter(%x, %u, i64[2, 3] [1, 3, 1, -3, 0, 3]) {axis=1, combine=)",
                                    combine, "}"));
  }
}

TEST(Gradients, OfReductionsAndScans) {
  const std::string x = "input %x: f64[n, 3, 4] %y = ";
  for (const char* kind : {"sum", "mean", "prod", "min", "max"}) {
    CheckByDifferences(absl::StrCat(x, "reduce(%x) {axes=[0, 2], kind=", kind, "}"));
  }
  for (const char* kind : {"sum", "prod"}) {
    CheckByDifferences(absl::StrCat(x, "scan(%x) {axis=0, kind=", kind, "}"));
  }
}

TEST(Gradients, OfProductsWithZeros) {
  const std::string product = "%y = reduce(%x) {kind=prod, axes=[0]}";
  EXPECT_EQ(GradientAt({2, 0, 3}, product), Numbers({0, 6, 0}));
  EXPECT_EQ(GradientAt({0, 0, 3}, product), Numbers({0, 0, 0}));
  EXPECT_EQ(GradientAt({2, 0, 3, 0, 5}, "%y = scan(%x) {kind=prod, axis=0}"),
            Numbers({1, 8, 0, 0, 0}));
  EXPECT_EQ(GradientAt({2, 0, 3},
                       "%y = scatter(f64[2] [5, 7], %x, i64[3] [0, 0, 1]) {axis=0, combine=mul}"),
            Numbers({0, 10, 7}));
}

TEST(Gradients, AtTiesAreThoseOfPyTorch) {
  EXPECT_EQ(GradientAt({-1, 0, 1}, "%y = max(%x, f64[] 0)"), Numbers({0, 0, 1}));
  EXPECT_EQ(GradientAt({3, 1, 3}, "%y = reduce(%x) {kind=max, axes=[0]}"), Numbers({0.5, 0, 0.5}));
}

TEST(Gradients, StayFiniteWhereTheSideNotTakenIsNot) {
  EXPECT_EQ(GradientAt({1000, 0}, "%c = less(f64[] 0, %x) %e = expm1(%x) %y = select(%c, %x, %e)"),
            Numbers({1, 1}));
  EXPECT_EQ(GradientAt({0, 4}, "%r = sqrt(%x) %y = max(%r, f64[] 0.5)"), Numbers({0, 0.25}));
  EXPECT_EQ(GradientAt({1, 2}, R"(%m = add(%x, f64[] -inf) %p = softmax(%m) %c = is_nan(%p)
      %y = select(%c, f64[] 0, %p))"),
            Numbers({0, 0}));
}

TEST(Gradients, OfMatMuls) {
  CheckByDifferences("input %a: f64[n, 2, 3] input %b: f64[3, 4] %y = matmul(%a, %b)");
  CheckByDifferences("input %a: f64[n, 1, 2, 3] input %b: f64[1, 2, 3, 4] %y = matmul(%a, %b)");
  CheckByDifferences(R"(input %a: f64[3, n, 2] input %b: f64[n, 4, 3]
      %l = transpose(%a) {perm=[1, 2, 0]} %r = transpose(%b) {perm=[0, 2, 1]} %y = matmul(%l, %r))");
  CheckByDifferences(R"(input %a: f64[n, 3, 2] input %w: f64[4, 3]
      %l = transpose(%a) {perm=[0, 2, 1]} %r = transpose(%w) {perm=[1, 0]} %y = matmul(%l, %r))");
}

TEST(Gradients, OfConvAndPoolInBothLayouts) {
  for (const char* layout : {"}", ", channels_last=1}"}) {
    const std::string window =
        absl::StrCat("strides=[2, 1], dilations=[1, 2], low=[1, 0], high=[0, 1]", layout);
    const std::string x = "input %x: f64[n, 4, 5, 4] input %w: f64[6, 2, 3, 2] %y = ";
    CheckByDifferences(absl::StrCat(x, "conv(%x, %w) {groups=2, ", window));
    CheckByDifferences(absl::StrCat(x, "pool(%x) {kind=max, window=[3, 2], ", window));
    CheckByDifferences(absl::StrCat(x, "pool(%x) {kind=sum, window=[3, 2], ", window));
  }
}

TEST(Gradients, OfSoftmaxNormAndAttention) {
  const std::string x = "input %x: f64[n, 5] ";
  CheckByDifferences(x + "%y = softmax(%x)");
  CheckByDifferences(x + "%p = softmax(%x) %c = is_nan(%p) %y = select(%c, f64[] 0, %p)");
  CheckByDifferences(x + "%y = norm(%x) {epsilon=0.1}");
  CheckByDifferences(x + "%y = norm(%x) {epsilon=0.1, center=1}");
  const std::string qkv = R"(input %q: f64[2, n, 4, 3] input %k: f64[2, 5, 2, 3]
      input %v: f64[2, 5, 2, 2] input %m: f64[1, 4, 1, 5] %y = attention(%q, %k, %v)";
  CheckByDifferences(qkv + ") {scale=0.7}");
  CheckByDifferences(qkv + ", %m) {scale=0.7, zero_nans=1, hide_at_most=0.0}");
}

TEST(Gradients, OfAVarianceSkipItsMean) {
  const auto variance = [](const char* axes) {
    return absl::StrCat(
        "input %x: f64[n, 4] %m = reduce(%x) {kind=mean, axes=", axes,
        "} %c = sub(%x, %m) %s = mul(%c, %c) %y = reduce(%s) {kind=mean, axes=[0]}");
  };
  CheckByDifferences(variance("[0]"));
  EXPECT_EQ(Count(Differentiated(variance("[0]") + " output y %y"), Op::kReduce), 2);
  CheckByDifferences(variance("[1]"));
}

TEST(Gradients, OfAClampReadOnlyItsResult) {
  const std::string clamp = "input %x: f64[n, 9] %a = max(%x, f64[] -0.25) %y = min(%a, f64[] 0.5)";
  CheckByDifferences(clamp);
  EXPECT_EQ(OpsOf(Differentiated(clamp + " output y %y"), Role::kGradient), "map map map map");
  CheckByDifferences(
      "input %x: f64[9] input %h: f64[9] %a = max(%x, f64[] -0.25) %y = min(%a, %h)");
}

TEST(Gradients, NameANodeWithoutARule) {
  Graph graph =
      Parse(R"(input %x: f32[3] %y = norm_grad(%x, %x) {epsilon=0.1} from ["odd" Custom])");
  const ValueId x = graph.inputs()[0].value;
  EXPECT_EQ(AddGradients(graph, graph.nodes()[0].output(), x, {x}).status().message(),
            "node 'odd' (Custom): norm_grad has no gradient");
}

TEST(Gradients, RefuseASizeFromDataByName) {
  Graph graph = Parse(R"(input %x: f32[3] input %k: i64[]
                         %n = bind(%k) {symbols=[n]} from ["top" TopK]
                         %y = slice(%x) {starts=[0], sizes=[n], steps=[1]})");
  const ValueId y = graph.nodes()[1].output();
  EXPECT_EQ(AddGradients(graph, y, y, {graph.inputs()[0].value}).status().message(),
            "node 'top' (TopK): training does not support a size that depends on data");
}

}  // namespace
}  // namespace thimble
