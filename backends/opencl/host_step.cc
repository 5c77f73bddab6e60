#include "backends/opencl/host_step.h"

#include <chrono>
#include <utility>
#include <vector>

#include "backends/cpu/cpu_device.h"
#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble::opencl {
namespace {

// The bytes that an operand reaches, and where they lie in the host's block.
struct Mirror {
  int64_t before = 0;  // How many of them lie before element 0.
  int64_t bytes = 0;
  bool has_gaps = false;
  int64_t place = 0;
  Address device;  // Of the first of them.
};

Mirror MirrorOf(const Operand& operand) {
  const int64_t count = ElementCount(operand.shape);
  if (count == 0) return {};
  int64_t first = 0;
  int64_t last = 0;
  for (int i = 0; i < operand.rank(); ++i) {
    (operand.strides[i] < 0 ? first : last) += (operand.shape[i] - 1) * operand.strides[i];
  }
  return {.before = ByteSize(operand.dtype, -first),
          .bytes = ByteSize(operand.dtype, last - first + 1),
          .has_gaps = last - first + 1 != count};
}

}  // namespace

class HostSteps::Step final : public Command {
 public:
  Step(HostSteps& shared, const KernelCall& call, std::unique_ptr<Kernel> kernel,
       std::string reason)
      : shared_(&shared),
        kernel_(std::move(kernel)),
        reason_(std::move(reason)),
        inputs_(call.inputs.size()) {
    const int64_t alignment = MemoryTraits().alignment;
    bytes_ = kernel_->scratch_bytes();
    for (const auto* operands : {&call.inputs, &call.outputs}) {
      for (const Operand& operand : *operands) {
        Mirror& mirror = mirrors_.emplace_back(MirrorOf(operand));
        mirror.place = RoundUp(bytes_, alignment);
        bytes_ = mirror.place + mirror.bytes;
      }
    }
  }

  std::string_view host_reason() const override { return reason_; }

  absl::Status Bind(absl::Span<const Address> operands, Address) override {
    for (size_t i = 0; i < mirrors_.size(); ++i)
      mirrors_[i].device = operands[i] + -mirrors_[i].before;
    return absl::OkStatus();
  }

  absl::Status Enqueue() override {
    using Clock = std::chrono::steady_clock;
    Queue& queue = *shared_->queue_;
    RETURN_IF_ERROR(queue.Wait());
    const Clock::time_point start = Clock::now();
    std::shared_ptr<HostBlock>& memory = shared_->memory_;
    if (memory == nullptr || memory->size() < bytes_) {
      memory.reset();
      ASSIGN_OR_RETURN(memory, HostBlock::Allocate(bytes_, nullptr));
    }
    const auto copy_of = [&](const Mirror& mirror) {
      return absl::MakeSpan(memory->data() + mirror.place, mirror.bytes);
    };
    std::vector<std::byte*> operands;
    operands.reserve(mirrors_.size());
    for (const Mirror& mirror : mirrors_) {
      // What lies between the elements of a result goes back with them.
      if (operands.size() < inputs_ || mirror.has_gaps) {
        RETURN_IF_ERROR(queue.Read(mirror.device, copy_of(mirror)));
      }
      operands.push_back(copy_of(mirror).data() + mirror.before);
    }
    RETURN_IF_ERROR(kernel_->Run(operands, memory->data()));
    for (const Mirror& mirror : absl::MakeConstSpan(mirrors_).subspan(inputs_)) {
      RETURN_IF_ERROR(queue.Write(copy_of(mirror), mirror.device));
    }
    seconds_ += std::chrono::duration<double>(Clock::now() - start).count();
    return absl::OkStatus();
  }

  absl::StatusOr<double> Collect() override { return std::exchange(seconds_, 0); }

 private:
  HostSteps* shared_;
  std::unique_ptr<Kernel> kernel_;
  std::string reason_;
  size_t inputs_;
  std::vector<Mirror> mirrors_;
  int64_t bytes_ = 0;  // The scratch, and after it the mirrors.
  double seconds_ = 0;
};

absl::StatusOr<std::unique_ptr<Command>> HostSteps::Make(const KernelCall& call,
                                                         std::string reason) {
  if (cpu_queue_ == nullptr) {
    ASSIGN_OR_RETURN(cpu_, OpenCpuDevice());
    ASSIGN_OR_RETURN(cpu_queue_, cpu_->CreateQueue(threads_));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, WithContext(cpu_queue_->Prepare(call), reason));
  return std::make_unique<Step>(*this, call, std::move(kernel), std::move(reason));
}

}  // namespace thimble::opencl
