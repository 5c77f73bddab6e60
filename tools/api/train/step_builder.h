// From an ONNX model to the plans of its training step and its evaluation.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "exporter/checkpoint_file.h"
#include "ir/onnx/training.h"
#include "ir/plan.h"
#include "ir/target.h"
#include "passes/train/step.h"
#include "thimble/training.h"
#include "tools/api/budget/planner.h"

namespace thimble {

// What it takes to import a model again, and to score it.
struct TrainingSource {
  std::shared_ptr<const ByteSource> onnx;
  TrainingImportOptions import;
  LossSpec loss;
};

struct BuiltPlan {
  Graph graph;
  Plan plan;
};

struct BuiltStep {
  TrainingSource source;
  Graph graph;              // Ready to be lowered
  CompileOptions lowering;  // with these.
  StepInfo info;
  std::map<std::string, Constant, std::less<>> weights;  // All that the model has.
  std::map<std::string, Constant> initial;
  std::string why_fixed;
  std::vector<std::string> warnings;
};

// Errors name the model.
absl::StatusOr<BuiltStep> BuildStep(const Model& model, const TrainingOptions& options,
                                    const Target& target);
// Reads every weight, to fill in the checksums and the frozen weights of `built.info`.
absl::Status FingerprintStep(BuiltStep& built);
// These take the graph of `built`.
absl::StatusOr<BudgetPlanner> PlannerForStep(Graph graph, const BuiltStep& built,
                                             const Device& device);
absl::StatusOr<Plan> LowerStep(Graph graph, const BuiltStep& built, const Device& device);
// Under a budget, it fits where the arena of `step` was.
absl::StatusOr<BuiltPlan> BuildEvaluationPlan(const TrainingSource& source, const Plan& step,
                                              const Device& device);

}  // namespace thimble
