// Shows how a model would use memory, without running it. docs/memory.md has a tour.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "thimble/compiler.h"  // IWYU pragma: export

namespace thimble {

// Sizes are those at the bounds. Times come from a rough cost model, so only their ratios mean
// much.
struct MemoryPlan {
  // A tensor's place in the arena, or a kernel's scratch.
  struct Block {
    enum class Kind : uint8_t { kActivation, kOutput, kScratch, kStreamedWeight, kSwappedIn };

    Kind kind = Kind::kActivation;
    std::string name;
    int64_t offset = 0;
    int64_t bytes = 0;
    double begin_seconds = 0;
    double end_seconds = 0;
  };

  // From its start until a step waits for it.
  struct Transfer {
    bool is_write = false;
    std::string name;
    int64_t bytes = 0;
    double begin_seconds = 0;
    double end_seconds = 0;
  };

  struct Tradeoff {
    int64_t budget_bytes = 0;
    double slowdown = 1;
  };

  std::string model;
  std::optional<int64_t> budget_bytes;
  int64_t minimum_budget_bytes = 0;
  std::vector<Origin> minimum_set_by;  // The nodes of the step that needs the most.

  // What the budget is spent on. The overhead is an allowance for code, tables, stacks and inputs.
  int64_t overhead_bytes = 0;
  int64_t resident_weight_bytes = 0;
  int64_t resident_state_bytes = 0;
  int64_t arena_bytes = 0;
  // The last three, as a runner or a trainer reports them.
  int64_t planned_bytes = 0;

  // For each run.
  int64_t steps = 0;
  int64_t recomputed_steps = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  double seconds = 0;
  double slowdown = 1;  // Against no budget.

  std::vector<Block> blocks;
  std::vector<Transfer> transfers;
  std::vector<Tradeoff> curve;  // From the minimum up.

  int64_t peak_bytes() const {
    return overhead_bytes + resident_weight_bytes + resident_state_bytes + arena_bytes;
  }
};

std::string_view Name(MemoryPlan::Block::Kind kind);

struct MemoryPlanOptions {
  // A budget of 0 bytes sets no limit, and still says what counts towards the minimum.
  CompileOptions compile;
  // How many budgets MemoryPlan::curve is to have.
  int curve_points = 0;
};

// For the executables that Compile and CompileFor would give. No weight is read.
absl::StatusOr<MemoryPlan> PlanMemory(const Model& model, const MemoryPlanOptions& options = {});
absl::StatusOr<MemoryPlan> PlanMemoryFor(const Model& model, const TensorMap& inputs,
                                         const MemoryPlanOptions& options = {});

// A page that draws memory over time, and the curve. It loads nothing and runs no script.
std::string ToHtml(const MemoryPlan& plan);

}  // namespace thimble
