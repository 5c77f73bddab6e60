#include "backends/opencl/kernels/products/gemm.h"
#include "backends/opencl/kernels/products/steps.h"
#include "ir/status.h"

namespace thimble::opencl::products {
namespace {

// The last two axes. A lone column counts as dense, which saves building another program.
Matrix MatrixOf(const Operand& operand) {
  const Ints strides = BroadcastStrides(operand);
  return {strides[operand.rank() - 2], operand.shape.back() > 1 ? strides.back() : 1};
}

}  // namespace

absl::Status AddMatMul(Planner planner, const KernelCall& call) {
  const Operand& a = call.inputs[0];
  Operand b = call.inputs[1];
  const Ints& shape = call.outputs[0].shape;
  const size_t batch_rank = shape.size() - 2;
  Gemm gemm = {.rows = shape[batch_rank],
               .columns = shape.back(),
               .depth = a.shape.back(),
               .a = OperandAt(0),
               .b = OperandAt(1),
               .a_layout = MatrixOf(a),
               .b_layout = MatrixOf(b),
               .result = Result::Of(call)};
  if (call.kernel.ends_with(kPackedSuffix)) {
    gemm.b_layout = Matrix::Packed(gemm.depth);
    b.shape.back() = RoundUp(gemm.columns, kPanel);
    b.strides = DenseStrides(b.shape);
    RETURN_IF_ERROR(CheckExtent(ElementCount(b.shape)));
  }

  const Ints a_strides = BroadcastStrides(a);
  const Ints b_strides = b.rank() == 2 ? Ints(batch_rank) : BroadcastStrides(b);
  const Ints row_strides = DenseStrides(Ints(shape.begin(), shape.end() - 1));
  std::vector<Axis> axes;
  axes.reserve(batch_rank + 1);
  for (size_t i = 0; i < batch_rank; ++i) {
    axes.push_back({shape[i], {a_strides[i], b_strides[i], row_strides[i]}});
  }
  // Batches that share b, and follow each other in a, are more rows of one product.
  axes.push_back({gemm.rows, {gemm.a_layout.row_stride, 0, 1}});
  gemm.batches = Merge(axes);
  if (!gemm.batches.empty() && gemm.batches.back().step[1] == 0) {
    gemm.rows = gemm.batches.back().size;
    gemm.a_layout.row_stride = gemm.batches.back().step[0];
    gemm.result_rows = IndexMap({{gemm.rows, {1}}});
    gemm.batches.pop_back();
  }
  AddGemm(planner, std::move(gemm));
  return absl::OkStatus();
}

}  // namespace thimble::opencl::products
