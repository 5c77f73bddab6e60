// Puts a plan's weights where its device will read them.
#include <utility>

#include "backends/file_block.h"
#include "backends/memory.h"
#include "ir/status.h"
#include "passes/lower/pack_weights.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"

namespace thimble {
namespace {

absl::Status PackIntoMemory(const Target& target, Program& program, int threads) {
  ASSIGN_OR_RETURN(const auto block,
                   HostBlock::Allocate(program.plan.weight_bytes, program.account));
  RETURN_IF_ERROR(PackWeights(program.plan, target, block->data(), threads));
  program.weights = {block, block->data()};
  return absl::OkStatus();
}

absl::Status PackIntoFile(const Target& target, Program& program) {
  const Plan& plan = program.plan;
  ASSIGN_OR_RETURN(program.weights_file, FileBlock::Spill(program.spill_folder, plan.weight_bytes));
  for (const PlanWeight& weight : plan.weights) {
    RETURN_IF_ERROR(PackWeightInPieces(plan, weight, target, kDefaultPackingBytes,
                                       [&](int64_t offset, absl::Span<const std::byte> piece) {
                                         return program.weights_file->Write(weight.offset + offset,
                                                                            piece);
                                       }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExecutableState> PackPlan(Plan plan, const std::shared_ptr<const Device>& device,
                                         const std::string& spill_dir, int threads) {
  RETURN_IF_ERROR(CheckThreadCount(threads));
  const Target& target = device->target();
  const bool has_budget = plan.budget.has_value();
  ExecutableState state;
  Program program = {.plan = std::move(plan),
                     .spill_folder = spill_dir,
                     .account = std::make_shared<MemoryAccount>()};
  if (!device->memory().is_host()) state.device = device;
  if (has_budget && IsForCpu(program.plan)) {
    ReturnFreeHeap();
    RETURN_IF_ERROR(PackIntoFile(target, program));
  } else if (has_budget || state.device == nullptr) {
    RETURN_IF_ERROR(PackIntoMemory(target, program, ThreadsOrCores(threads)));
  } else {
    RETURN_IF_ERROR(program.PackOnto(*device, [&](const PlanWeight& weight, std::byte* to) {
      return PackWeight(program.plan, weight, target, to);
    }));
  }
  if (has_budget) {
    program.plan.recipes = {};
    ReturnFreeHeap();
  }
  state.program = std::make_shared<const Program>(std::move(program));
  return state;
}

}  // namespace thimble
