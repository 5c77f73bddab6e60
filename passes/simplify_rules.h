// The rules of Simplify. Each opens, where it is defined, with what it rewrites.
#pragma once

#include "ir/graph.h"
#include "passes/editor.h"

namespace thimble {

// Maps.
ValueId DropNeutralOperand(Editor& editor, const Node& node);
ValueId CancelInvolution(Editor& editor, const Node& node);
ValueId ExpandPower(Editor& editor, const Node& node);
ValueId SimplifySelect(Editor& editor, const Node& node);
ValueId MergeCasts(Editor& editor, const Node& node);
ValueId SinkBroadcasts(Editor& editor, const Node& node);

// Views and other data movement.
ValueId DropIdleMovement(Editor& editor, const Node& node);
ValueId MergeReshapes(Editor& editor, const Node& node);
ValueId MergeTransposes(Editor& editor, const Node& node);
ValueId MergeBroadcasts(Editor& editor, const Node& node);
ValueId MergeSlices(Editor& editor, const Node& node);
ValueId TransposeToReshape(Editor& editor, const Node& node);
ValueId ReshapeBeforeTranspose(Editor& editor, const Node& node);
ValueId KeepRowsWhole(Editor& editor, const Node& node);
ValueId SliceOnePart(Editor& editor, const Node& node);
ValueId FlattenConcat(Editor& editor, const Node& node);
ValueId GatherToSlice(Editor& editor, const Node& node);

}  // namespace thimble
