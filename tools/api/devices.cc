#include "tools/api/devices.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "backends/calls.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/cpu_target.h"
#include "ir/status.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

constinit const OpenClBackend* opencl_backend = nullptr;

absl::StatusOr<const OpenClBackend*> LinkedOpenCl() {
  if (opencl_backend != nullptr) return opencl_backend;
  return absl::NotFoundError("this program was built without OpenCL; link Thimble's //:opencl");
}

class Offline final : public Device {
 public:
  explicit Offline(const Target& target) : target_(&target) {}

  const Target& target() const override { return *target_; }
  std::string description() const override { return absl::StrCat("offline ", target_->name()); }
  absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions&) const override {
    return absl::FailedPreconditionError(absl::StrCat(
        "Cannot run on an offline device; it only stands for the target '", target_->name(), "'"));
  }

 private:
  const Target* target_;
};

}  // namespace

void SetOpenClBackend(const OpenClBackend* backend) { opencl_backend = backend; }

absl::StatusOr<const Target*> FindTarget(std::string_view name) {
  if (name == CpuTarget().name()) return &CpuTarget();
  if (name == "opencl") {
    ASSIGN_OR_RETURN(const OpenClBackend* backend, LinkedOpenCl());
    return &backend->target();
  }
  return absl::NotFoundError(
      absl::StrCat("there is no target '", name, "'; expected 'cpu' or 'opencl'"));
}

absl::StatusOr<std::vector<Ints>> ScratchOn(const Device& device, const Plan& plan, int threads,
                                            absl::Span<const StepRule> rules) {
  if (dynamic_cast<const Offline*>(&device) != nullptr) {
    if (&device.target() != &CpuTarget()) {
      return FindScratchLimits(plan, opencl_backend->scratch_bytes, rules);
    }
    ASSIGN_OR_RETURN(const auto cpu, OpenCpuDevice());
    return ScratchOn(*cpu, plan, threads, rules);
  }
  ASSIGN_OR_RETURN(const auto queue, device.OpenQueue({.threads = threads}));
  return FindScratchLimits(
      plan, [&](const KernelCall& call) { return queue->ScratchBytes(call); }, rules);
}

absl::StatusOr<std::shared_ptr<const Device>> OfflineDevice(std::string_view target) {
  ASSIGN_OR_RETURN(const Target* found, FindTarget(target));
  return std::make_shared<const Offline>(*found);
}

std::vector<DeviceInfo> ListDevices() {
  std::vector<DeviceInfo> devices;
  if (opencl_backend != nullptr) devices = opencl_backend->list();
  if (const auto cpu = OpenCpuDevice(); cpu.ok()) {
    devices.insert(devices.begin(), {"cpu", (*cpu)->description()});
  }
  return devices;
}

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(std::string_view name) {
  if (name == "cpu") return OpenCpuDevice();
  const size_t colon = name.find(':');
  const std::string_view family = name.substr(0, colon);
  const std::string_view number = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  int index = 0;
  if ((family != "opencl" && family != "GPU") ||
      !std::ranges::all_of(number, absl::ascii_isdigit) || !absl::SimpleAtoi(number, &index)) {
    return absl::NotFoundError(
        absl::StrCat("there is no device '", name, "'; expected 'cpu', 'opencl' or 'opencl:N'"));
  }
  ASSIGN_OR_RETURN(const OpenClBackend* backend, LinkedOpenCl());
  return NoThrow([&] { return backend->open(index, absl::StrCat(family, ":", index)); });
}

absl::StatusOr<std::shared_ptr<const Device>> DeviceOrCpu(std::shared_ptr<const Device> device) {
  if (device != nullptr) return device;
  return OpenCpuDevice();
}

}  // namespace thimble
