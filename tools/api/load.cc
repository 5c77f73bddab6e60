#include "tools/api/load.h"

#include <utility>

#include "backends/memory.h"
#include "backends/program.h"
#include "exporter/codec.h"
#include "exporter/paths.h"
#include "exporter/weights_file.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "thimble/runtime.h"
#include "tools/api/budget/exports.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/devices.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

struct MappedWeights {
  MappedWeights(std::shared_ptr<const std::byte> block, int64_t bytes,
                std::shared_ptr<MemoryAccount> account)
      : block(std::move(block)), charge(bytes, std::move(account)) {}

  std::shared_ptr<const std::byte> block;
  MemoryCharge charge;
};

absl::Status OpenWeights(const std::string& path, uint64_t id, bool verify, Program& program) {
  const Plan& plan = program.plan;
  if (plan.budget && IsForCpu(plan)) {
    ASSIGN_OR_RETURN(const auto file, OpenFile(path));
    ASSIGN_OR_RETURN(const int64_t start, FindWeightBlock(*file, id, plan, verify));
    program.weights_file = std::make_shared<FileBlock>(file, start, plan.weight_bytes);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(auto block, MapWeights(path, id, plan, verify));
  const auto weights =
      std::make_shared<MappedWeights>(std::move(block), plan.weight_bytes, program.account);
  program.weights = {weights, weights->block.get()};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CheckedPlan> DecodeAndCheck(const ExecutableFile& executable,
                                           std::string_view name) {
  const std::string context = absl::StrCat(name, ": holds a plan that this release cannot run");
  ASSIGN_OR_RETURN(Plan plan, WithContext(DecodePlan(executable.plan), context));
  ASSIGN_OR_RETURN(const Target* target, WithContext(FindTarget(plan.target), context));
  ASSIGN_OR_RETURN(auto rules, WithContext(CheckPlan(plan, *target), context));
  return CheckedPlan{std::move(plan), target, std::move(rules)};
}

absl::StatusOr<Executable> Executable::Load(const std::string& path, const LoadOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Executable> {
    ASSIGN_OR_RETURN(const std::string file, FindExecutable(path));
    ASSIGN_OR_RETURN(const ExecutableFile executable, ReadExecutable(file));
    ASSIGN_OR_RETURN(CheckedPlan checked, DecodeAndCheck(executable, file));
    ASSIGN_OR_RETURN(Architecture architecture,
                     WithContext(DecodeArchitecture(executable.architecture), file));
    const uint64_t id = executable.id();
    ASSIGN_OR_RETURN(const std::string weights_file, FindWeights(options.weights, file, id));
    const bool is_placed_here = options.memory_budget && !checked.plan.budget;
    if (options.memory_budget) {
      RETURN_IF_ERROR(
          WithContext(HoldToBudget(checked, *options.memory_budget, options.device.get()), file));
    }

    Program program = {.plan = std::move(checked.plan),
                       .spill_folder = options.spill_dir,
                       .account = std::make_shared<MemoryAccount>(),
                       .rules = std::move(checked.rules)};
    RETURN_IF_ERROR(OpenWeights(weights_file, id, options.verify_weights, program));
    ExecutableState state = {.dims = std::move(architecture.dims)};
    state.is_placed_at_load = is_placed_here;
    if (options.device != nullptr) {
      RETURN_IF_ERROR(WithContext(program.CheckTarget(*options.device), file));
      if (!options.device->memory().is_host()) {
        RETURN_IF_ERROR(WithContext(program.WeightsOn(*options.device).status(), file));
        if (!program.plan.budget) program.weights = nullptr;
        state.device = options.device;
      }
    }
    if (program.plan.budget) ReturnFreeHeap();
    state.program = std::make_shared<const Program>(std::move(program));
    return ExecutableState::Wrap(std::move(state));
  });
}

}  // namespace thimble
