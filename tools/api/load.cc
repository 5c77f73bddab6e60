#include "tools/api/load.h"

#include <utility>

#include "backends/cpu/cpu_target.h"
#include "backends/memory.h"
#include "backends/program.h"
#include "exporter/codec.h"
#include "exporter/paths.h"
#include "exporter/weights_file.h"
#include "ir/status.h"
#include "thimble/runtime.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

class Offline final : public Device {
 public:
  explicit Offline(const Target& target) : target_(&target) {}

  const Target& target() const override { return *target_; }
  std::string description() const override { return absl::StrCat("offline ", target_->name()); }
  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(int) const override {
    return absl::FailedPreconditionError(absl::StrCat(
        "Cannot run on an offline device; it only stands for the target '", target_->name(), "'"));
  }

 private:
  const Target* target_;
};

struct MappedWeights {
  MappedWeights(std::shared_ptr<const std::byte> block, int64_t bytes,
                std::shared_ptr<MemoryAccount> account)
      : block(std::move(block)), charge(bytes, std::move(account)) {}

  std::shared_ptr<const std::byte> block;
  MemoryCharge charge;
};

}  // namespace

absl::StatusOr<const Target*> FindTarget(std::string_view name) {
  if (name == CpuTarget().name()) return &CpuTarget();
  return absl::NotFoundError(absl::StrCat("there is no target '", name, "'; expected 'cpu'"));
}

absl::StatusOr<std::shared_ptr<const Device>> OfflineDevice(std::string_view target) {
  ASSIGN_OR_RETURN(const Target* found, FindTarget(target));
  return std::make_shared<const Offline>(*found);
}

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
    ASSIGN_OR_RETURN(auto block,
                     MapWeights(weights_file, id, checked.plan, options.verify_weights));

    auto account = std::make_shared<MemoryAccount>();
    const auto weights =
        std::make_shared<MappedWeights>(std::move(block), checked.plan.weight_bytes, account);
    Program program = {.plan = std::move(checked.plan),
                       .weights = {weights, weights->block.get()},
                       .account = std::move(account),
                       .rules = std::move(checked.rules)};
    return ExecutableState::Wrap({.program = std::make_shared<const Program>(std::move(program)),
                                  .dims = std::move(architecture.dims)});
  });
}

}  // namespace thimble
