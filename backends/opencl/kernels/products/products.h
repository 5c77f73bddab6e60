// The f32 products: matmul, convolution, attention, and the gradients of convolution.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/device.h"
#include "backends/opencl/kernels/launch.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble::opencl {

// Whether there is a kernel for `node` here, once it is laid out with channels last.
bool ClaimsProduct(const Graph& graph, const Node& node);

// Whether a claimed node can take an epilogue with these further operands. It does not judge the
// program, which must be one that every device can run.
bool ProductAcceptsEpilogue(const Graph& graph, const Node& node,
                            absl::Span<const ValueId> operands);

// For a claimed node. Constant weights are asked for in the CPU target's packings, which suit every
// device, so that target gives their size and packs them.
absl::StatusOr<KernelChoice> ChooseProductKernel(const Graph& graph, const Node& node);

bool IsProductKernel(std::string_view kernel);

// Every device can run a product, so the error is never Unimplemented. It is OutOfRange if an
// operand spans about 2^31 elements or more.
absl::StatusOr<Launches> PlanProductLaunches(const KernelCall& call, const DeviceTraits& device);

}  // namespace thimble::opencl
