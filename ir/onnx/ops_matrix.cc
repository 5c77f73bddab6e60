// Matrix products and determinants.
#include <array>
#include <cmath>

#include "ir/onnx/einsum.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

OnnxResult MatMul(OnnxCall& c) { return c.b.MatMul(c.In(0), c.In(1)); }

OnnxResult Gemm(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(ValueId left, c.Ranked(0, 2, 2));
  ASSIGN_OR_RETURN(ValueId right, c.Ranked(1, 2, 2));
  if (c.Flag("transA")) left = b.Transpose(left, {1, 0});
  if (c.Flag("transB")) right = b.Transpose(right, {1, 0});
  const double alpha = c.Float("alpha", 1);
  const double beta = c.Has(2) ? c.Float("beta", 1) : 0;
  if (!IsFloat(b.dtype(left)) && (alpha != std::floor(alpha) || beta != std::floor(beta))) {
    return Unsupported("integers with a fractional 'alpha' or 'beta' are not supported");
  }
  const auto times = [&](ValueId x, double factor) {
    return factor == 1 ? x : b.Mul(x, NumberLike(b, x, factor));
  };
  const ValueId product = times(b.MatMul(left, right), alpha);
  if (beta == 0) return product;
  return b.Conform(b.Add(product, times(c.In(2), beta)), b.shape(product));
}

OnnxResult Einsum(OnnxCall& c) {
  std::vector<ValueId> operands(c.inputs().size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = c.In(i);
  return BuildEinsum(c.b, c.String("equation"), operands);
}

// Gaussian elimination takes a few nodes for each row.
constexpr int64_t kMaxDetRows = 1024;

OnnxResult Det(OnnxCall& c) {
  using enum ScalarOp;
  Builder& b = c.b;
  ASSIGN_OR_RETURN(ValueId x, c.Ranked(0, 2));
  const Shape batch = SubShape(b.shape(x), 0, b.rank(x) - 2);
  ASSIGN_OR_RETURN(const Ints sides, FixedSizes(SubShape(b.shape(x), batch.size())));
  if (sides[0] != sides[1] || !IsFloat(b.dtype(x))) {
    return Invalid("expected square matrices of floats, but got ", b.type(x));
  }
  if (sides[0] > kMaxDetRows)
    return Unsupported("more than ", kMaxDetRows, " rows are not supported");
  const Dim count = ElementCount(batch);
  const ValueId which = IotaAt(b, count, 0, 2);
  const ValueId zero = b.ScalarLike(x, 0);
  ValueId product = b.Broadcast(b.ScalarLike(x, 1), {count, 1, 1});
  x = b.Reshape(x, {count, sides[0], sides[0]});
  for (int64_t n = sides[0]; n > 0; --n) {
    // The row whose first element is largest swaps with the first, and then leaves.
    const ValueId chosen = b.Reduce("argmax", b.Map(kAbs, {b.SliceAxis(x, 2, 0, 1)}), {1});
    const ValueId row = b.Reshape(chosen, {count, 1});
    const ValueId top = b.Gather(x, {which, row}, 0);
    const ValueId pivot = b.SliceAxis(top, 2, 0, 1);
    product = b.Mul(product, b.Select(b.Cast(chosen, DType::kBool), b.Map(kNeg, {pivot}), pivot));
    if (n == 1) break;
    const ValueId later = Plus(b, b.Iota(n - 1), 1);
    const ValueId rest =
        b.Gather(x, {which, b.Select(b.Map(kEqual, {later, row}), b.DimScalar(0), later)}, 0);
    const ValueId divisor = b.Select(b.Map(kEqual, {pivot, zero}), b.ScalarLike(x, 1), pivot);
    const ValueId factors = b.Div(b.SliceAxis(rest, 2, 0, 1), divisor);
    x = b.Sub(b.SliceAxis(rest, 2, 1, n - 1), b.Mul(factors, b.SliceAxis(top, 2, 1, n - 1)));
  }
  return b.Reshape(product, batch);
}

constexpr auto kMatrixOps = std::to_array<OnnxLowering>({
    {"Det", Det, 1, 1, "", OnnxLowering::kWide},
    {"Einsum", Einsum, 1, OnnxLowering::kAny, "equation", OnnxLowering::kWide},
    {"Gemm", Gemm, 2, 3, "alpha beta broadcast transA transB", OnnxLowering::kWide},
    {"MatMul", MatMul, 2, 2},
});

}  // namespace

absl::Span<const OnnxLowering> MatrixLowerings() { return kMatrixOps; }

}  // namespace thimble
