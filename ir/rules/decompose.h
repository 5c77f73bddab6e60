// The definition of each composite op in terms of the primitives.
#pragma once

#include "ir/builder.h"
#include "ir/graph.h"

namespace thimble {

// Adds primitives that compute what the composite `node` does, epilogue included, and returns their
// result, which has the node's type. The node's inputs must be values of the builder's graph; the
// node itself need not be in it. Origins are the builder's, and errors go to its status.
ValueId Decompose(Builder& builder, const Node& node);

}  // namespace thimble
