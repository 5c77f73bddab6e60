#include "backends/opencl/kernels/launch.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "backends/opencl/kernels/planner.h"
#include "backends/opencl/kernels/products/products.h"
#include "backends/opencl/kernels/scalar_source.h"
#include "ir/plan.h"
#include "ir/status.h"

namespace thimble::opencl {
namespace {

// Kernels count in 32 bits, which GPUs do several times faster than 64.
constexpr int64_t kLimit = (int64_t{1} << 31) - 1;
// The least CL_DEVICE_MAX_PARAMETER_SIZE that OpenCL allows.
constexpr size_t kMaxArgumentBytes = 1024;

struct NamedPlanner {
  std::string_view name;
  KernelPlanner* plan;
  bool only_moves_bits = false;
};

// Plans name kernels by these strings, which mean what they do on the CPU.
constexpr auto kPlanners = std::to_array<NamedPlanner>({
    {kCopyKernel, PlanCopy, true},
    {"map", PlanMap},
    {"fold", PlanFold},
    {"dims", PlanDims},
    {"iota", PlanIota},
    {"gather", PlanGather, true},
    {"scatter", PlanScatter},
    {"reduce", PlanReduce},
    {"arg_reduce", PlanArgReduce},
    {"map_reduce", PlanMapReduce},
    {"scan", PlanScan},
    {"sort", PlanSort, true},
    {"matmul_typed", PlanTypedMatMul},
    {"pool", PlanPool},
    {"pool_grad", PlanPoolGrad},
    {"softmax", PlanSoftmax},
    {"norm", PlanNorm},
    {"norm_grad", PlanNormGrad},
});

bool NeedsDoubles(const Planner& planner) {
  const Attributes& attributes = planner.attributes();
  if (attributes.Has("combine") && attributes.GetString("combine") == "replace") return false;
  const auto is_double = [](const Array& array) { return array.dtype == DType::kF64; };
  return std::ranges::any_of(planner.inputs(), is_double) ||
         (attributes.Has("program") && UsesDoubles(attributes.GetProgram("program"), {}));
}

bool IsCountable(const Operand& operand) {
  if (ElementCount(operand.shape) > kLimit) return false;
  int64_t span = 0;
  for (int i = 0; i < operand.rank(); ++i) {
    if (operand.shape[i] > kLimit) return false;
    // A view lies inside its buffer, so this cannot overflow.
    span += (operand.shape[i] - 1) * std::abs(operand.strides[i]);
  }
  return span <= kLimit;
}

bool AreWindowsCountable(const Planner& planner) {
  const Attributes& attributes = planner.attributes();
  if (!attributes.Has("dilations")) return true;
  for (const char* key : {"strides", "dilations"}) {
    for (const int64_t n : attributes.GetInts(key)) {
      if (n > kLimit) return false;
    }
  }
  if (!attributes.Has("window")) return true;
  Ints padded;
  for (size_t i = 0; i < attributes.GetInts("window").size(); ++i) {
    padded.push_back(attributes.GetDims("low")[i].value() + planner.inputs()[0].shape[1 + i] +
                     attributes.GetDims("high")[i].value());
  }
  return std::ranges::max(padded) <= kLimit && ElementCount(attributes.GetInts("window")) <= kLimit;
}

bool IsCountable(const Planner& planner) {
  const auto is_countable = [](const Array& array) { return IsCountable(array); };
  return IsCountable(planner.result()) && std::ranges::all_of(planner.inputs(), is_countable) &&
         AreWindowsCountable(planner) &&
         (!planner.attributes().Has("program") ||
          ElementCount(BroadcastShape(planner.inputs())) <= kLimit);
}

// With the padding that a driver may put after each.
size_t ArgumentBytes(const Launch& launch) {
  size_t total = 0;
  for (const Argument& argument : launch.arguments) {
    const auto* bytes = std::get_if<std::vector<std::byte>>(&argument);
    total += bytes != nullptr ? (bytes->size() + 7) / 8 * 8
                              : (std::holds_alternative<MemoryArgument>(argument) ? 16 : 8);
  }
  return total;
}

absl::StatusOr<Launches> PlanOneMethod(const KernelCall& call, const DeviceTraits& device) {
  if (IsProductKernel(call.kernel)) return PlanProductLaunches(call, device);
  const auto* found = std::ranges::find(kPlanners, call.kernel, &NamedPlanner::name);
  if (found == kPlanners.end()) return Invalid("OpenCL has no kernel '", call.kernel, "'");
  Planner planner(call, device);
  if (!device.has_doubles && !found->only_moves_bits && NeedsDoubles(planner)) {
    return Unsupported("the device has no doubles");
  }
  if (!IsCountable(planner)) {
    constexpr std::string_view kTooLarge = "a tensor or window spans 2^31 elements or more";
    // The host would take this call with no scratch, which is not enough for every smaller one.
    if (!planner.is_last_resort()) return Unsupported(kTooLarge);
    return absl::OutOfRangeError(absl::StrCat(kTooLarge, ", which a budget on OpenCL rules out"));
  }
  found->plan(planner);
  for (const Launch& launch : planner.launches.launches) {
    if (ArgumentBytes(launch) > kMaxArgumentBytes) {
      return Unsupported("the operands have more strides than a kernel's arguments can hold");
    }
  }
  return std::move(planner.launches);
}

}  // namespace

absl::StatusOr<Launches> PlanLaunches(const KernelCall& call, const DeviceTraits& device) {
  ASSIGN_OR_RETURN(Launches launches, PlanOneMethod(call, device));
  if (call.scratch_limit == kLastResort || launches.scratch_bytes <= call.scratch_limit) {
    return launches;
  }
  KernelCall lean = call;
  lean.scratch_limit = kLastResort;
  return PlanOneMethod(lean, device);
}

}  // namespace thimble::opencl
