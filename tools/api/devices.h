// The backends that a program knows by name.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/check_plan.h"
#include "backends/device.h"
#include "ir/plan.h"
#include "ir/target.h"
#include "thimble/runtime.h"

namespace thimble {

// The runtime does not depend on OpenCL, so the OpenCL library hands it these as the program
// starts.
struct OpenClBackend {
  const Target& (*target)();
  std::vector<DeviceInfo> (*list)();
  // The device that stands at `index` in that list, which is to go by `name`.
  absl::StatusOr<std::shared_ptr<const Device>> (*open)(int index, std::string_view name);
  // What a typical device asks for.
  absl::StatusOr<int64_t> (*scratch_bytes)(const KernelCall& call);
};

void SetOpenClBackend(const OpenClBackend* backend);

absl::StatusOr<const Target*> FindTarget(std::string_view name);

// FindScratchLimits for `device`. An offline device answers for this machine's CPU, or for a
// typical OpenCL device.
absl::StatusOr<std::vector<Ints>> ScratchOn(const Device& device, const Plan& plan, int threads,
                                            absl::Span<const StepRule> rules = {});

}  // namespace thimble
