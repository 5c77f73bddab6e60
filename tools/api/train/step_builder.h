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
  BuiltPlan step;
  StepInfo info;
  std::map<std::string, Constant, std::less<>> weights;  // All that the model has.
  std::map<std::string, Constant> initial;
  std::string why_fixed;
  std::vector<std::string> warnings;
};

// Errors name the model.
absl::StatusOr<BuiltStep> BuildStep(const Model& model, const TrainingOptions& options,
                                    const Target& target);
absl::StatusOr<BuiltPlan> BuildEvaluationPlan(const TrainingSource& source, const Signature& step,
                                              const DimValues& bounds, const Target& target);

}  // namespace thimble
