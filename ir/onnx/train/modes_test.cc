// BatchNormalization and Dropout in training, and which initializers are weights.
#include <algorithm>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/train/test_support.h"

namespace thimble {
namespace {

using testing::ElementsAre;

onnx::ModelProto Norm(std::string_view batch, std::string_view node) {
  return ModelWith(15, absl::StrCat("(float[", batch, ", 1] x) => (float[", batch, R"(, 1] y)
      <float[1] scale = {2}, float[1] bias = {1}, float[1] mean = {10}, float[1] var = {16}> {)",
                                    node, "(x, scale, bias, mean, var) }"));
}

constexpr std::string_view kTrainingNorm =
    "y, m, v = BatchNormalization<training_mode = 1, momentum = 0.75, epsilon = 0.0>";

TEST(TrainingNorm, UsesTheWholeBatchAndAveragesTheBiasedVariance) {
  for (const std::string_view batch : {"n", "1"}) {
    const absl::StatusOr<TrainableModel> model = ImportTrainable(Norm(batch, kTrainingNorm));
    ASSERT_TRUE(model.ok()) << model.status();
    EXPECT_THAT(model->statistics, ElementsAre("mean", "var"));
    EXPECT_THAT(model->updated_statistics, ElementsAre("mean", "var"));
    EXPECT_TRUE(Gives(model->graph, {F32({2, 1}, {0, 4})},
                      {F32({2, 1}, {-1, 3}), F32({1}, {8}), F32({1}, {13})}));
  }
}

TEST(TrainingNorm, KeepsItsStatisticsInInferenceModeAndInEvaluation) {
  for (const absl::StatusOr<TrainableModel>& model :
       {ImportTrainable(Norm("n", "y = BatchNormalization<epsilon = 0.0>")),
        ImportTrainable(Norm("n", kTrainingNorm), {.for_evaluation = true})}) {
    ASSERT_TRUE(model.ok()) << model.status();
    EXPECT_THAT(model->statistics, ElementsAre("mean", "var"));
    EXPECT_TRUE(model->updated_statistics.empty());
    EXPECT_TRUE(Gives(model->graph, {F32({2, 1}, {0, 4})}, {F32({2, 1}, {-4, -2})}));
  }
}

TEST(TrainingNorm, UpdatesTwiceWhenAModuleIsCalledTwice) {
  const std::string twice =
      absl::StrCat("z, m0, v0 = BatchNormalization<training_mode = 1, momentum = 0.75>",
                   "(x, scale, bias, mean, var) ", kTrainingNorm);
  const absl::StatusOr<TrainableModel> model = ImportTrainable(Norm("n", twice));
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_TRUE(Gives(model->graph, {F32({2, 1}, {0, 4})},
                    {F32({2, 1}, {-1, 3}), F32({1}, {6.5}), F32({1}, {10.75})}));
}

constexpr int64_t kColumns = 4096;

// What two Dropouts of a quarter make of ones.
std::vector<Tensor> Dropped(std::string_view declared_batch, int64_t rows, int64_t key) {
  const onnx::ModelProto proto =
      ModelWith(17, absl::StrCat("(float[", declared_batch, ", ", kColumns, R"(] x)
      => (float[n, k] y, float[n, k] z) <float ratio = {0.25}, bool on = {1}> {
        y = Dropout(x, ratio, on)
        z = Dropout(x, ratio, on)
      })"));
  const Tensor ones = F32({rows, kColumns}, std::vector<float>(rows * kColumns, 1));
  return Evaluate(ImportTrainable(proto).value().graph, {ones, I64({2}, {7, key})}).value();
}

double ShareDroppedInBoth(absl::Span<const float> a, absl::Span<const float> b) {
  int count = 0;
  for (size_t i = 0; i < a.size(); ++i) count += a[i] == 0 && b[i] == 0 ? 1 : 0;
  return count / static_cast<double>(a.size());
}

TEST(TrainingDropout, DropsIndependentlyForEachExampleNodeAndKey) {
  for (const std::string_view batch : {"n", "1"}) {
    const std::vector<Tensor> first = Dropped(batch, 2, 1);
    const std::vector<Tensor> next = Dropped(batch, 2, 2);
    const absl::Span<const float> y = first[0].values<float>();
    EXPECT_TRUE(std::ranges::all_of(y, [](float v) { return v == 0 || v == 4 / 3.0F; }));
    // Each bound is about four standard deviations.
    EXPECT_NEAR(ShareDroppedInBoth(y, y), 0.25, 0.02);
    EXPECT_NEAR(ShareDroppedInBoth(y, first[1].values<float>()), 0.0625, 0.011);
    EXPECT_NEAR(ShareDroppedInBoth(y, next[0].values<float>()), 0.0625, 0.011);
    EXPECT_NEAR(ShareDroppedInBoth(y.first(kColumns), y.last(kColumns)), 0.0625, 0.015);
    EXPECT_NEAR(ShareDroppedInBoth(y.subspan(1), y), 0.0625, 0.011);
  }
}

TEST(TrainingDropout, GivesTheSameBitsForTheSameKeyAndPosition) {
  EXPECT_EQ(Dropped("n", 2, 1), Dropped("n", 2, 1));
  const Tensor alone = Dropped("n", 1, 1)[0];
  const Tensor both = Dropped("n", 2, 1)[0];
  EXPECT_EQ(alone.values<float>(), both.values<float>().first(kColumns));
}

TEST(TrainingDropout, IsTheIdentityInEvaluation) {
  const onnx::ModelProto proto = ModelWith(17, R"((float[n] x) => (float[n] y)
      <float ratio = {0.5}, bool on = {1}> { y = Dropout(x, ratio, on) })");
  EXPECT_TRUE(Gives(ImportTrainable(proto, {.for_evaluation = true}).value().graph, {Counting({9})},
                    {Counting({9})}));
}

std::vector<std::string> NamesIn(onnx::ModelProto model, const std::string& producer = "test") {
  model.set_producer_name(producer);
  return WeightNames(ImportTrainable(model).value().graph);
}

TEST(TrainableWeights, AreSplitWherePyTorchMergedThemThroughIdentity) {
  const onnx::ModelProto model = ModelWith(17, R"((float[n, 2] x) => (float[n, 2] y) {
        second = Identity(first)
        a = Add(x, first)  b = Mul(a, second)  c = Add(b, tied)  y = Mul(c, tied)
      })",
                                           {{"first", {2}}, {"tied", {2}}});
  EXPECT_THAT(NamesIn(model, "pytorch"), ElementsAre("first", "second", "tied"));
  EXPECT_THAT(NamesIn(model), ElementsAre("first", "tied"));
}

TEST(TrainableWeights, AreSplitWhereTorchExportMergedFreshOnes) {
  const onnx::ModelProto model = ModelWith(18, R"((float[n, 2] x) => (float[n, 2] y)
      <float[2] ones = {1, 1}> {
        [node_add] a = Add(x, ones)  b = Mul(a, ones)  c = Add(b, tied)  y = Mul(c, tied)
      })",
                                           {{"tied", {2}}});
  EXPECT_THAT(NamesIn(model, "pytorch"), ElementsAre("ones", "ones_1", "tied"));
  EXPECT_THAT(NamesIn(model), ElementsAre("ones", "tied"));
}

TEST(TrainableWeights, LeaveOutMasksNumbersAndWhatShapedTheGraph) {
  EXPECT_THAT(NamesIn(ModelWith(17, R"((float[n, 2] x, float[2] listed) => (float[n, 4] y)
      <float[2] mask = {0, -3e38}, float val_7 = {2}, float temperature = {2},
       float[2] scales = {1, 2}> {
        table = Constant<value = float[2] {1, 2}>()
        a = Sum(x, mask, val_7, temperature, table, listed)
        y = Resize(a, "", scales)
      })",
                                {{"listed", {2}}})),
              ElementsAre("listed", "temperature"));
}

TEST(TrainableWeights, AreToldFromSettingsByTheOpsThatReadThem) {
  EXPECT_THAT(NamesIn(ModelWith(17, R"((float[n, 2, 2] x) => (float[n, 2, 2] y)
      <float low = {0}, float high = {6}, float two = {2}, float epsilon = {0.01},
       float[1] val_1 = {0.25}, float[2] val_2 = {1, 1}, float[2] shift = {0, 0}, float p = {3}> {
        a = Clip(x, low, high)  b = Pow(a, two)  c = Add(b, epsilon)  d = Sqrt(c)
        e = PRelu(d, val_1)  f = InstanceNormalization(e, val_2, shift)
        g = Pow(f, p)  y = Div(g, p)
      })")),
              ElementsAre("p", "shift", "val_1"));
}

TEST(TrainableModel, SkipsTheSoftmaxOfTheOutputThatIsScored) {
  const absl::StatusOr<TrainableModel> model =
      ImportTrainable(ModelWith(17,
                                "(float[n, 2] x) => (int64[n, 1] label, float[n, 2] p) {"
                                "p = Softmax(x) label = ArgMax<axis = 1>(p) }"),
                      {.as_logits = true, .scored = "p"});
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_EQ(model->graph.outputs[0].name, "p");
  const Tensor x = F32({1, 2}, {3, 5});
  EXPECT_EQ(Evaluate(model->graph, {x}).value()[0], x);
}

TEST(TrainableWeights, AreConstantNodesOnlyInAModelWithoutInitializers) {
  EXPECT_THAT(NamesIn(ModelWith(17, R"((float[n, 2] x) => (float[n, 2] y) {
        w = Constant<value = float[2] {1, 2}>()
        half = Constant<value = float {0.5}>()
        y = Sum(x, w, half)
      })")),
              ElementsAre("w"));
}

}  // namespace
}  // namespace thimble
