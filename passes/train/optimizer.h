// The nodes that turn gradients into the next values of parameters and of the optimiser's state.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/builder.h"
#include "passes/train/step.h"

namespace thimble {

struct Parameter {
  std::string name;  // The weight's.
  ValueId value;     // An input of the graph, of f32 or f64.
  ValueId gradient;
};

// Refuses settings that PyTorch refuses.
absl::Status CheckOptimizer(const OptimizerSpec& spec);

// Adds an output `next`, linked to the graph's input `state`.
void LinkState(Builder& b, ValueId state, ValueId next);

// Adds the optimiser's inputs, and a linked output for each parameter and each tensor of state.
// What several of those need is spelled out for each, so that each can fuse into a single map: no
// pass that merges equal nodes should follow.
void AddUpdates(Builder& b, absl::Span<const Parameter> parameters, const OptimizerSpec& spec,
                bool accumulates);

}  // namespace thimble
