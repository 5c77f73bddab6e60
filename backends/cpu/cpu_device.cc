#include "backends/cpu/cpu_device.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_join.h"
#include "backends/cpu/cpu_target.h"
#include "backends/cpu/steps.h"
#include "ir/plan.h"
#include "ir/status.h"

namespace thimble {
namespace {

struct NamedKernel {
  std::string_view name;
  KernelFactory* make;
};

// Plans name kernels by these strings, so each keeps its meaning.
constexpr auto kKernels = std::to_array<NamedKernel>({
    {kCopyKernel, MakeCopy},
    {"map", MakeMap},
    {"fold", MakeFold},
    {"dims", MakeDims},
    {"iota", MakeIota},
    {"gather", MakeGather},
    {"scatter", MakeScatter},
    {"reduce", MakeReduce},
    {"arg_reduce", MakeArgReduce},
    {"scan", MakeScan},
    {"sort", MakeSort},
    {"matmul", MakeMatMul},
    {"matmul_packed", MakePackedMatMul},
    {"matmul_narrow", MakePackedMatMul},
    {"matmul_integer", MakePackedMatMul},
    {"matmul_typed", MakeTypedMatMul},
    {"conv", MakeConv},
    {"conv_packed", MakePackedConv},
    {"conv_narrow", MakePackedConv},
    {"depthwise", MakeDepthwise},
    {"depthwise_packed", MakePackedDepthwise},
    {"pool", MakePool},
    {"softmax", MakeSoftmax},
    {"norm", MakeNorm},
    {"attention", MakeAttention},
    {"map_reduce", MakeMapReduce},
    {"conv_input_grad", MakeConvInputGrad},
    {"depthwise_input_grad", MakeDepthwiseInputGrad},
    {"conv_filter_grad", MakeConvFilterGrad},
    {"depthwise_filter_grad", MakeDepthwiseFilterGrad},
    {"pool_grad", MakePoolGrad},
    {"norm_grad", MakeNormGrad},
    {"attention_grad", MakeAttentionGrad},
});

class CpuQueue final : public HostQueue {
 public:
  CpuQueue(const KernelTable& kernels, std::unique_ptr<ThreadPool> pool)
      : kernels_(&kernels), pool_(std::move(pool)) {}

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const KernelCall& call) override {
    const auto* found = std::ranges::find(kKernels, call.kernel, &NamedKernel::name);
    if (found == kKernels.end()) return Unsupported("the CPU has no kernel '", call.kernel, "'");
    return found->make({kernels_, pool_.get()}, call);
  }

  void RunOnHost(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    pool_->Run(count, [&](int64_t index, int) { task(index); });
  }

 private:
  const KernelTable* kernels_;
  std::unique_ptr<ThreadPool> pool_;
};

class CpuDevice final : public HostDevice {
 public:
  explicit CpuDevice(const KernelTable& kernels) : kernels_(&kernels) {}

  const Target& target() const override { return CpuTarget(); }

  std::string description() const override {
    const int cores = AvailableCores();
    return absl::StrCat(kernels_->name, ", ", cores, cores == 1 ? " core" : " cores");
  }

  absl::StatusOr<std::unique_ptr<HostQueue>> CreateQueue(int threads) const override {
    if (threads < 1 || threads > kMaxThreads)
      return Invalid("expected 1 to ", kMaxThreads, " threads, not ", threads);
    ASSIGN_OR_RETURN(std::unique_ptr<ThreadPool> pool, ThreadPool::Create(threads));
    return std::make_unique<CpuQueue>(*kernels_, std::move(pool));
  }

 private:
  const KernelTable* kernels_;
};

}  // namespace

std::vector<std::string> CpuInstructionSets() {
  std::vector<std::string> names;
  for (const KernelTable& kernels : SupportedKernels()) names.emplace_back(kernels.name);
  return names;
}

absl::StatusOr<std::unique_ptr<HostDevice>> OpenCpuDevice(std::string_view instruction_set) {
  for (const KernelTable& kernels : SupportedKernels()) {
    if (instruction_set.empty() || instruction_set == kernels.name)
      return std::make_unique<CpuDevice>(kernels);
  }
  return Invalid("this CPU cannot run '", instruction_set, "'; it has ",
                 absl::StrJoin(CpuInstructionSets(), ", "));
}

}  // namespace thimble
