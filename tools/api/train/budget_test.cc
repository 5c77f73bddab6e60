#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "ir/io/scratch_folder.h"
#include "ir/random.h"
#include "tools/api/train/testing.h"

namespace thimble {
namespace {

using testing::HasSubstr;

// Layers of 64 KiB, which come to several MiB with their moments.
Model Deep() {
  constexpr int kLayers = 20;
  Random random(1);
  std::string weights;
  std::string nodes;
  for (int i = 0; i < kLayers; ++i) {
    const int rows = i == 0 ? 2 : 128;
    const int columns = i == kLayers - 1 ? 3 : 128;
    absl::StrAppend(&weights, i == 0 ? "" : ", ", "float[", rows, ", ", columns, "] w", i, " = {");
    for (int j = 0; j < rows * columns; ++j) {
      absl::StrAppend(&weights, j == 0 ? "" : ",", static_cast<double>(random.Int(-15, 15)) / 100);
    }
    weights += "}";
    absl::StrAppend(&nodes, "p", i, " = MatMul(", i == 0 ? "x" : absl::StrCat("h", i - 1), ", w", i,
                    ") h", i, " = Tanh(p", i, ") ");
  }
  return ModelOf(absl::StrCat("g (float[batch, 2] x) => (float[batch, 3] h", kLayers - 1, ") <",
                              weights, "> {", nodes, "}"));
}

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
  const Model model_ = Deep();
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

}  // namespace
}  // namespace thimble
