// Batched matrix products.
#include <cstring>

#include "backends/cpu/blocked_gemm.h"
#include "backends/cpu/lean_gemm.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/steps.h"

namespace thimble {
namespace {

GemmProblem DescribeProduct(const KernelCall& call) {
  const Operand& a = call.inputs[0];
  const Operand& b = call.inputs[1];
  const absl::Span<const int64_t> out = call.outputs[0].shape;
  const absl::Span<const int64_t> a_strides = a.strides;
  // With one B for the whole batch, all of A's leading axes are rows of a single product.
  Ints b_batch(b.shape.begin(), b.shape.end() - 2);
  if (ElementCount(b_batch) == 1) b_batch.clear();
  Ints b_strides = DenseStrides(b_batch);
  for (size_t i = 0; i < b_batch.size(); ++i) {
    if (b_batch[i] == 1) b_strides[i] = 0;
  }
  const size_t n = b_batch.size();
  GemmProblem problem = {
      .rows = OffsetMap(out.subspan(n, out.size() - 1 - n), a_strides.subspan(n)),
      .run_length = a.shape.back(),
      .columns = out.back(),
      .a_batches = OffsetMap(out.first(n), a_strides),
      .b_batches = OffsetMap(out.first(n), b_strides)};
  if (a.shape.back() > 1 && a_strides.back() != 1) {
    problem.run_offsets = OffsetMap({a.shape.back()}, {a_strides.back()}).All();
    problem.run_length = 1;
  }
  return problem;
}

class MatMul final : public Kernel {
 public:
  MatMul(const CpuContext& context, const KernelCall& call, bool is_packed)
      : weights_(context, {std::string(kMatrixPacking)}, call.inputs[1], is_packed),
        gemm_(context, call, DescribeProduct(call)) {}

  int64_t scratch_bytes() const override { return weights_.scratch_bytes(); }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    gemm_.Run(As<float>(operands[0]), weights_.Get(operands[1], scratch), operands);
    return absl::OkStatus();
  }

 private:
  WeightSource weights_;
  BlockedGemm gemm_;
};

// For f64 and the integers: each row of the result is a sum of scaled rows of B.
class TypedMatMul final : public Kernel {
 public:
  TypedMatMul(const CpuContext& context, const KernelCall& call)
      : pool_(context.pool),
        problem_(DescribeProduct(call)),
        bytes_(ByteSize(call.outputs[0].dtype)),
        add_scaled_(context.kernels->find_add_scaled(call.outputs[0].dtype)) {}

  absl::Status Run(Operands operands, std::byte*) override {
    const int64_t rows = problem_.rows.count();
    const int64_t depth = problem_.run_length;
    const int64_t row_bytes = problem_.columns * bytes_;
    ForRanges(*pool_, problem_.a_batches.count() * rows, depth * problem_.columns,
              [&](int64_t begin, int64_t end, int) {
                for (int64_t row = begin; row < end; ++row) {
                  const std::byte* a = operands[0] + (problem_.a_batches.Offset(row / rows) +
                                                      problem_.rows.Offset(row % rows)) *
                                                         bytes_;
                  const std::byte* b =
                      operands[1] + problem_.b_batches.Offset(row / rows) * depth * row_bytes;
                  std::byte* out = operands[2] + row * row_bytes;
                  std::memset(out, 0, row_bytes);
                  for (int64_t k = 0; k < depth; ++k)
                    add_scaled_(a + k * bytes_, b + k * row_bytes, out, problem_.columns);
                }
              });
    return absl::OkStatus();
  }

 private:
  ThreadPool* pool_;
  GemmProblem problem_;
  int64_t bytes_;
  AddScaledFn add_scaled_;
};

}  // namespace

std::unique_ptr<Kernel> MakeMatMul(const CpuContext& context, const KernelCall& call) {
  auto kernel = IfWithinLimit(call, std::make_unique<MatMul>(context, call, /*is_packed=*/false));
  return kernel != nullptr ? std::move(kernel) : MakeLeanMatMul(context, call);
}

std::unique_ptr<Kernel> MakePackedMatMul(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<MatMul>(context, call, /*is_packed=*/true);
}

std::unique_ptr<Kernel> MakeTypedMatMul(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<TypedMatMul>(context, call);
}

}  // namespace thimble
