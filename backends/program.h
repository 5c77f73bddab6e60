// A plan together with its packed weights.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "backends/check_plan.h"
#include "backends/device.h"
#include "backends/file_block.h"
#include "backends/memory.h"
#include "ir/plan.h"

namespace thimble {

// A plan's weights where a device reads them.
struct PlacedWeights {
  std::vector<Address> addresses;  // One for each of Plan::weights.
  std::vector<Block> blocks;
};

// Any number of executors may share one across threads.
struct Program {
  // Refuses a device whose target is not the plan's.
  absl::Status CheckTarget(const Device& device) const;

  // The weights for `device`. Those that it cannot read in place go up on the first call for its
  // memory, and stay there while the program lives. Slow ones stay where they are.
  absl::StatusOr<std::shared_ptr<const PlacedWeights>> WeightsOn(const Device& device) const;

  // What an executor holds while it lives. A budget is for one, so under it a second is refused.
  absl::StatusOr<std::shared_ptr<const void>> TakeTurn() const;

  // Gives a program without `weights` its only copy of them, on a device whose memory is not the
  // host's. `pack` fills zeroed memory with one weight, and the host never holds more than that.
  absl::Status PackOnto(const Device& device,
                        absl::FunctionRef<absl::Status(const PlanWeight&, std::byte*)> pack);

  Plan plan;
  // Plan::weight_bytes bytes, aligned to 64. Null if only a device has them.
  std::shared_ptr<const std::byte> weights;
  // The same bytes, for a plan with a budget on the CPU, which maps none of them.
  std::shared_ptr<FileBlock> weights_file;
  // Where the CPU's slower tier lies. Empty stands for DefaultSpillFolder().
  std::string spill_folder;
  // Charged for every copy of the weights, and for the working memory of every executor.
  std::shared_ptr<MemoryAccount> account;
  // For a plan from a file, what CheckPlan gave. Empty for one straight from the compiler.
  std::vector<StepRule> rules;

  struct Uploads {
    std::mutex mutex;
    std::map<const void*, std::shared_ptr<const PlacedWeights>> by_space;
    std::weak_ptr<const void> turn;
  };
  std::unique_ptr<Uploads> uploads = std::make_unique<Uploads>();
};

}  // namespace thimble
