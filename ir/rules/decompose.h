// The definition of each composite op in terms of the primitives.
#pragma once

#include "ir/builder.h"
#include "ir/graph.h"

namespace thimble {

// Adds primitives that compute what the composite `node` does, epilogue included, and returns their
// result, which has the node's type. The node's inputs must be values of the builder's graph; the
// node itself need not be in it. Origins are the builder's, and errors go to its status.
ValueId Decompose(Builder& builder, const Node& node);

// The gradient [B, H, S, T] of what the softmax of `attention` takes, which is the sum of the
// scores and the mask. `dy` is the gradient of its result.
ValueId AttentionScoreGradient(Builder& builder, const Node& attention, ValueId dy);

}  // namespace thimble
