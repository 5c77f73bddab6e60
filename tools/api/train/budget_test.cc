#include "gmock/gmock.h"
#include "ir/io/scratch_folder.h"
#include "tools/api/train/testing.h"

namespace thimble {
namespace {

using testing::HasSubstr;

class TrainingMemory : public testing::Test {
 protected:
  // The losses of a run that evaluates, stops and resumes, and then its held-out loss.
  std::vector<double> Train(const TrainingExecutable& executable, const std::string& folder) const {
    std::vector<double> losses;
    FitOptions fit = {.schedule = {.learning_rate = 1e-3},
                      .checkpoint = {.folder = folder_ / folder},
                      .held_out = ExamplesOf(Points(5, 2))};
    fit.checkpoint.existing = CheckpointOptions::Existing::kResume;
    for (const int steps : {2, 4}) {
      fit.steps = steps;
      Trainer trainer = Trainer::Create(executable, {.threads = 1}).value();
      const FitResult result = Fit(trainer, ExamplesOf(Points(10)), Logging(fit, losses)).value();
      losses.push_back(result.evaluation->loss);
    }
    return losses;
  }

  ScratchFolder folder_;
  // Layers of 64 KiB, which come to several MiB with their moments.
  const Model model_ = DeepModel(20, 128);
  TrainingOptions options_ = {.max_batch = 4,
                              .optimizer = {.kind = OptimizerOptions::Kind::kAdamW}};
};

TEST_F(TrainingMemory, NeitherABudgetNorSwapsChangeTheLosses) {
  const std::vector<double> expected = Train(CompileTraining(model_, options_).value(), "plain");

  options_.spill_dir = folder_.path();
  options_.swap.emplace();
  EXPECT_GT(PlanTrainingMemory(model_, options_)->bytes_written, 0);
  EXPECT_EQ(Train(CompileTraining(model_, options_).value(), "swapped"), expected);

  options_.swap.reset();
  options_.memory_budget = {.threads = 1};
  options_.memory_budget->bytes = PlanTrainingMemory(model_, options_)->minimum_budget_bytes;
  EXPECT_EQ(Train(CompileTraining(model_, options_).value(), "lean"), expected);
  ASSERT_EQ(ExportTraining(model_, folder_ / "step", options_).status(), absl::OkStatus());
  EXPECT_EQ(Train(TrainingExecutable::Load(folder_ / "step").value(), "exported"), expected);

  const TrainingExecutable executable = CompileTraining(model_, options_).value();
  const Trainer first = Trainer::Create(executable).value();
  EXPECT_THAT(Trainer::Create(executable).status().message(), HasSubstr("room for one runner"));
  --options_.memory_budget->bytes;
  EXPECT_THAT(CompileTraining(model_, options_).status().message(), HasSubstr("below the minimum"));
}

TEST_F(TrainingMemory, AnExportWithoutABudgetTrainsAndEvaluatesInOneThatItFits) {
  const std::vector<double> expected = Train(CompileTraining(model_, options_).value(), "plain");
  ASSERT_EQ(ExportTraining(model_, folder_ / "step", options_).status(), absl::OkStatus());
  const auto load = [&](int64_t bytes) {
    return TrainingExecutable::Load(folder_ / "step", {.memory_budget = {{bytes, 1}}});
  };
  EXPECT_EQ(Train(load(16 << 20).value(), "held"), expected);
  EXPECT_THAT(load(2 << 20).status().message(), HasSubstr("needs a memory budget of"));
}

}  // namespace
}  // namespace thimble
