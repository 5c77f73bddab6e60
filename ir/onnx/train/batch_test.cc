#include "ir/onnx/train/batch.h"

#include <algorithm>

#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/train/test_support.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"

namespace thimble {
namespace {

constexpr int kBatch = 3;

// The examples one after the other along the first axis.
Tensor Join(const std::vector<Tensor>& examples) {
  Ints shape = examples[0].rank() == 0 ? Ints{1} : examples[0].shape();
  shape[0] *= std::ssize(examples);
  Tensor all = Tensor::Zeros(examples[0].dtype(), shape).value();
  std::byte* next = all.data();
  for (const Tensor& example : examples) {
    next = std::copy_n(example.data(), example.byte_size(), next);
  }
  return all;
}

// Checks `batched` against `single` run on each example.
void ExpectSameForEachExample(const Graph& single, const Graph& batched) {
  std::vector<std::vector<Tensor>> inputs(single.inputs().size());
  std::vector<std::vector<Tensor>> outputs(single.outputs.size());
  DimValues dims;
  for (int example = 0; example < kBatch; ++example) {
    const std::vector<Tensor> own = RandomInputs(single, example, dims);
    dims = BindSymbols(single.signature(), own).value();
    const std::vector<Tensor> results = Evaluate(single, own).value();
    for (size_t i = 0; i < own.size(); ++i) inputs[i].push_back(own[i]);
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i]);
  }
  std::vector<Tensor> joined(inputs.size());
  std::ranges::transform(inputs, joined.begin(), Join);
  const absl::StatusOr<std::vector<Tensor>> results = Evaluate(batched, joined);
  ASSERT_TRUE(results.ok()) << results.status();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& actual = (*results)[i];
    // An output that depends on no input is given once.
    const Tensor expected =
        actual.size() == outputs[i][0].size() ? outputs[i][0] : Join(outputs[i]);
    ASSERT_EQ(actual.size(), expected.size());
    EXPECT_TRUE(AllClose(actual.Reshaped(expected.shape()), expected));
  }
}

TEST(BatchExamples, AgreesWithEachExampleOnRandomGraphs) {
  int checked = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    const Graph single = RandomGraph(seed);
    const auto is_fused = [](const Node& node) { return node.attributes.Has("epilogue"); };
    const auto cannot_merge = [&](const Port& input) {
      const Shape& shape = single.shape(input.value);
      return !shape.empty() && !shape[0].is_static();
    };
    if (std::ranges::any_of(single.nodes(), is_fused) ||
        std::ranges::any_of(single.inputs(), cannot_merge)) {
      continue;
    }
    const absl::StatusOr<Graph> batched = BatchExamples(single, TrainingNotes(false), kBatch);
    if (absl::IsUnimplemented(batched.status())) continue;
    ASSERT_TRUE(batched.ok()) << batched.status();
    ExpectSameForEachExample(single, *batched);
    ++checked;
  }
  EXPECT_GT(checked, 100);
}

void ExpectTakesAnyBatch(const onnx::ModelProto& model, const Ints& output_shape) {
  const Graph single = ImportBytes(model.SerializeAsString(), {}).value();
  for (const std::optional<int64_t> only : {std::optional<int64_t>(), {kBatch}}) {
    const absl::StatusOr<TrainableModel> batched = ImportTrainable(model, {.only_batch = only});
    ASSERT_TRUE(batched.ok()) << batched.status();
    const Shape& shape = batched->graph.shape(batched->graph.outputs[0].value);
    EXPECT_EQ(Evaluate(shape, {{"batch", kBatch}}), output_shape);
    EXPECT_EQ(IsStatic(shape), only.has_value());
    ExpectSameForEachExample(single, batched->graph);
  }
}

TEST(FixedBatch, OfOneInReshapeExpandAndConcat) {
  ExpectTakesAnyBatch(ModelWith(17, R"((float[1, 2, 4, 4] x) => (float[1, 5] y)
      <int64[3] rows = {1, 3, 4}, int64[3] token_shape = {1, 1, 3}, int64[2] flat = {1, -1}> {
        patches = Conv<strides = [2, 2]>(x, w)
        r = Reshape(patches, rows)
        t = Transpose<perm = [0, 2, 1]>(r)
        first = Expand(token, token_shape)
        tokens = Concat<axis = 1>(first, t)
        f = Reshape(tokens, flat)
        y = Gemm(f, fc)
      })",
                                {{"w", {3, 2, 2, 2}}, {"token", {3}}, {"fc", {15, 5}}}),
                      {kBatch, 5});
}

TEST(FixedBatch, OfOneFoldedIntoTheHeadsOfAnAttention) {
  ExpectTakesAnyBatch(ModelWith(17, R"((float[1, 4, 6] x) => (float[6] y)
      <int64[3] heads = {4, 2, 3}, int64[2] rows = {4, 6}, int64 zero = {0}> {
        sequence_first = Transpose<perm = [1, 0, 2]>(x)
        projected = MatMul(sequence_first, w)
        split = Reshape(projected, heads)
        q = Transpose<perm = [1, 0, 2]>(split)
        k = Transpose<perm = [1, 2, 0]>(split)
        scores = MatMul(q, k)
        p = Softmax(scores)
        mixed = MatMul(p, q)
        back = Transpose<perm = [1, 0, 2]>(mixed)
        r = Reshape(back, rows)
        y = Gather(r, zero)
      })",
                                {{"w", {6, 6}}}),
                      {kBatch, 6});
}

TEST(FixedBatch, OfOneInAReductionOverAllAxes) {
  ExpectTakesAnyBatch(ModelWith(17, R"((float[1, 4] x) => (float[1, 4] y) {
        most = ReduceMax<keepdims = 0>(x)
        y = Sub(x, most)
      })"),
                      {kBatch, 4});
}

TEST(FixedBatch, OfOneInTheStateOfARecurrentOp) {
  ExpectTakesAnyBatch(ModelWith(17, R"((float[1, 3, 2] x) => (float[1, 1, 2] y) {
        t = Transpose<perm = [1, 0, 2]>(x)
        all, y = GRU<hidden_size = 2>(t, w, r, "", "", h)
      })",
                                {{"w", {1, 6, 2}}, {"r", {1, 6, 2}}, {"h", {1, 1, 2}}}),
                      {kBatch, 1, 2});
}

TEST(FixedBatch, OfOneBehindASymbolicInput) {
  const onnx::ModelProto model = ModelWith(17, R"((float[n, 2, 2] x) => (float[n, 3] y)
      <int64[2] flat = {1, -1}> { f = Reshape(x, flat)  y = MatMul(f, w) })",
                                           {{"w", {4, 3}}});
  const Graph single = ImportBytes(model.SerializeAsString(), {.dims = {{"n", 1}}}).value();
  const absl::StatusOr<TrainableModel> batched = ImportTrainable(model);
  ASSERT_TRUE(batched.ok()) << batched.status();
  ExpectSameForEachExample(single, batched->graph);
}

TEST(FixedBatch, NamesTheNodeThatHasNoRule) {
  const onnx::ModelProto model =
      ModelWith(17, "(float[1, 1, 2, 2] x) => (float[1, 1, 1, 1] y) { [own] y = Conv(x, x) }");
  EXPECT_TRUE(Says(ImportTrainable(model).status(), {"fixed at 1", "node 'own' (Conv)", "filter"}));
  EXPECT_TRUE(ImportTrainable(model, {.only_batch = 1}).ok());
}

TEST(FixedBatch, OfSeveralVariesUnlessANodeHoldsIt) {
  const auto reshaped = [](std::string_view shape) {
    return ModelWith(17, absl::StrCat("(float[4, 2, 3] x) => (float[4, 6] y) <int64[2] s = ", shape,
                                      "> { [flatten] y = Reshape(x, s) }"));
  };
  const absl::StatusOr<TrainableModel> free = ImportTrainable(reshaped("{-1, 6}"));
  ASSERT_TRUE(free.ok()) << free.status();
  EXPECT_TRUE(Gives(free->graph, {Counting({5, 2, 3})}, {Counting({5, 6})}));
  for (const std::string_view shape : {"{4, -1}", "{4, 6}"}) {
    EXPECT_TRUE(Says(ImportTrainable(reshaped(shape)).status(), {"fixed at 4", "'flatten'"}));
    EXPECT_TRUE(Says(ImportTrainable(reshaped(shape), {.only_batch = 8}).status(), {"'flatten'"}));
    EXPECT_TRUE(ImportTrainable(reshaped(shape), {.only_batch = 4}).ok());
  }
}

TEST(SymbolicBatch, KeepsItsAxisThroughASqueezeOfAllAxes) {
  const absl::StatusOr<TrainableModel> model =
      ImportTrainable(ModelWith(17, "(float[n, 2, 1] x) => (float[n, 2] y) { y = Squeeze(x) }"));
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_TRUE(Gives(model->graph, {Counting({1, 2, 1})}, {Counting({1, 2})}));
}

TEST(SymbolicBatch, RefusesExamplesOfAnotherShape) {
  const onnx::ModelProto model = ModelWith(17, "(float[n, 2, k] x) => (float[n] y) { y = Abs(x) }");
  EXPECT_TRUE(ImportTrainable(model, {.example_shapes = {{"x", {2, 7}}}}).ok());
  EXPECT_TRUE(Says(ImportTrainable(model, {.example_shapes = {{"x", {3, 7}}}}).status(),
                   {"input 'x' is f32[n, 2, k]", "[3, 7]"}));
  EXPECT_TRUE(Says(ImportTrainable(model, {.example_shapes = {{"z", {2}}}}).status(), {"'z'"}));
}

}  // namespace
}  // namespace thimble
