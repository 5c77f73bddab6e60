#include "tools/api/budget/compiled_once.h"

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "exporter/codec.h"
#include "ir/status.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/executable_state.h"

namespace thimble {
namespace {

class ParkedExecutable {
 public:
  static absl::StatusOr<ParkedExecutable> Of(const Executable& executable) {
    const ExecutableState& state = ExecutableState::Of(executable);
    const Program& program = *state.program;
    ParkedExecutable parked;
    parked.device_ = state.device;
    parked.weights_ = program.weights;
    parked.weights_file_ = program.weights_file;
    parked.spill_folder_ = program.spill_folder;
    ASSIGN_OR_RETURN(std::string plan, EncodePlan(program.plan));
    if (!IsForCpu(program.plan)) {
      parked.plan_ = std::move(plan);
      return parked;
    }
    ASSIGN_OR_RETURN(parked.plan_file_, FileBlock::Spill(program.spill_folder, std::ssize(plan)));
    RETURN_IF_ERROR(parked.plan_file_->Write(0, BytesIn(plan)));
    return parked;
  }

  absl::StatusOr<Executable> Wake() const {
    Program program = {.weights = weights_,
                       .weights_file = weights_file_,
                       .spill_folder = spill_folder_,
                       .account = std::make_shared<MemoryAccount>()};
    ASSIGN_OR_RETURN(program.plan, ReadPlan());
    ReturnFreeHeap();
    return ExecutableState::Wrap(
        {.program = std::make_shared<const Program>(std::move(program)), .device = device_});
  }

 private:
  static absl::Span<std::byte> BytesIn(std::string& text) {
    return {reinterpret_cast<std::byte*>(text.data()), text.size()};
  }

  absl::StatusOr<Plan> ReadPlan() const {
    if (plan_file_ == nullptr) return DecodePlan(plan_);
    std::string plan(plan_file_->size(), '\0');
    RETURN_IF_ERROR(plan_file_->Read(0, BytesIn(plan)));
    return DecodePlan(plan);
  }

  std::shared_ptr<const Device> device_;
  // Each of these is in the host's memory or, for the CPU, in a file.
  std::shared_ptr<const std::byte> weights_;
  std::shared_ptr<FileBlock> weights_file_;
  std::string plan_;
  std::shared_ptr<FileBlock> plan_file_;
  std::string spill_folder_;
};

}  // namespace

MakeExecutable CompiledOnce(MakeExecutable compile) {
  struct Kept {
    std::mutex mutex;
    std::optional<ParkedExecutable> parked;
  };
  return [compile = std::move(compile),
          kept = std::make_shared<Kept>()]() -> absl::StatusOr<Executable> {
    const std::scoped_lock lock(kept->mutex);
    if (kept->parked) return kept->parked->Wake();
    ASSIGN_OR_RETURN(Executable executable, compile());
    ASSIGN_OR_RETURN(kept->parked, ParkedExecutable::Of(executable));
    ReturnFreeHeap();
    return executable;
  };
}

}  // namespace thimble
