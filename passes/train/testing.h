// What the tests of training share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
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

// The slope at 0 of `f`, by central differences. Nothing if `f` has a kink or a jump there.
std::optional<double> Slope(absl::FunctionRef<double(double)> f);

// Of f64 tensors: x + t * direction, and the sum of the products.
Tensor Moved(const Tensor& x, const Tensor& direction, double t);
double Dot(const Tensor& a, const Tensor& b);

// The ops of the nodes of `role` that are steps, in order, with spaces between them.
std::string OpsOf(const Graph& graph, Role role);

}  // namespace thimble
