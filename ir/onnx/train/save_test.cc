// New heads, and the files that training writes.
#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/onnx/train/test_support.h"
#include "ir/testing/tensors.h"
#include "onnx/checker.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

absl::Status Save(const std::shared_ptr<const ByteSource>& source,
                  const std::optional<NewHead>& head, const TensorMap& weights,
                  const std::string& path, int64_t max_file_bytes = int64_t{1} << 30) {
  std::set<std::string> changed;
  for (const auto& [name, value] : weights) changed.insert(name);
  const auto read = [&](const std::string& name) { return weights.at(name); };
  return SaveTrainedOnnx(source, head, changed, read, path, max_file_bytes);
}

// The file as Protobuf reads it, once ONNX's own checker and shape inference have accepted it.
onnx::ModelProto Checked(const std::string& path) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(ReadFile(path).value()));
  onnx::ModelProto inferred = model;
  EXPECT_NO_THROW(onnx::checker::check_model(inferred, /*full_check=*/true));
  return model;
}

// Gives the model 7 classes, and checks that the saved file computes what was imported.
void ExpectNewHead(const onnx::ModelProto& proto, const Ints& shape,
                   const std::vector<std::string>& names) {
  const NewHead head = {.classes = 7, .seed = 1};
  const absl::StatusOr<TrainableModel> model = ImportTrainable(proto, {.head = head});
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_THAT(ReadOnnxTrainingInfo(SourceOf(proto), head).value().head_weights,
              ElementsAreArray(names));
  const std::vector<Tensor> inputs = RandomInputs(model->graph, 0, {{"batch", 1}});
  const std::vector<Tensor> outputs = Evaluate(model->graph, inputs).value();
  EXPECT_EQ(outputs[0].shape(), shape);

  const ScratchFolder folder;
  ASSERT_TRUE(Save(SourceOf(proto), head, {}, folder / "new.onnx").ok());
  Checked(folder / "new.onnx");
  EXPECT_TRUE(Gives(ImportOnnx(folder / "new.onnx"), inputs, outputs));
}

TEST(NewHead, ReplacesAGemm) {
  for (const std::string_view node : {"Gemm<transB = 1>(x, w, b)", "Gemm<alpha = 2.0>(x, w, b)"}) {
    ExpectNewHead(
        ModelWith(17, absl::StrCat("(float[n, 3] x) => (float[n, 3] y) { y = ", node, "}"),
                  {{"w", {3, 3}}, {"b", {3}}}),
        {1, 7}, {"w", "b"});
  }
}

TEST(NewHead, ReplacesAMatMulAndItsBiasBeforeASoftmax) {
  ExpectNewHead(ModelWith(17, R"((float[1, 5, 4] x) => (float[1, 5, 3] y, int64[1, 5, 1] best)
      <float[1, 5, 3] s> {
        t = Transpose(w)  p = MatMul(x, t)  s = Add(b, p)  y = Softmax(s)
        best = ArgMax<axis = 2>(s)
      })",
                          {{"w", {3, 4}}, {"b", {3}}}),
                {1, 5, 7}, {"w", "b"});
}

TEST(NewHead, ReplacesAConvBeforeAPoolAndAReshape) {
  ExpectNewHead(ModelWith(17, R"((float[1, 4, 2, 2] x) => (float[1, 3] y) {
        c = Conv(x, w)  r = Relu(c)  p = GlobalAveragePool(r)
        shape = Constant<value = int64[2] {1, 3}>()
        y = Reshape(p, shape)
      })",
                          {{"w", {3, 4, 1, 1}}}),
                {1, 7}, {"w", "head.bias"});
}

TEST(NewHead, FollowsAShapeThatIsPutTogether) {
  ExpectNewHead(ModelWith(17, R"((float[n, 4, 1, 1] x) => (float[n, 3] y) <int64[1] three = {3}> {
        c = Conv(x, w, b)  rows = Shape<end = 1>(x)  shape = Concat<axis = 0>(rows, three)
        y = Reshape(c, shape)
      })",
                          {{"w", {3, 4, 1, 1}}, {"b", {3}}}),
                {1, 7}, {"w", "b"});
}

TEST(NewHead, LeavesATiedEmbeddingAlone) {
  const onnx::ModelProto proto = ModelWith(17, R"((float[n, 3] x) => (float[n, 3] y) {
        e = MatMul(x, table)  t = Transpose(table)  y = MatMul(e, t)
      })",
                                           {{"table", {3, 4}}});
  ExpectNewHead(proto, {1, 7}, {"table_1", "head.bias"});
  EXPECT_EQ(WeightsOf(ImportTrainable(proto, {.head = NewHead{7}}).value().graph).at("table"),
            WeightsOf(ImportTrainable(proto).value().graph).at("table"));
}

TEST(NewHead, WorksWhereInitializersMustBeInputs) {
  onnx::ModelProto proto = ModelWith(
      8, "(float[1, 4] x, float[4, 3] w, float[3] b) => (float[1, 3] y) { y = Gemm(x, w, b) }",
      {{"w", {4, 3}}, {"b", {3}}});
  proto.set_ir_version(3);
  ExpectNewHead(proto, {1, 7}, {"w", "b"});
}

TEST(NewHead, IsDrawnBySeedWithinTheBoundOfItsFanIn) {
  const onnx::ModelProto proto =
      ModelWith(17, "(float[n, 16] x) => (float[n, 3] y) { y = Gemm(x, w) }", {{"w", {16, 3}}});
  const auto drawn = [&](uint64_t seed) {
    return WeightsOf(ImportTrainable(proto, {.head = NewHead{50, seed}}).value().graph).at("w");
  };
  const Tensor weights = drawn(1);
  EXPECT_EQ(weights, drawn(1));
  EXPECT_NE(weights, drawn(2));
  const auto [least, most] = std::ranges::minmax(weights.values<float>());
  EXPECT_NEAR(least, -0.245, 0.005);
  EXPECT_NEAR(most, 0.245, 0.005);
}

TEST(NewHead, NamesTheNodeThatIsNoLayer) {
  const onnx::ModelProto proto =
      ModelWith(17, "(float[n, 3] x) => (float[n, 3] y) { [pooler] y = Tanh(x) }");
  EXPECT_TRUE(Says(ImportTrainable(proto, {.head = NewHead{7}}).status(),
                   {"last layer", "node 'pooler' (Tanh)"}));
  EXPECT_TRUE(Says(ImportTrainable(proto, {.head = NewHead{0}}).status(), {"positive"}));
}

TEST(Logits, ComeFromBeforeASoftmaxWithoutTrailingOnes) {
  const onnx::ModelProto proto =
      ModelWith(11, "(float[1, 3, 1, 1] x) => (float[1, 3, 1, 1] y) { y = Softmax(x) }");
  EXPECT_TRUE(Gives(ImportTrainable(proto, {.as_logits = true}).value().graph,
                    {Counting({2, 3, 1, 1})}, {Counting({2, 3})}));
}

onnx::ModelProto TrainingModel() {
  onnx::ModelProto model = ModelWith(15, R"((float[n, 30] x) => (float[n, 20] y, float[20] v)
      <float ratio = {0.5}> {
        a = MatMul(x, w)
        b, m, v = BatchNormalization<training_mode = 1>(a, scale, bias, mean, var)
        on = Constant<value = bool {1}>()
        d = Dropout(b, ratio, on)
        y = MatMul(d, frozen)
      })",
                                     {{"w", {30, 20}},
                                      {"frozen", {20, 20}},
                                      {"scale", {20}},
                                      {"bias", {20}},
                                      {"mean", {20}},
                                      {"var", {20}}});
  model.set_doc_string("kept");
  return model;
}

TensorMap NewWeights() { return {{"w", Counting({30, 20})}, {"var", Counting({20})}}; }

// Checks the file against the model in evaluation, with NewWeights() put in by hand.
void ExpectTrained(const std::string& path) {
  onnx::ModelProto expected = TrainingModel();
  const TensorMap weights = NewWeights();
  for (onnx::TensorProto& tensor : *expected.mutable_graph()->mutable_initializer()) {
    const auto found = weights.find(tensor.name());
    if (found == weights.end()) continue;
    tensor.set_raw_data(found->second.data(), found->second.byte_size());
  }
  const Graph graph = ImportTrainable(expected, {.for_evaluation = true}).value().graph;
  const std::vector<Tensor> inputs = RandomInputs(graph, 0, {{"batch", 2}});
  EXPECT_TRUE(Gives(ImportOnnx(path), inputs, Evaluate(graph, inputs).value()));
}

TEST(SaveTrained, WritesNewWeightsInInferenceModeOverTheSource) {
  const ScratchFolder folder;
  const std::string path = folder / "model.onnx";
  ASSERT_TRUE(WriteFile(path, TrainingModel().SerializeAsString()).ok());
  ASSERT_TRUE(Save(OpenFile(path).value(), std::nullopt, NewWeights(), path).ok());
  ExpectTrained(path);
  const onnx::ModelProto saved = Checked(path);
  EXPECT_EQ(saved.doc_string(), "kept");
  std::vector<std::string> ops;
  for (const onnx::NodeProto& node : saved.graph().node()) ops.push_back(node.op_type());
  EXPECT_THAT(ops, ElementsAre("MatMul", "BatchNormalization", "Identity", "Dropout", "MatMul"));
}

TEST(SaveTrained, PutsWeightsBesideAFileThatWouldBeTooLargeAndReadsThemBack) {
  const ScratchFolder folder;
  const std::string path = folder / "model.onnx";
  ASSERT_TRUE(Save(SourceOf(TrainingModel()), std::nullopt, {}, path, 2000).ok());
  EXPECT_LT(std::filesystem::file_size(path), 2000);
  ASSERT_TRUE(Save(OpenFile(path).value(), std::nullopt, NewWeights(), path, 2000).ok());
  EXPECT_THAT(folder.List(), ElementsAre("model.onnx", "model.onnx.1.data", "model.onnx.data"));
  ExpectTrained(path);

  ASSERT_TRUE(Save(OpenFile(path).value(), std::nullopt, {}, folder / "whole.onnx").ok());
  std::filesystem::remove(folder / "model.onnx.1.data");
  ExpectTrained(folder / "whole.onnx");
}

TEST(SaveTrained, RoundsToTheFilesTypeAndKeepsLargeConstants) {
  onnx::ModelProto proto = ModelWith(17, R"((float16[n, 2] x) => (float16[n, 2] y, float[600] c)
      <float16[2] w = {0, 0}> { y = Add(x, w)  c = Constant<value = float[1] {0}>() })");
  const Tensor table = Counting({600});
  onnx::TensorProto& value =
      *proto.mutable_graph()->mutable_node(1)->mutable_attribute(0)->mutable_t();
  value.set_dims(0, 600);
  value.mutable_float_data()->Assign(table.values<float>().begin(), table.values<float>().end());
  const ScratchFolder folder;
  const std::string path = folder / "half.onnx";
  ASSERT_TRUE(Save(SourceOf(proto), std::nullopt, {{"w", F32({2}, {1.0001F, -2})}}, path).ok());
  Checked(path);
  const TensorMap weights = WeightsOf(ImportOnnx(path).value());
  EXPECT_EQ(weights.at("w").dtype(), DType::kF16);
  EXPECT_EQ(weights.at("w").GetAsDouble(0), 1);
  EXPECT_EQ(weights.at("w").GetAsDouble(1), -2);
  EXPECT_EQ(weights.at("c"), table);
}

TEST(SaveTrained, LeavesTheOldFileIfAWeightIsWrong) {
  const ScratchFolder folder;
  const std::string path = folder / "model.onnx";
  ASSERT_TRUE(WriteFile(path, "old").ok());
  const auto source = SourceOf(TrainingModel());
  EXPECT_TRUE(Says(Save(source, std::nullopt, {{"w", Counting({3})}}, path, 2000),
                   {"weight 'w' is f32[30, 20]", "f32[3]"}));
  EXPECT_TRUE(Says(Save(source, std::nullopt, {{"u", Counting({3})}}, path), {"no weight 'u'"}));
  EXPECT_THAT(folder.List(), ElementsAre("model.onnx"));
  EXPECT_EQ(ReadFile(path).value(), "old");
}

}  // namespace
}  // namespace thimble
