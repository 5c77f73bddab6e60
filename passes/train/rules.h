// The gradient rules. Each takes a forward node and the gradient `dy` of its result, and gives its
// terms to those of the node's inputs that want one, of which there is at least one.
#pragma once

#include "ir/graph.h"
#include "passes/train/backward.h"

namespace thimble {

using GradientRule = void (*)(Backward& b, const Node& node, ValueId dy);

// Whether `op` takes floats to floats in steps, so that no gradient passes it.
bool IsStepFunction(ScalarOp op);
// For a map of one op.
void MapGradient(Backward& b, const Node& node, ValueId dy);

// Movement and indexing.
void IdentityGradient(Backward& b, const Node& node, ValueId dy);
void ReshapeGradient(Backward& b, const Node& node, ValueId dy);
void TransposeGradient(Backward& b, const Node& node, ValueId dy);
void SliceGradient(Backward& b, const Node& node, ValueId dy);
void PadGradient(Backward& b, const Node& node, ValueId dy);
void ConcatGradient(Backward& b, const Node& node, ValueId dy);
void UnfoldGradient(Backward& b, const Node& node, ValueId dy);
void FoldGradient(Backward& b, const Node& node, ValueId dy);
void GatherGradient(Backward& b, const Node& node, ValueId dy);

// `dy` over the number of elements that the mean `node` takes.
ValueId ShareOfMean(Backward& b, const Node& node, ValueId dy);

// Ops that combine elements.
void ScatterGradient(Backward& b, const Node& node, ValueId dy);
void ReduceGradient(Backward& b, const Node& node, ValueId dy);
void ScanGradient(Backward& b, const Node& node, ValueId dy);
void AllReduceGradient(Backward& b, const Node& node, ValueId dy);

// Layers.
void MatMulGradient(Backward& b, const Node& node, ValueId dy);
void ConvGradient(Backward& b, const Node& node, ValueId dy);
void PoolGradient(Backward& b, const Node& node, ValueId dy);
void SoftmaxGradient(Backward& b, const Node& node, ValueId dy);
void NormGradient(Backward& b, const Node& node, ValueId dy);
void AttentionGradient(Backward& b, const Node& node, ValueId dy);

// The rules for several nodes that end in `node`: a variance, a clamp, and a softmax that is
// guarded against NaN. Says whether one applied.
bool IdiomGradient(Backward& b, const Node& node, ValueId dy);

}  // namespace thimble
