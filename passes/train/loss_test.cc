#include "passes/train/loss.h"

#include <cmath>

#include "gmock/gmock.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "passes/train/testing.h"

namespace thimble {
namespace {

using ::testing::HasSubstr;

// The loss, its gradient and the count of correct labels, at a scale of 0.5.
absl::StatusOr<std::vector<Tensor>> Score(const LossSpec& spec, const Tensor& y,
                                          std::optional<Tensor> labels) {
  Graph graph;
  const Loss loss = *AddLoss(graph, graph.AddInput("y", y.type()), spec);
  graph.outputs = {{"loss", loss.value}, {"gradient", loss.gradient}};
  if (loss.correct != kNoValue) graph.outputs.push_back({"correct", loss.correct});
  std::vector<Tensor> inputs = {y, Tensor::Scalar(DType::kF32, 0.5)};
  if (labels) inputs.push_back(*labels);
  return Evaluate(graph, inputs);
}

TEST(Loss, CrossEntropySkipsIgnoredLabelsOverAnyLeadingAxes) {
  const auto three = static_cast<float>(std::log(3));
  // The softmax of each row that counts is 1/4 and 3/4.
  const Tensor y = Tensor::Of<float>({3, 1, 2}, {0, three, NAN, 5, 100, 100 + three});
  const auto results = Score({.ignore_index = 7}, y, Tensor::Of<int64_t>({3, 1}, {0, 7, 1}));
  EXPECT_TRUE(
      AllClose(*results, {Tensor::Scalar(DType::kF32, 0.5 * (std::log(4) + std::log(4.0 / 3))),
                          Tensor::Of<float>({3, 1, 2}, {-0.375, 0.375, 0, 0, 0.125, -0.125}),
                          Tensor::Scalar(DType::kI64, 1)}));
}

TEST(Loss, CrossEntropyRefusesALabelOutOfRangeOnEitherSide) {
  for (const int64_t label : {-1, 2}) {
    const auto results =
        Score({}, Tensor::Of<float>({2}, {1, 2}), Tensor::Of<int64_t>({}, {label}));
    EXPECT_THAT(results.status().message(),
                testing::AllOf(HasSubstr("thimble/labels"), HasSubstr("out of range")));
  }
}

TEST(Loss, MeanSquaredErrorSumsInF32) {
  const auto results = Score({.kind = LossSpec::Kind::kMeanSquaredError},
                             Tensor::Scalar(DType::kF16, 400), Tensor::Scalar(DType::kF16, -100));
  EXPECT_TRUE(
      AllClose(*results, {Tensor::Scalar(DType::kF32, 125000), Tensor::Scalar(DType::kF16, 500)}));
}

TEST(Loss, OfTheModelIsTheMeanOfItsOutput) {
  const auto results =
      Score({.kind = LossSpec::Kind::kModelOutput}, Tensor::Of<double>({2}, {1, 5}), std::nullopt);
  EXPECT_TRUE(AllClose(*results,
                       {Tensor::Scalar(DType::kF32, 1.5), Tensor::Of<double>({2}, {0.25, 0.25})}));
}

TEST(Loss, NamesAnOutputThatItCannotScore) {
  const std::string model = R"(input %x: f32[n, 1] %y = mul(%x, weight w f32[] 1)
      %i = cast<i64>(%y) output y %y output i %i)";
  EXPECT_THAT(StepOf(model).status().message(), HasSubstr("two or more classes"));
  EXPECT_EQ(StepOf(model, {.loss = {.output = "i"}}).status().message(),
            "a loss needs floats, but the output 'i' is i64[n, 1]");
  EXPECT_EQ(StepOf(model, {.loss = {.output = "z"}}).status().message(),
            "the model has no output 'z'; its outputs are y, i");
}

}  // namespace
}  // namespace thimble
