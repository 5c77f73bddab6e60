// Decides which weights are trained, and turns them from constants into inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/training.h"

namespace thimble {

// The weights of `graph` by name.
std::map<std::string, Constant> NamedWeights(const Graph& graph);

// The names of the weights that the patterns select and that a gradient reaches from output 0 of
// the unfused model. It is an error if there are none, or if rounding cuts off a selected tensor.
absl::StatusOr<std::vector<std::string>> ChooseParameters(
    const TrainableModel& model, const std::map<std::string, Constant>& weights,
    const std::vector<std::string>& only, const std::vector<std::string>& frozen);

// `graph` with a further input in the place of each weight that `inputs` maps to that input's name.
// That of a 16-bit float is f32, which does not lose small updates.
Graph WithWeightsAsInputs(const Graph& graph, const std::map<std::string, std::string>& inputs);

// What such an input starts as.
absl::StatusOr<Constant> InitialValue(const Constant& weight);

}  // namespace thimble
