#include "backends/opencl/device_step.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/overload.h"

namespace thimble::opencl {
namespace {

// A launch with a kernel object of its own, which holds its arguments from run to run.
struct ReadyLaunch {
  KernelRef kernel;
  std::array<size_t, 3> global;
  std::array<size_t, 3> local;
  std::vector<std::pair<cl_uint, MemoryArgument>> memory;  // By the pointer's position.
};

absl::Status SetArgument(const KernelRef& kernel, cl_uint index, size_t size, const void* value) {
  return Check(clSetKernelArg(kernel.get(), index, size, value), "clSetKernelArg");
}

// Sets every argument but the memory.
absl::StatusOr<ReadyLaunch> Prepare(const Context& context, const Launch& launch) {
  ASSIGN_OR_RETURN(const ProgramRef program, context.programs().Get(launch.source));
  ReadyLaunch ready = {.global = launch.global, .local = launch.local};
  ASSIGN_OR_RETURN(ready.kernel, KernelRef::Make("clCreateKernel", clCreateKernel, program.get(),
                                                 launch.entry.c_str()));
  cl_uint index = 0;
  const auto set =
      absl::Overload{[&](const MemoryArgument& memory) {
                       ready.memory.emplace_back(std::exchange(index, index + 2), memory);
                       return absl::OkStatus();
                     },
                     [&](const std::vector<std::byte>& bytes) {
                       return SetArgument(ready.kernel, index++, bytes.size(), bytes.data());
                     },
                     [&](const auto& number) {
                       return SetArgument(ready.kernel, index++, sizeof(number), &number);
                     }};
  for (const Argument& argument : launch.arguments) RETURN_IF_ERROR(std::visit(set, argument));
  return ready;
}

int64_t GroupSize(const ReadyLaunch& launch) {
  return static_cast<int64_t>(launch.local[0] * launch.local[1] * launch.local[2]);
}

class DeviceStep final : public Command {
 public:
  DeviceStep(Stream& stream, FaultWords& faults, std::vector<ReadyLaunch> launches,
             const Launches& planned, std::optional<int> fault_word)
      : stream_(&stream),
        faults_(&faults),
        launches_(std::move(launches)),
        scratch_bytes_(planned.scratch_bytes),
        fault_(planned.fault),
        fault_word_(fault_word) {}
  DeviceStep(const DeviceStep&) = delete;
  DeviceStep& operator=(const DeviceStep&) = delete;
  ~DeviceStep() override {
    if (fault_word_) faults_->GiveBack(*fault_word_);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  absl::Status Bind(absl::Span<const Address> operands, Address scratch) override {
    using Kind = MemoryArgument::Kind;
    for (const ReadyLaunch& launch : launches_) {
      for (const auto& [index, memory] : launch.memory) {
        const Address base = memory.kind == Kind::kOperand   ? operands[memory.index]
                             : memory.kind == Kind::kScratch ? scratch
                                                             : faults_->AddressOf(*fault_word_);
        const cl_ulong offset = base.offset + memory.byte_offset;
        RETURN_IF_ERROR(SetArgument(launch.kernel, index, sizeof(cl_mem),
                                    static_cast<const void*>(&base.block)));
        RETURN_IF_ERROR(SetArgument(launch.kernel, index + 1, sizeof(offset), &offset));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue() override {
    for (const ReadyLaunch& launch : launches_) {
      EventRef event;
      const auto call = [&](cl_command_queue queue, auto... events) {
        return clEnqueueNDRangeKernel(queue, launch.kernel.get(), 3, nullptr, launch.global.data(),
                                      launch.local.data(), events...);
      };
      RETURN_IF_ERROR(
          stream_->Enqueue("clEnqueueNDRangeKernel", call, stream_->is_timed() ? &event : nullptr));
      if (event) timed_.push_back(std::move(event));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> Collect() override {
    const std::vector<EventRef> timed = std::exchange(timed_, {});
    if (fault_word_) {
      ASSIGN_OR_RETURN(const bool is_set, faults_->Collect(*fault_word_));
      if (is_set) return Invalid(fault_);
    }
    cl_ulong nanoseconds = 0;
    for (const EventRef& event : timed) {
      ASSIGN_OR_RETURN(const auto start, Query<cl_ulong>(clGetEventProfilingInfo, event.get(),
                                                         CL_PROFILING_COMMAND_START));
      ASSIGN_OR_RETURN(const auto end, Query<cl_ulong>(clGetEventProfilingInfo, event.get(),
                                                       CL_PROFILING_COMMAND_END));
      nanoseconds += std::max(start, end) - start;
    }
    return static_cast<double>(nanoseconds) * 1e-9;
  }

 private:
  Stream* stream_;
  FaultWords* faults_;
  std::vector<ReadyLaunch> launches_;
  int64_t scratch_bytes_;
  std::string fault_;
  std::optional<int> fault_word_;
  std::vector<EventRef> timed_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Command>> MakeDeviceStep(const KernelCall& call, Stream& stream,
                                                        FaultWords& faults) {
  const Context& context = stream.context();
  const auto& stand_in = context.options().plan_launches;
  DeviceTraits traits = context.traits();
  while (true) {
    ASSIGN_OR_RETURN(const Launches planned,
                     stand_in ? stand_in(call, traits) : PlanLaunches(call, traits));
    std::vector<ReadyLaunch> launches;
    bool fits = true;
    bool can_fault = false;
    for (const Launch& launch : planned.launches) {
      ASSIGN_OR_RETURN(ReadyLaunch ready, WithContext(Prepare(context, launch),
                                                      absl::StrCat("kernel '", launch.entry, "'")));
      // A kernel that needs many registers runs in smaller groups than the device's limit.
      ASSIGN_OR_RETURN(const int64_t limit,
                       Query<size_t>(clGetKernelWorkGroupInfo, ready.kernel.get(), context.device(),
                                     CL_KERNEL_WORK_GROUP_SIZE));
      if (GroupSize(ready) > limit) {
        if (limit >= traits.max_work_group_size) {
          return Unsupported("the kernel '", launch.entry, "' needs work-groups of ",
                             GroupSize(ready), ", and the device runs at most ", limit);
        }
        traits.max_work_group_size = limit;
        fits = false;
        break;
      }
      can_fault |= std::ranges::any_of(ready.memory, [](const auto& argument) {
        return argument.second.kind == MemoryArgument::Kind::kFault;
      });
      launches.push_back(std::move(ready));
    }
    if (!fits) continue;
    std::optional<int> word;
    if (can_fault) {
      ASSIGN_OR_RETURN(word, faults.Take());
    }
    return std::make_unique<DeviceStep>(stream, faults, std::move(launches), planned, word);
  }
}

}  // namespace thimble::opencl
