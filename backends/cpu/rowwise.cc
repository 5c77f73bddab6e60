// Softmax and normalisation over the last axis.
#include "backends/cpu/epilogue.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {
namespace {

class Rowwise final : public Kernel {
 public:
  Rowwise(const CpuContext& context, const KernelCall& call, bool is_norm)
      : context_(context),
        rows_(absl::MakeConstSpan(call.inputs[0].shape).first(call.inputs[0].rank() - 1),
              call.inputs[0].strides),
        width_(call.inputs[0].shape.back()),
        is_norm_(is_norm),
        center_(call.attributes.GetFlag("center")),
        epsilon_(is_norm ? call.attributes.GetFloat("epsilon") : 0),
        epilogue_(*context.kernels, call, /*in_registers=*/false) {}

  absl::Status Run(Operands operands, std::byte*) override {
    // Each element is passed over several times.
    ForRanges(*context_.pool, rows_.count(), 2 * width_, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const float* x = As<float>(operands[0]) + rows_.Offset(row);
        float* out = As<float>(operands.back()) + row * width_;
        if (is_norm_) {
          context_.kernels->norm(x, center_, epsilon_, out, width_);
        } else {
          context_.kernels->softmax(x, {}, out, width_);
        }
      }
      epilogue_.ApplyRest(operands, begin, 0, end - begin, width_);
    });
    return absl::OkStatus();
  }

 private:
  CpuContext context_;
  OffsetMap rows_;
  int64_t width_;
  bool is_norm_, center_;
  double epsilon_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSoftmax(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Rowwise>(context, call, /*is_norm=*/false);
}

std::unique_ptr<Kernel> MakeNorm(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Rowwise>(context, call, /*is_norm=*/true);
}

}  // namespace thimble
