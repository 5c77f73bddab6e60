// Settings by which tests make one device stand for others.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>

#include "absl/status/statusor.h"
#include "backends/opencl/kernels/launch.h"

namespace thimble::opencl {

struct DeviceOptions {
  // Those of $THIMBLE_OPENCL_CACHE and $THIMBLE_OPENCL_TEST, which docs/opencl.md describes.
  static absl::StatusOr<DeviceOptions> FromEnvironment();

  std::function<void(DeviceTraits&)> adjust_traits;
  bool block_per_tensor = false;  // As in MemoryTraits.
  int64_t max_block_bytes = std::numeric_limits<int64_t>::max();
  std::filesystem::path cache_folder;  // For program binaries. Empty keeps none.
  // Stands in for PlanLaunches.
  std::function<absl::StatusOr<Launches>(const KernelCall&, const DeviceTraits&)> plan_launches;
};

}  // namespace thimble::opencl
