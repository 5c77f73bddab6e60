// Softmax and normalisation over the last axis, and the gradient of the latter.
#include "backends/cpu/epilogue.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {
namespace {

OffsetMap RowsOf(const Operand& x) {
  return {absl::MakeConstSpan(x.shape).first(x.rank() - 1), x.strides};
}

class Rowwise final : public Kernel {
 public:
  enum class Kind : uint8_t { kSoftmax, kNorm, kNormGrad };

  Rowwise(const CpuContext& context, const KernelCall& call, Kind kind)
      : context_(context),
        rows_(RowsOf(call.inputs[0])),
        gradient_rows_(kind == Kind::kNormGrad ? RowsOf(call.inputs[1]) : OffsetMap()),
        width_(call.inputs[0].shape.back()),
        kind_(kind),
        center_(call.attributes.GetFlag("center")),
        epsilon_(kind == Kind::kSoftmax ? 0 : call.attributes.GetFloat("epsilon")),
        epilogue_(*context.kernels, call, /*in_registers=*/false) {}

  absl::Status Run(Operands operands, std::byte*) override {
    // Each element is passed over several times.
    ForRanges(*context_.pool, rows_.count(), 2 * width_, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const float* x = As<float>(operands[0]) + rows_.Offset(row);
        float* out = As<float>(operands.back()) + row * width_;
        if (kind_ == Kind::kNormGrad) {
          const float* dy = As<float>(operands[1]) + gradient_rows_.Offset(row);
          context_.kernels->norm_grad(x, dy, center_, epsilon_, out, width_);
        } else if (kind_ == Kind::kNorm) {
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
  OffsetMap rows_, gradient_rows_;
  int64_t width_;
  Kind kind_;
  bool center_;
  double epsilon_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSoftmax(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Rowwise>(context, call, Rowwise::Kind::kSoftmax);
}

std::unique_ptr<Kernel> MakeNorm(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Rowwise>(context, call, Rowwise::Kind::kNorm);
}

std::unique_ptr<Kernel> MakeNormGrad(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Rowwise>(context, call, Rowwise::Kind::kNormGrad);
}

}  // namespace thimble
