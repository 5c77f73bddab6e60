// The type rules that the op table points to. Callers use InferType.
#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/attributes.h"

namespace thimble {

using TypeRule = absl::StatusOr<TensorType>(absl::Span<const TensorType>, const Attributes&);

TypeRule InferConstant, InferDims, InferIota, InferMap, InferReshape, InferTranspose,
    InferBroadcast, InferSlice, InferPad, InferConcat, InferUnfold, InferFold, InferGather,
    InferScatter, InferReduce, InferScan, InferSort, InferMatMul, InferConv, InferPool,
    InferRowwise, InferAttention, InferAllReduce, InferSwap, InferMapReduce;

// control.cc
TypeRule InferBind, InferIf, InferWhile, InferResult;

// gradient_types.cc
TypeRule InferConvInputGrad, InferConvFilterGrad, InferPoolGrad, InferNormGrad, InferAttentionGrad;

}  // namespace thimble
