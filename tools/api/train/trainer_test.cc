#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numbers>

#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "tools/api/train/testing.h"

namespace thimble {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using Existing = CheckpointOptions::Existing;

Trainer TrainerOf(std::string_view graph, const TrainingOptions& options, uint64_t seed = 0) {
  return Trainer::Create(CompileTraining(ModelOf(graph), options).value(),
                         {.threads = 1, .seed = seed})
      .value();
}

std::vector<double> Losses(Trainer& trainer, const TensorMap& data, const FitOptions& options) {
  std::vector<double> losses;
  EXPECT_EQ(Fit(trainer, ExamplesOf(data), Logging(options, losses)).status(), absl::OkStatus());
  return losses;
}

std::string Refusal(Trainer& trainer, const TensorMap& data, const FitOptions& options) {
  return std::string(Fit(trainer, ExamplesOf(data, "data"), options).status().message());
}

Batch BatchOf(const TensorMap& data) { return {{{"x", data.at("x")}}, data.at("labels")}; }

// kLinear under cross-entropy and SGD, worked out by hand. The last row of weights is the bias.
struct HandTrainer {
  std::array<double, 3> Probabilities(const TensorMap& data, int64_t example) const {
    const Tensor& x = data.at("x");
    std::array<double, 3> p = {};
    for (int c = 0; c < 3; ++c) {
      p[c] = std::exp(x.GetAsDouble(2 * example) * w[c] +
                      x.GetAsDouble(2 * example + 1) * w[3 + c] + w[6 + c]);
    }
    const double sum = p[0] + p[1] + p[2];
    return {p[0] / sum, p[1] / sum, p[2] / sum};
  }

  double Step(const TensorMap& data, int64_t first, int64_t end, double rate) {
    std::array<double, 9> gradient = {};
    double loss = 0;
    double terms = 0;
    for (int64_t i = first; i < end; ++i) {
      const int64_t label = data.at("labels").values<int64_t>()[i];
      if (label == -100) continue;
      const auto p = Probabilities(data, i);
      loss -= std::log(p[label]);
      ++terms;
      for (int k = 0; k < 9; ++k) {
        const double input = k < 6 ? data.at("x").GetAsDouble(2 * i + k / 3) : 1;
        gradient[k] += (p[k % 3] - (k % 3 == label ? 1 : 0)) * input;
      }
    }
    for (int k = 0; k < 9; ++k) {
      velocity[k] = 0.9 * velocity[k] + gradient[k] / terms;
      w[k] -= rate * velocity[k];
    }
    return loss / terms;
  }

  std::array<double, 9> w = {0.5, -0.25, 0, 0.125, 1, -0.5, 0.1, 0, -0.1};
  std::array<double, 9> velocity = {};
};

TEST(Fit, FollowsAHandCalculationThroughShortBatchesAccumulationAndASchedule) {
  TensorMap data = Points(11);
  data["labels"].values<int64_t>()[1] = -100;
  for (const auto& [batch, accumulate] : {std::pair(4, 1), {2, 2}, {1, 4}}) {
    Trainer trainer = TrainerOf(
        kLinear,
        {.max_batch = batch, .optimizer = {.momentum = 0.9}, .accumulates = accumulate > 1});
    const auto losses = Losses(trainer, data,
                               {.steps = 8,
                                .accumulate = accumulate,
                                .shuffle = false,
                                .schedule = {0.5, 2, Schedule::Decay::kCosine}});
    HandTrainer hand;
    std::vector<double> expected;
    for (int s = 0; s < 8; ++s) {
      const double factor =
          s < 2 ? (s + 1) / 2.0 : (1 + std::cos(std::numbers::pi * (s - 2) / 6)) / 2;
      expected.push_back(hand.Step(data, s % 3 * 4, std::min(s % 3 * 4 + 4, 11), 0.5 * factor));
    }
    EXPECT_THAT(losses, Pointwise(DoubleNear(1e-5), expected)) << batch;
    EXPECT_NEAR(trainer.Weight("w")->GetAsDouble(4), hand.w[4], 1e-5);
    EXPECT_NEAR(trainer.Weight("b")->GetAsDouble(2), hand.w[8], 1e-5);
  }
}

TEST(Fit, CountsEpochsAndDropsAShortBatchIfAsked) {
  Trainer whole = TrainerOf(kLinear, {.max_batch = 4});
  EXPECT_EQ(Losses(whole, Points(11), {.epochs = 2}).size(), 6);
  EXPECT_EQ(Losses(whole, Points(11), {.epochs = 3}).size(), 3);
  Trainer dropping = TrainerOf(kLinear, {.max_batch = 4});
  EXPECT_EQ(Losses(dropping, Points(11), {.epochs = 2, .drop_last = true}).size(), 4);
}

TEST(Fit, ShufflesEachEpochByTheSeed) {
  const auto losses = [](uint64_t seed) {
    Trainer trainer = TrainerOf(kLinear, {.max_batch = 1}, seed);
    return Losses(trainer, Points(12), {.epochs = 2, .schedule = {0}});
  };
  const std::vector<double> both = losses(3);
  const std::vector<double> first(both.begin(), both.begin() + 12);
  const std::vector<double> second(both.begin() + 12, both.end());
  EXPECT_NE(first, second);
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(second));
  EXPECT_EQ(losses(3), both);
  EXPECT_NE(losses(4), both);
}

TEST(Evaluate, AveragesOverTheLabelsThatCount) {
  TensorMap data = Points(11);
  data["labels"].values<int64_t>()[10] = -100;
  HandTrainer hand;
  double correct = 0;
  for (int i = 0; i < 10; ++i) {
    const auto p = hand.Probabilities(data, i);
    correct += std::ranges::max_element(p) - p.begin() == data["labels"].values<int64_t>()[i];
  }
  Trainer trainer = TrainerOf(kLinear, {.max_batch = 4});
  const Metrics metrics = Evaluate(trainer, ExamplesOf(data)).value();
  EXPECT_EQ(metrics.examples, 11);
  EXPECT_NEAR(metrics.loss, hand.Step(data, 0, 11, 0), 1e-6);
  EXPECT_EQ(metrics.accuracy, correct / 10);
}

TEST(Trainer, TakesTheMeanSquaredErrorOrTheModelsOwnLoss) {
  const Tensor x = Tensor::Of<float>({3, 1}, {1, 2, 3});
  const Tensor target = Tensor::Of<float>({3}, {0, 0, 9});
  Trainer squared =
      TrainerOf("g (float[n, 1] x) => (float[n, 1] y) <float[1] w = {2}> { y = Mul(x, w) }",
                {.max_batch = 3, .loss = {LossOptions::Kind::kMeanSquaredError}});
  EXPECT_NEAR(squared.Step({{{"x", x}}, target}, {0.1}).value(), 29.0 / 3, 1e-5);
  EXPECT_NEAR(squared.Weight("w")->GetAsDouble(0), 2 - 0.1 * 2 / 3, 1e-6);

  Trainer own = TrainerOf(
      R"(g (float[n, 1] x, float[n, 1] t) => (float loss) <float[1] w = {2}> {
           y = Mul(x, w)  d = Sub(y, t)  s = Mul(d, d)  loss = ReduceMean<keepdims = 0>(s) })",
      {.max_batch = 2, .loss = {LossOptions::Kind::kModelOutput}, .accumulates = true});
  EXPECT_THAT(Losses(own, {{"x", x}, {"t", target}},
                     {.steps = 1, .accumulate = 2, .shuffle = false, .schedule = {0.1}}),
              testing::ElementsAre(DoubleNear(29.0 / 3, 1e-5)));
  EXPECT_NEAR(own.Weight("w")->GetAsDouble(0), 2 - 0.1 * 2 / 3, 1e-6);
}

TEST(Trainer, ConvertsOrdinaryTypesByValue) {
  const auto loss = [](const Tensor& x, const Tensor& labels) {
    return TrainerOf(kLinear, {.max_batch = 2}).Step({{{"x", x}}, labels}, {0.1});
  };
  const Tensor x = Tensor::Of<float>({2, 2}, {1, 2, 0, 3});
  const double expected = loss(x, Tensor::Of<int64_t>({2}, {2, 1})).value();
  EXPECT_EQ(
      loss(Tensor::Of<uint8_t>({2, 1, 2}, {1, 2, 0, 3}), Tensor::Of<uint8_t>({2}, {2, 1})).value(),
      expected);
  EXPECT_EQ(
      loss(Tensor::Of<double>({2, 2}, {1, 2, 0, 3}), Tensor::Of<float>({2, 1}, {2, 1})).value(),
      expected);
  EXPECT_THAT(loss(x, Tensor::Of<float>({2}, {2, 0.5})).status().message(),
              HasSubstr("holds 0.5, which does not convert to i64"));
}

TEST(Trainer, ChangesNothingForABatchThatItRefuses) {
  Trainer trainer = TrainerOf(kLinear, {.max_batch = 4});
  const Tensor before = trainer.Weight("w").value();
  const auto refusal = [&](const Batch& batch, double rate = 0.1) {
    return std::string(trainer.Step(batch, {rate}).status().message());
  };
  const Batch good = BatchOf(Points(2));
  EXPECT_THAT(refusal({good.inputs, Tensor::Of<int64_t>({2}, {0, 3})}),
              HasSubstr("label 3 of example 1 is out of range"));
  EXPECT_THAT(refusal({good.inputs, Points(3)["labels"]}), HasSubstr("has 3 examples, but"));
  EXPECT_THAT(refusal({good.inputs, good.inputs.at("x")}), HasSubstr("each example is [2]"));
  EXPECT_THAT(refusal({{}, good.labels}), HasSubstr("'x'"));
  EXPECT_THAT(refusal(BatchOf(Points(5))), HasSubstr("compiled for 1 to 4"));
  EXPECT_THAT(refusal(BatchOf(Points(0))), HasSubstr("has 0 examples"));
  EXPECT_THAT(refusal(good, NAN), HasSubstr("learning rate"));
  EXPECT_THAT(trainer.Step(std::vector{good, good}, {0.1}).status().message(),
              HasSubstr("without accumulation"));
  EXPECT_EQ(trainer.steps(), 0);
  EXPECT_EQ(trainer.Weight("w").value(), before);
}

TEST(Trainer, DrawsOtherRandomNumbersForEachStepAndSeed) {
  const Batch batch = BatchOf(Points(16));
  Trainer trainer = TrainerOf(kStateful, {.max_batch = 16});
  const double first = trainer.Step(batch, {0}).value();
  EXPECT_NE(trainer.Step(batch, {0}).value(), first);
  EXPECT_EQ(TrainerOf(kStateful, {.max_batch = 16}).Step(batch, {0}).value(), first);
  EXPECT_NE(TrainerOf(kStateful, {.max_batch = 16}, 1).Step(batch, {0}).value(), first);
}

TEST(CompileTraining, FreezesByPatternAndTrainsANewHeadAlone) {
  const auto names = [](absl::Span<const TensorInfo> weights) {
    std::vector<std::string> found;
    for (const TensorInfo& weight : weights) found.push_back(weight.name);
    return found;
  };
  const auto frozen = CompileTraining(ModelOf(kLinear), {.max_batch = 1, .freeze = {"w*"}}).value();
  EXPECT_THAT(names(frozen.parameters()), testing::ElementsAre("b"));
  EXPECT_THAT(names(frozen.frozen()), testing::ElementsAre("w"));
  const auto head =
      CompileTraining(ModelOf(kStateful), {.max_batch = 2, .head = {{7, 0, true}}}).value();
  EXPECT_THAT(names(head.frozen()), testing::UnorderedElementsAre("w", "gain", "shift"));
  EXPECT_THAT(head.parameters().front().type.shape, testing::Contains(Dim(7)));
}

TEST(CompileTraining, TakesOnlyItsOwnBatchIfANodeMixesTheExamples) {
  constexpr std::string_view kMixing = R"(
      g (float[2, 2] x) => (float[2, 3] y)
      <float[2, 2] m = {1, 2, 3, 4}, float[2, 3] w = {1, 0, 0, 0, 1, 0}> {
        [mix] mixed = MatMul(m, x)
        y = MatMul(mixed, w)
      })";
  EXPECT_THAT(CompileTraining(ModelOf(kMixing), {.max_batch = 4}).status().message(),
              HasSubstr("'mix'"));
  Trainer trainer = TrainerOf(kMixing, {.max_batch = 2});
  EXPECT_THAT(Refusal(trainer, Points(5), {.epochs = 1}),
              AllOf(HasSubstr("its last batch"), HasSubstr("'mix'")));
  EXPECT_EQ(Losses(trainer, Points(5), {.epochs = 1, .drop_last = true}).size(), 2);
}

TEST(OpenExamples, JoinsTheItemsOfADatasetWhateverTheirSizes) {
  const ScratchFolder folder;
  const TensorMap data = Points(6);
  const auto losses = [](const Examples& examples) {
    Trainer trainer = TrainerOf(kLinear, {.max_batch = 4});
    std::vector<double> found;
    EXPECT_TRUE(Fit(trainer, examples, Logging({.epochs = 2}, found)).ok());
    return found;
  };
  for (const Ints& cuts : {Ints{0, 1, 2, 3, 4, 5, 6}, Ints{0, 3, 4, 6}}) {
    std::vector<Tensor> x;
    std::vector<Tensor> labels;
    for (size_t i = 1; i < cuts.size(); ++i) {
      x.push_back(data.at("x").Region({cuts[i - 1], 0}, {cuts[i], 2}).value());
      labels.push_back(data.at("labels").Region({cuts[i - 1]}, {cuts[i]})->ToPlain().value());
      // Beside items of one example, a label needs no axis.
      if (cuts.size() == 7) labels.back() = labels.back().Reshaped({});
    }
    ASSERT_EQ(ExportDataset(ModelOf(kLinear), {{"x", Items(x.begin(), x.end())}}, std::ssize(x),
                            folder / "data.bin", std::nullopt,
                            {{"labels", Items(labels.begin(), labels.end())}}),
              absl::OkStatus());
    EXPECT_EQ(losses(OpenExamples(folder / "data.bin").value()), losses(ExamplesOf(data)));
  }
}

class Checkpoints : public testing::Test {
 protected:
  FitOptions Options(int64_t steps, Existing existing = Existing::kResume) const {
    return {.steps = steps, .schedule = {0.05}, .checkpoint = {folder_.path(), existing}};
  }
  std::string Bytes() const { return ReadFile(folder_ / "checkpoint.bin").value(); }

  ScratchFolder folder_;
  TensorMap data_ = Points(14);
  TrainingOptions adamw_ = {
      .max_batch = 3, .optimizer = {OptimizerOptions::Kind::kAdamW}, .accumulates = true};
};

TEST_F(Checkpoints, AStopAfterAnyStepChangesNoBit) {
  FitOptions options = Options(7, Existing::kReplace);
  options.accumulate = 2;
  options.schedule = {0.05, 2, Schedule::Decay::kCosine};
  const TrainingExecutable executable = CompileTraining(ModelOf(kStateful), adamw_).value();
  Trainer whole = Trainer::Create(executable, {.threads = 1, .seed = 9}).value();
  const std::vector<double> expected = Losses(whole, data_, options);
  const std::string bytes = Bytes();

  std::vector<double> losses;
  for (size_t stop = 0; stop <= 7; ++stop) {
    // Only the first has the seed; the others take it from the checkpoint.
    Trainer part = Trainer::Create(executable, {.threads = 1, .seed = stop == 0 ? 9U : 0}).value();
    options.should_stop = [&] { return losses.size() == stop; };
    EXPECT_EQ(Fit(part, ExamplesOf(data_), Logging(options, losses)).value().was_stopped, stop < 7);
    options.checkpoint.existing = Existing::kResume;
  }
  EXPECT_EQ(losses, expected);
  EXPECT_EQ(Bytes(), bytes);
}

TEST_F(Checkpoints, ALossThatIsNotFiniteKeepsTheLastGoodOne) {
  data_["x"].values<float>()[2 * 9] = NAN;
  FitOptions options = Options(5);
  options.shuffle = false;
  options.checkpoint.every_steps = 1;
  Trainer trainer = TrainerOf(kLinear, adamw_);
  EXPECT_THAT(Refusal(trainer, data_, options), HasSubstr("not finite (NaN) at step 4"));
  EXPECT_TRUE(absl::IsFailedPrecondition(trainer.SaveCheckpoint(folder_.path())));
  EXPECT_TRUE(absl::IsFailedPrecondition(SaveOnnx(trainer, folder_ / "model.onnx")));
  EXPECT_THAT(folder_.List(), testing::ElementsAre("checkpoint.bin"));

  ASSERT_EQ(trainer.LoadCheckpoint(folder_.path()), absl::OkStatus());
  EXPECT_EQ(trainer.steps(), 2);
  Trainer fresh = TrainerOf(kLinear, adamw_);
  Losses(fresh, data_, {.steps = 2, .shuffle = false, .schedule = options.schedule});
  const Batch batch = BatchOf(Points(3));
  EXPECT_EQ(trainer.Step(batch, {0.1}).value(), fresh.Step(batch, {0.1}).value());
  EXPECT_EQ(trainer.Weight("w").value(), fresh.Weight("w").value());
}

TEST_F(Checkpoints, WeightsThatTheLastStepRuinedAreNotKept) {
  for (float& x : data_["x"].values<float>()) x *= 1e4;
  FitOptions options = Options(1);
  options.schedule = {3e38};
  Trainer trainer = TrainerOf(kLinear, {.max_batch = 14});
  EXPECT_THAT(Refusal(trainer, data_, options), HasSubstr("'w' is not finite after step 1"));
  EXPECT_THAT(folder_.List(), testing::IsEmpty());
}

TEST_F(Checkpoints, OneThatDoesNotFitIsNamedAndLeftAlone) {
  Trainer trainer = TrainerOf(kLinear, adamw_);
  Losses(trainer, data_, Options(2));
  const std::string bytes = Bytes();
  const auto refusal = [&](std::string_view graph, const TrainingOptions& options) {
    Trainer other = TrainerOf(graph, options);
    return Refusal(other, data_, Options(4));
  };
  const auto changed = [](std::string_view from, std::string_view to) {
    return std::string(kLinear).replace(kLinear.find(from), from.size(), to);
  };
  EXPECT_THAT(refusal(kStateful, adamw_), HasSubstr("another model: it has no weight 'gain'"));
  EXPECT_THAT(refusal(changed("0.125", "0.25"), adamw_), HasSubstr("started from other values"));
  EXPECT_THAT(refusal(changed("Add", "Sub"), adamw_), HasSubstr("its ops differ"));
  EXPECT_THAT(refusal(kLinear, {.max_batch = 3}), HasSubstr("optimiser adamw, and this has sgd"));
  EXPECT_THAT(refusal(kLinear, {.max_batch = 3, .freeze = {"b"}}), HasSubstr("trained 'b'"));
  EXPECT_THAT(Refusal(trainer, Points(15), Options(4)), HasSubstr("14 examples, but data has 15"));
  EXPECT_THAT(Refusal(trainer, data_, Options(4, Existing::kRefuse)), HasSubstr("holds a checkp"));
  EXPECT_EQ(Bytes(), bytes);
}

TEST_F(Checkpoints, EveryDamagedByteIsNoticed) {
  Trainer trainer = TrainerOf(kLinear, {.max_batch = 3});
  ASSERT_EQ(trainer.SaveCheckpoint(folder_.path()), absl::OkStatus());
  const std::string bytes = Bytes();
  ASSERT_TRUE(trainer.Step(BatchOf(Points(3)), {0.1}).ok());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] = static_cast<char>(damaged[i] ^ 0x10);
    std::ofstream(folder_ / "checkpoint.bin", std::ios::binary) << damaged;
    EXPECT_FALSE(trainer.LoadCheckpoint(folder_.path()).ok()) << i;
  }
  EXPECT_EQ(trainer.steps(), 1);
  EXPECT_TRUE(trainer.Weight("w").ok());
}

TEST_F(Checkpoints, ARunThatWasSavedOverItsModelResumes) {
  const std::string path = folder_ / "model.onnx";
  ASSERT_EQ(WriteFile(path, OnnxModelBytes(kLinear)), absl::OkStatus());
  for (const int steps : {2, 4, 6}) {
    Trainer trainer =
        Trainer::Create(CompileTraining(Model::Load(path).value(), adamw_).value()).value();
    EXPECT_EQ(Losses(trainer, data_, Options(steps)).size(), 2);
    ASSERT_EQ(SaveOnnx(trainer, path), absl::OkStatus());
  }
}

TEST_F(Checkpoints, AnExportedStepTrainsAsItsModelDoes) {
  const std::string exported = folder_ / "step";
  ASSERT_EQ(ExportTraining(ModelOf(kStateful), exported, adamw_).status(), absl::OkStatus());
  Trainer loaded =
      Trainer::Create(TrainingExecutable::Load(exported).value(), {.threads = 1}).value();
  Trainer compiled = TrainerOf(kStateful, adamw_);
  EXPECT_EQ(Losses(loaded, data_, Options(6)),
            Losses(compiled, data_, {.steps = 6, .schedule = {0.05}}));
  const double loss = Evaluate(compiled, ExamplesOf(data_)).value().loss;
  EXPECT_EQ(Evaluate(loaded, ExamplesOf(data_)).value().loss, loss);

  // Its checkpoint is the way back to ONNX.
  const std::string path = folder_ / "model.onnx";
  EXPECT_THAT(SaveOnnx(loaded, path).message(), HasSubstr("no ONNX graph"));
  Trainer back = TrainerOf(kStateful, adamw_);
  ASSERT_EQ(back.LoadCheckpoint(folder_.path()), absl::OkStatus());
  ASSERT_EQ(SaveOnnx(back, path), absl::OkStatus());
  Trainer saved =
      Trainer::Create(CompileTraining(Model::Load(path).value(), adamw_).value()).value();
  EXPECT_NEAR(Evaluate(saved, ExamplesOf(data_)).value().loss, loss, 1e-6);
}

TEST_F(Checkpoints, OnlyAWholeExportedStepLoads) {
  const auto refusal = [&](const std::string& name) {
    return std::string(TrainingExecutable::Load(folder_ / name).status().message());
  };
  ASSERT_TRUE(CompileAndExport(ModelOf(kLinear), folder_ / "plain", folder_ / "plain").ok());
  EXPECT_THAT(refusal("plain"), HasSubstr("is no training step"));
  ASSERT_TRUE(ExportTraining(ModelOf(kLinear), folder_ / "a", {.max_batch = 2}).ok());
  ASSERT_TRUE(ExportTraining(ModelOf(kLinear), folder_ / "b", adamw_).ok());
  std::filesystem::rename(folder_ / "b/model.train.state.bin", folder_ / "a/model.train.state.bin");
  EXPECT_THAT(refusal("a"),
              AllOf(HasSubstr("model.train.state.bin"), HasSubstr("does not belong")));
  EXPECT_THAT(refusal("b"), HasSubstr("model.train.state.bin"));
}

}  // namespace
}  // namespace thimble
