// The reference evaluator: plain loops that say what each op means. It is the oracle for passes and
// kernels, and it runs the recipes of constants.
//
// Integers are exact. Floats are computed and accumulated in double, and rounded to their type once
// for each op and for each instruction of a scalar program. A result may share its elements with an
// input or a constant, so clone it before changing it. An error names the node's origins.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble {

// The graph's outputs for `inputs`, which must fit its signature and meet its requirements. Only
// the nodes that the outputs depend on run.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph, absl::Span<const Tensor> inputs);

// Runs the recipe of a value with is_constant. The time follows its ancestors, not the size of the
// graph, and each intermediate result is freed after its last use.
absl::StatusOr<Tensor> EvaluateConstant(const Graph& graph, ValueId value);

// The same for a caller that shapes the graph by the result: adds the weights of the recipe to
// Graph::weights_read.
absl::StatusOr<Tensor> ReadConstant(Graph& graph, ValueId value);

// One op, checked against the op table. The attributes must hold no symbols.
absl::StatusOr<Tensor> EvaluateOp(Op op, const Attributes& attributes,
                                  absl::Span<const Tensor> inputs);

}  // namespace thimble
