// A batched matrix product that packs its second factor a block at a time.
#include "backends/cpu/lean_gemm.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {
namespace {

class LeanMatMul final : public LeanGemm {
 public:
  LeanMatMul(const CpuContext& context, const KernelCall& call)
      : LeanGemm(context, call, ProblemOf(call)) {
    const absl::Span<const int64_t> out = call.outputs[0].shape;
    const int rank = call.outputs[0].rank();
    const Ints& a = call.inputs[0].strides;
    Ints b = call.inputs[1].strides;
    b.insert(b.begin(), rank - b.size(), 0);
    a_rows_ = OffsetMap(out.first(rank - 1), a);
    a_depth_stride_ = a[rank - 1];
    b_matrices_ = OffsetMap(out.first(rank - 2), b);
    b_depth_stride_ = b[rank - 2];
    b_column_stride_ = b[rank - 1];
  }

 private:
  // With one B for the whole batch, all of A's leading axes are rows of a single product.
  static Problem ProblemOf(const KernelCall& call) {
    const absl::Span<const int64_t> b = call.inputs[1].shape;
    const absl::Span<const int64_t> out = call.outputs[0].shape;
    const int64_t batches =
        ElementCount(b.first(b.size() - 2)) == 1 ? 1 : ElementCount(out.first(out.size() - 2));
    return {.batches = batches,
            .rows = ElementCount(out) / out.back() / batches,
            .depth = call.inputs[0].shape.back(),
            .columns = out.back()};
  }

  void CopyA(Operands operands, int64_t batch, Stretch rows, Stretch depth,
             float* to) const override {
    const float* a = As<float>(operands[0]) + depth.first * a_depth_stride_;
    for (int64_t row = rows.first; row < rows.end(); ++row, to += depth.count) {
      kernels().copy(sizeof(float), 1, depth.count,
                     {a + a_rows_.Offset(batch * problem().rows + row), 0, a_depth_stride_}, {to});
    }
  }

  void PackB(Operands operands, int64_t batch, Stretch depth, Stretch columns,
             float* to) const override {
    const float* b = As<float>(operands[1]) + b_matrices_.Offset(batch) +
                     depth.first * b_depth_stride_ + columns.first * b_column_stride_;
    PackPanels(kernels(), depth.count, columns.count, {b, b_depth_stride_, b_column_stride_}, to);
  }

  OffsetMap a_rows_, b_matrices_;
  int64_t a_depth_stride_, b_depth_stride_, b_column_stride_;
};

}  // namespace

std::unique_ptr<Kernel> MakeLeanMatMul(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<LeanMatMul>(context, call);
}

}  // namespace thimble
