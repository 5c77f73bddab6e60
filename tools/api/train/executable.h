// What stands behind a TrainingExecutable.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "exporter/checkpoint_file.h"
#include "ir/constant.h"
#include "thimble/trainer.h"

namespace thimble {

// Beside the executable `folder/model.bin` of an exported step, these are `folder/model.state.bin`
// and `folder/evaluation`.
std::string InitialStatePath(const std::string& executable);
std::string EvaluationFolder(const std::string& executable);

// The weight that a state input holds, if it is a parameter or a statistic.
std::optional<std::string_view> WeightOf(std::string_view input);

struct TrainingExecutableState {
  // Fills in what `step` says of itself, and refuses an executable that is no training step.
  static absl::StatusOr<TrainingExecutable> Wrap(TrainingExecutableState state);
  static const TrainingExecutableState& Of(const TrainingExecutable& executable) {
    return *executable.state_;
  }

  // Whether one process can take a batch of this size.
  absl::Status CheckBatchSize(int64_t examples) const;
  // The shape that `type`, of an input or the labels, has in a batch of this size.
  Ints ShapeFor(const TensorType& type, int64_t examples) const;

  std::string name;
  Executable step;
  StepInfo info;
  // What each parameter and statistic starts as, by the name of its input.
  std::map<std::string, Constant> initial;
  // Most runs evaluate nothing, and should not pay for a second copy of the frozen weights.
  std::function<absl::StatusOr<Executable>()> make_evaluation;
  // If the batch cannot vary, what prevents it.
  std::string why_fixed;
  std::vector<std::string> warnings;
  // Writes the ONNX model with these weights. Empty for an export.
  using ReadWeight = std::function<absl::StatusOr<Tensor>(const std::string& name)>;
  std::function<absl::Status(const ReadWeight&, const std::string& path)> save_onnx;

  // Set by Wrap.
  std::vector<TensorInfo> inputs;
  std::optional<TensorType> labels;
  std::optional<std::string> batch_symbol;
  int64_t max_batch = 0;
  bool accumulates = false;
  std::vector<TensorInfo> parameters;
  std::vector<TensorInfo> statistics;
};

}  // namespace thimble
