// Judges the steps of a run as they happen, and keeps the ONNX tensors that they show.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/check_plan.h"
#include "backends/step_observer.h"
#include "thimble/debug.h"
#include "tools/api/debug/segment.h"

namespace thimble {

// An ONNX tensor, as the run first showed it.
struct Sighting {
  ComparedTensor row;
  Tensor value;
};

struct FaultyStep {
  ComparedTensor row;
  Problem problem;   // The step by itself, with its real inputs.
  size_t sightings;  // How many tensors were seen before its result.
};

class Watcher final : public StepObserver {
 public:
  // `rules` are those that CheckPlan gives for `plan`, which must outlive the watcher.
  Watcher(const Plan& plan, std::vector<StepRule> rules, const Tolerance& tolerance);

  absl::Status BeforeStep(const LiveRun& run, size_t index) override;
  absl::Status AfterStep(const LiveRun& run, size_t index) override;

  std::vector<ComparedTensor> steps() const;
  const std::optional<FaultyStep>& first_fault() const { return first_fault_; }
  // In execution order, and only from outside branches and loops.
  const std::vector<Sighting>& sightings() const { return sightings_; }
  const TensorMap& named() const { return named_; }

 private:
  ComparedTensor RowFor(size_t index, ComparedTensor::Kind kind, const Tensor& tensor) const;
  absl::Status Note(size_t index, ComparedTensor::Kind kind, const View& view,
                    const Tensor& tensor);
  absl::StatusOr<Problem> StepAsProblem(size_t index, const DimValues& dims) const;

  const Plan& plan_;
  std::vector<StepRule> rules_;
  Tolerance tolerance_;
  std::vector<int> homes_;         // For each buffer.
  std::vector<bool> is_in_block_;  // For each step.
  std::vector<int64_t> trips_;

  std::vector<Tensor> operands_;  // Of the step that is under way.
  std::map<size_t, ComparedTensor> steps_;
  std::optional<FaultyStep> first_fault_;
  std::vector<Sighting> sightings_;
  TensorMap named_;
};

}  // namespace thimble
