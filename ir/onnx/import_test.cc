// The structure of graphs: names, order, functions, branches, options and errors.
#include "ir/onnx/import.h"

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/io/file.h"
#include "ir/onnx/test_models.h"

namespace thimble {
namespace {

absl::Status Refusal(std::string_view text, int opset = 17) {
  return ImportText(opset, text).status();
}

TEST(OnnxImport, SortsNodesAndIgnoresStaleTypes) {
  const auto graph = ImportText(17, R"((float[2] x) => (float[7] y) <int64[9, 9] a> {
    y = Add(a, b)
    b = Neg(x)
    a = Mul(b, b)
  })");
  EXPECT_TRUE(Gives(graph, {F32({2}, {2, 3})}, {F32({2}, {2, 6})}));
}

TEST(OnnxImport, AnInitializerListedAsAnInputIsAWeight) {
  const auto graph =
      ImportText(7, "(float[2] x, float[2] w = {10, 20}) => (float[2] y) { y = Add(x, w) }");
  EXPECT_TRUE(Gives(graph, {F32({2}, {1, 2})}, {F32({2}, {11, 22})}));
}

TEST(OnnxImport, KeepsTheNamesOfNodesAndTensors) {
  const auto graph = ImportText(17, R"((float[2] x) => (float[2] z) {
    [first] y = Relu(x)
    same = Identity(y)
    z = Softsign(same)
  })");
  ASSERT_TRUE(graph.ok()) << graph.status();
  std::set<std::string> origins;
  std::vector<std::vector<TensorName>> names;
  for (const Node& node : graph->nodes()) {
    origins.insert(Describe(node.origins));
    const Value& value = graph->value(node.output());
    if (!value.names.empty()) names.push_back(value.names);
  }
  EXPECT_EQ(origins,
            (std::set<std::string>{"node 'first' (Relu)", "node 'Softsign#2' (Softsign)"}));
  EXPECT_EQ(names, (std::vector<std::vector<TensorName>>{{{"y"}, {"same"}}, {{"z"}}}));
}

TEST(OnnxImport, RecordsOnlyTheWeightsThatDecideAShape) {
  const auto graph = ImportText(17, R"((float[4] x) => (float[2, 2] y)
    <int64[1] side = {2}, float[2] w = {1, 1}> {
      shape = Concat<axis = 0>(side, side)
      square = Reshape(x, shape)
      y = Add(square, w)
    })");
  ASSERT_TRUE(Gives(graph, {Counting({4})}, {F32({2, 2}, {1, 2, 3, 4})}));
  EXPECT_EQ(graph->weights_read, std::set<std::string>{"side"});
}

TEST(OnnxImport, NamesWhatIsWrongWithAGraph) {
  const auto refusal = [](std::string_view body) {
    return Refusal(absl::StrCat("(float[2, 3] x, int64[4] i) => (float[] y) {", body, "}"));
  };
  EXPECT_TRUE(Says(refusal("[n] a = Add(x, y) y = Relu(a)"), {"model.onnx", "cycle", "'a'"}));
  EXPECT_TRUE(Says(refusal("[n] y = Add(x, ghost)"), {"'n'", "'ghost'"}));
  EXPECT_TRUE(Says(refusal("z = Relu(x)"), {"tensor 'y'"}));
  EXPECT_TRUE(Says(refusal("y = Relu(x) [n] y = Neg(x)"), {"'n'", "'y'", "twice"}));
  EXPECT_TRUE(Says(refusal("[n] y = Add(x)"), {"'n'", "input 1 is missing"}));
  EXPECT_TRUE(Says(refusal("[n] y = Relu(x, x)"), {"'n'", "at most 1"}));
  EXPECT_TRUE(Says(refusal("[n] y, z = Relu(x)"), {"'n'", "'z'"}));
  EXPECT_TRUE(Says(refusal("[n] y = Add(x, i)"), {"'n'", "f32, i64"}));
  EXPECT_TRUE(Says(refusal("[n] y = MatMul(x, x)"), {"'n'", "f32[2, 3]"}));
  EXPECT_TRUE(Says(refusal("[n] y = Softmax<axis = 2>(x)"), {"'n'", "axis 2"}));
  EXPECT_TRUE(Says(refusal("[n] y = Softmax<axis = 1.0>(x)"), {"'axis' must be an integer"}));
  EXPECT_TRUE(Says(refusal("[n] y = Softmax<axes = [0]>(x)"), {"'n'", "'axes'"}));
  EXPECT_TRUE(Says(refusal(R"([n] y = Gelu<approximate = "x">(x))"), {"'n'", "none, tanh"}));
  EXPECT_TRUE(Says(refusal("[n] y = MaxPool<kernel_shape = [1]>(x)"), {"'n'", "'x'", "rank 3"}));
}

TEST(OnnxImport, ListsEveryUnsupportedOpAtOnce) {
  const absl::Status status = Refusal(R"((float[2] x) => (float[2] y) {
      [a] a = StringSplit(x)
      b = StringSplit(x)
      [c] c = other.Frobnicate(x)
      y = local.Noisy(x)
    }
    <domain: "local", opset_import: ["" : 17]>
    Noisy (x) => (y) { y = ImageDecoder(x) })");
  EXPECT_TRUE(absl::IsUnimplemented(status));
  EXPECT_TRUE(Says(status, {"StringSplit (node 'a' and 1 more)", "other.Frobnicate (node 'c')",
                            "ImageDecoder"}));
}

TEST(OnnxImport, RefusesFutureOpsetsAndForeignTypes) {
  EXPECT_TRUE(Says(Refusal("(float[2] x) => (float[2] y) { y = Relu(x) }", 999), {"opset 999"}));
  EXPECT_TRUE(
      Says(Refusal("(string[2] x) => (string[2] y) { y = Identity(x) }"), {"input 'x'", "string"}));
  EXPECT_TRUE(Says(Refusal("(seq(float[2]) x) => (float[2] y) { y = Identity(x) }"),
                   {"input 'x'", "sequence"}));
}

TEST(OnnxImport, InlinesFunctionsWithTheirAttributesAndDefaults) {
  const auto graph = ImportText(17, R"((float[2] x) => (float[2] y) {
      a = local.Leak<slope = 0.5>(x)
      y = local.Twice(a)
    }
    <domain: "local", opset_import: ["" : 17]>
    Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
    <domain: "local", opset_import: ["" : 17, "local" : 1]>
    Twice (x) => (y) { a = local.Leak(x)  y = local.Leak(a) })");
  EXPECT_TRUE(Gives(graph, {F32({2}, {-64, 3})}, {F32({2}, {-2, 3})}));
}

TEST(OnnxImport, RefusesAFunctionThatCallsItself) {
  EXPECT_TRUE(Says(Refusal(R"((float[2] x) => (float[2] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local" : 1]>
    Again (x) => (y) { y = local.Again(x) })"),
                   {"nest"}));
}

TEST(OnnxImport, RefusesFunctionsThatKeepDoublingBeforeItLowersANode) {
  std::string text = "(float[2] x) => (float[2] y) { y = local.F0(x) }";
  const std::string_view head = R"( <domain: "local", opset_import: ["" : 17, "local" : 1]> F)";
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&text, head, i, " (x) => (y) { z = local.F", i + 1, "(x) y = local.F", i + 1,
                    "(z) }");
  }
  // Lowering this would give another error.
  absl::StrAppend(&text, head, "40 (x) => (y) { y = Add(x) }");
  EXPECT_TRUE(Says(Refusal(text), {"limit of 2097152 nodes"}));
}

TEST(OnnxImport, InlinesTheBranchThatIsTaken) {
  constexpr std::string_view kModel = R"((float[n] x) => (float[n] y) <int64 two = {2}> {
    y = If<then_branch = t() => (float[n] r) { r = Add(x, late) },
           else_branch = e() => (float[n] r) { r = ImageDecoder(x) }>(is_pair)
    late = Neg(x)
    size = Size(x)
    is_pair = Equal(size, two)
  })";
  EXPECT_TRUE(
      Gives(ImportText(17, kModel, {.dims = {{"n", 2}}}), {Counting({2})}, {F32({2}, {0, 0})}));
  EXPECT_TRUE(Says(ImportText(17, kModel, {.dims = {{"n", 3}}}).status(), {"ImageDecoder"}));
  EXPECT_TRUE(NeedsOf(Refusal(kModel)).value_or(ImportNeeds()).input_shapes);
}

TEST(OnnxImport, AsksForTheInputsWhoseValuesDecideAShape) {
  constexpr std::string_view kModel =
      R"((float[6] x, int64[1] rows, int64[1] columns) => (float[] y) {
    shape = Concat<axis = 0>(rows, columns)
    [fold] y = Reshape(x, shape)
  })";
  const absl::Status status = Refusal(kModel);
  EXPECT_TRUE(Says(status, {"'fold'", "'rows', 'columns'"}));
  EXPECT_EQ(NeedsOf(status).value_or(ImportNeeds()).input_values,
            (std::vector<std::string>{"rows", "columns"}));
  const Tensor rows = I64({1}, {3});
  const Tensor columns = I64({1}, {2});
  EXPECT_TRUE(
      Gives(ImportText(17, kModel, {.input_values = {{"rows", rows}, {"columns", columns}}}),
            {Counting({6}), rows, columns}, {Counting({3, 2})}));
}

TEST(OnnxImport, RefusesAnAxisThatDependsOnData) {
  const absl::Status status = Refusal(R"((int64[b, n] mask) => (float[] y) {
    axis = ReduceMax<axes = [0, 1]>(mask)
    y = ReduceSum(mask, axis)
  })");
  EXPECT_TRUE(absl::IsUnimplemented(status));
  EXPECT_TRUE(Says(status, {"ReduceSum", "where the run decides"}));
  EXPECT_FALSE(NeedsOf(status).has_value());
}

TEST(OnnxImport, AsksForShapesWhereARankOrANumberIsNeeded) {
  for (const std::string_view model : {"(float[] x) => (float[] y) { y = Squeeze(x) }",
                                       "(float[n, 3] x) => (float[] y) { y = Squeeze(x) }"}) {
    EXPECT_TRUE(NeedsOf(Refusal(model)).value_or(ImportNeeds()).input_shapes);
    EXPECT_TRUE(Gives(ImportText(17, model, {.input_shapes = {{"x", {1, 3}}}}), {Counting({1, 3})},
                      {Counting({3})}));
  }
}

TEST(OnnxImport, AsksForShapesWhereSizesClashOnlyUnlessASymbolIsOne) {
  constexpr std::string_view kModel = R"((float[n, 1] x, float[m, 1] z, float[1, 1] one)
      => (float[] y) {
    sum = Add(x, z)
    longer = Concat<axis = 0>(z, one)
    y = Concat<axis = 1>(sum, longer)
  })";
  EXPECT_TRUE(NeedsOf(Refusal(kModel)).value_or(ImportNeeds()).input_shapes);
  const auto graph = ImportText(17, kModel, {.input_shapes = {{"x", {2, 1}}, {"z", {1, 1}}}});
  EXPECT_EQ(graph->signature().outputs[0].type.shape, (Shape{2, 2}));
}

TEST(OnnxImport, ChecksOptionsAgainstTheModel) {
  const auto import = [](const ImportOptions& options) {
    return ImportText(17, "(float[n, 3] x, float[n, 1] z) => (float[n, 3] y) { y = Add(x, z) }",
                      options);
  };
  EXPECT_EQ(import({.input_shapes = {{"z", {5, 1}}}})->signature().inputs[0].type.shape,
            (Shape{5, 3}));
  EXPECT_TRUE(Says(import({.dims = {{"m", 1}}}).status(), {"'m'", "it has n"}));
  EXPECT_TRUE(Says(import({.dims = {{"n", -1}}}).status(), {"'n'"}));
  EXPECT_TRUE(Says(import({.input_shapes = {{"w", {1}}}}).status(), {"no input 'w'"}));
  EXPECT_TRUE(Says(import({.input_shapes = {{"x", {1, 4}}}}).status(), {"'x'", "f32[n, 3]"}));
  EXPECT_TRUE(
      Says(import({.dims = {{"n", 2}}, .input_shapes = {{"x", {1, 3}}}}).status(), {"n=2"}));
  EXPECT_TRUE(Says(import({.input_values = {{"z", I64({1, 1}, {0})}}}).status(), {"'z'", "i64"}));
}

TEST(OnnxImport, FollowsALongChainThatIsListedBackwards) {
  constexpr int kLength = 20000;
  std::string body = absl::StrCat("y = ConstantOfShape(v", kLength, ")\n");
  for (int i = kLength; i > 0; --i) absl::StrAppend(&body, "v", i, " = Neg(v", i - 1, ")\n");
  EXPECT_TRUE(
      Gives(ImportText(17, absl::StrCat("() => (float[] y) <int64[1] v0 = {2}> {", body, "}")), {},
            {F32({2}, {0, 0})}));
}

TEST(OnnxInfo, DescribesAModelThatDoesNotImport) {
  const absl::StatusOr<OnnxModelInfo> info = ReadOnnxInfo(
      MemorySource("model.onnx", ModelBytes(13, R"((float[n, 3] x, string[] s) => (int64[2, k] y)
        <float[3] w = {1, 2, 3}> { a = Add(x, w)  b = Add(a, w)  y = NonZero(b) })")));
  ASSERT_TRUE(info.ok()) << info.status();
  EXPECT_EQ(info->producer, "test");
  EXPECT_EQ(info->opset, 13);
  EXPECT_EQ(info->inputs.at(0).type, (TensorType{DType::kF32, {Dim::Symbol("n"), 3}}));
  EXPECT_EQ(info->inputs.at(1).description, "string[...]");
  EXPECT_EQ(info->outputs.at(0).description, "i64[2, k]");
  EXPECT_EQ(info->op_counts, (std::map<std::string, int64_t>{{"Add", 2}, {"NonZero", 1}}));
  EXPECT_EQ(info->weight_elements, 3);
  EXPECT_EQ(info->weight_bytes, 12);
}

}  // namespace
}  // namespace thimble
