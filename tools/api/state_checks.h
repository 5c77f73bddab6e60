// Tests of state that every device must pass.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "thimble/compiler.h"

namespace thimble {

// y = the attention of x[batch, seq, 2, 8] to all x so far. They are kept as ONNX exporters do, in
// `keys`[batch, 2, past, 8], whose next value is `all_keys`. `count`[batch] counts the runs.
Graph DecoderGraph();
Model DecoderModel();

using StatefulRun = absl::FunctionRef<absl::StatusOr<TensorMap>(const TensorMap&, State&)>;

// Runs `model`, which is `graph` with state, from a fresh state for each of these sizes. Outputs
// and state must be those of the reference evaluator, with each output fed back by hand.
void CheckSteps(const Graph& graph, const Model& model, StatefulRun run, State& state,
                const std::vector<DimValues>& steps);

void CheckSteps(const Graph& graph, const Model& model, Runner& runner, State& state,
                const std::vector<DimValues>& steps);

// A graph whose state is appended to, overwritten and replaced, along any axis and through views.
void CheckRandomGrowingState(const std::shared_ptr<const Device>& device, uint64_t seed);

}  // namespace thimble
