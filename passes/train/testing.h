// What the tests of training share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/tensor.h"
#include "passes/testing.h"
#include "passes/train/step.h"

namespace thimble {

// The step for the model of `text`.
absl::StatusOr<TrainingStep> StepOf(std::string_view text, const StepSpec& spec = {});

// A step that the evaluator runs, and that keeps its state between runs.
class StepRunner {
 public:
  explicit StepRunner(TrainingStep step, uint64_t seed = 1);

  const Graph& graph() const { return graph_; }
  // The input of that name, which starts as FirstInputs gives it.
  Tensor& operator[](std::string_view input);
  Tensor& Parameter(std::string_view weight);
  // The loss.
  absl::StatusOr<double> Run();

 private:
  std::vector<Tensor> inputs_;
  Graph graph_;
};

// The ops of the nodes of `role` that are steps, in order, with spaces between them.
std::string OpsOf(const Graph& graph, Role role);

}  // namespace thimble
