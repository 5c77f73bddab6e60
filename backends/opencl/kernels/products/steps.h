// The launches of each op.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "backends/device.h"
#include "backends/opencl/kernels/products/planner.h"

namespace thimble::opencl::products {

// Whether each channel has one filter of its own. Such a kernel needs dense rows of channels.
constexpr bool IsDepthwise(int64_t groups, int64_t filters, int64_t group_channels) {
  return groups > 1 && filters == groups && group_channels == 1;
}

// A kernel whose name ends so gets its second input packed.
inline constexpr std::string_view kPackedSuffix = "_packed";

absl::Status AddMatMul(Planner planner, const KernelCall& call);
absl::Status AddConv(Planner planner, const KernelCall& call);
absl::Status AddConvInputGrad(Planner planner, const KernelCall& call);
absl::Status AddConvFilterGrad(Planner planner, const KernelCall& call);
absl::Status AddAttention(Planner planner, const KernelCall& call);

}  // namespace thimble::opencl::products
