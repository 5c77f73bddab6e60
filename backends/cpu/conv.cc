// Dense and grouped convolution, as a matrix product that reads each window where it lies.
#include "backends/cpu/blocked_gemm.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/lean_gemm.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/padded_input.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/winograd.h"

namespace thimble {
namespace {

GemmProblem Describe(const Geometry& geometry, const PaddedInput& input, int64_t filters,
                     int64_t groups) {
  const int64_t group_channels = geometry.channels / groups;
  GemmProblem problem = {.rows = input.Windows(),
                         .run_offsets = input.Taps().All(),
                         .run_length = group_channels,
                         .columns = filters / groups,
                         .a_batches = OffsetMap({groups}, {group_channels}),
                         .b_batches = OffsetMap({groups}, {1}),
                         .side_by_side = true};
  // Taps that follow each other in memory make one run.
  Ints& offsets = problem.run_offsets;
  for (size_t i = geometry.axes.size(); i-- > 0;) {
    const int64_t window = geometry.axes[i].window;
    if (window > 1 && offsets[1] != problem.run_length) break;
    problem.run_length *= window;
    const int64_t count = std::ssize(offsets) / window;
    for (int64_t run = 0; run < count; ++run) offsets[run] = offsets[run * window];
    offsets.resize(count);
  }
  return problem;
}

class Conv final : public Kernel {
 public:
  Conv(const CpuContext& context, const KernelCall& call, const Geometry& geometry, int64_t groups,
       bool is_packed)
      : context_(context),
        input_(geometry, call.inputs[0]),
        weights_(context, {std::string(kFilterPacking), {groups}}, call.inputs[1], is_packed),
        gemm_(context, call, Describe(geometry, input_, call.inputs[1].shape[0], groups)) {}

  int64_t scratch_bytes() const override {
    return weights_.scratch_bytes() + input_.scratch_bytes();
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* filters = weights_.Get(operands[1], scratch);
    const float* x =
        input_.Get(context_, As<float>(operands[0]), As<float>(scratch + weights_.scratch_bytes()));
    gemm_.Run(x, filters, operands);
    return absl::OkStatus();
  }

 private:
  CpuContext context_;
  PaddedInput input_;
  WeightSource weights_;
  BlockedGemm gemm_;
};

std::unique_ptr<Kernel> MakeConvolution(const CpuContext& context, const KernelCall& call,
                                        bool is_packed) {
  const Geometry geometry(call.attributes, call.inputs[0], call.outputs[0],
                          WindowOf(call.inputs[1]));
  std::unique_ptr<Kernel> kernel;
  if (WinogradPays(call, geometry, call.inputs[0], call.outputs[0], is_packed)) {
    const FilterForm form = is_packed ? FilterForm::kPacked : FilterForm::kPlain;
    kernel = IfWithinLimit(call, MakeWinogradConv(context, call, geometry, form));
  }
  if (kernel == nullptr) {
    const int64_t groups = call.attributes.GetInt("groups");
    kernel =
        IfWithinLimit(call, std::make_unique<Conv>(context, call, geometry, groups, is_packed));
  }
  return kernel != nullptr ? std::move(kernel) : MakeLeanConv(context, call, geometry, is_packed);
}

}  // namespace

std::unique_ptr<Kernel> MakeConv(const CpuContext& context, const KernelCall& call) {
  return MakeConvolution(context, call, /*is_packed=*/false);
}

std::unique_ptr<Kernel> MakePackedConv(const CpuContext& context, const KernelCall& call) {
  return MakeConvolution(context, call, /*is_packed=*/true);
}

}  // namespace thimble
