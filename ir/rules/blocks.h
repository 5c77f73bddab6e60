// Tensors with a scale or a zero point for each block along an axis.
#pragma once

#include <cstdint>

#include "ir/builder.h"
#include "ir/graph.h"

namespace thimble {

// `x` with `axis` padded to whole blocks and split in two: the blocks, and the places in one.
ValueId SplitIntoBlocks(Builder& builder, ValueId x, int64_t axis, int64_t block);
// The inverse, for an axis that had `size`.
ValueId JoinBlocks(Builder& builder, ValueId x, int64_t axis, const Dim& size);
// One value for each block along `axis`, so that it broadcasts against a split tensor.
ValueId ForEachBlock(Builder& builder, ValueId parameter, int64_t axis);

// The same product as `node`, which has narrow weights and no epilogue, with ordinary ones.
ValueId WidenWeights(Builder& builder, const Node& node);

}  // namespace thimble
