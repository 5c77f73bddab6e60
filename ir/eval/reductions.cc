// The ops that work along rows: reduce, scan, sort, softmax, norm and its gradient.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "ir/eval/ops.h"
#include "ir/eval/scalar.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The transpose that moves `axes` behind the others, which makes rows of them.
Ints ToBack(int rank, const Ints& axes) {
  Ints perm = Axes(rank);
  std::erase_if(perm, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  perm.insert(perm.end(), axes.begin(), axes.end());
  return perm;
}

ScalarOp Combiner(std::string_view kind) {
  if (kind == "min") return ScalarOp::kMin;
  if (kind == "max") return ScalarOp::kMax;
  return kind == "prod" ? ScalarOp::kMul : ScalarOp::kAdd;
}

Scalar Identity(ScalarOp op, DType type) {
  double identity = op == ScalarOp::kMul ? 1 : 0;
  // Casts to integers saturate.
  if (op == ScalarOp::kMin) identity = kInfinity;
  if (op == ScalarOp::kMax && type != DType::kBool) identity = -kInfinity;
  return Cast(Scalar::OfReal(identity), DType::kF64, type);
}

bool IsNan(DType type, Scalar x) { return IsFloat(type) && std::isnan(x.real()); }

bool Less(DType type, Scalar a, Scalar b) { return Apply(ScalarOp::kLess, type, a, b).bits != 0; }

Scalar ReduceRow(std::string_view kind, const Tensor& rows, int64_t start, int64_t length) {
  const DType type = AccumulatorType(rows.dtype());
  const ScalarOp op = Combiner(kind);
  Scalar total = Identity(op, type);
  for (int64_t i = 0; i < length; ++i) total = Apply(op, type, total, Load(rows, start + i));
  return kind == "mean" ? Scalar::OfReal(total.real() / static_cast<double>(length)) : total;
}

Scalar FindExtreme(bool largest, const Tensor& rows, int64_t start, int64_t length) {
  const DType type = rows.dtype();
  int64_t position = 0;
  for (int64_t i = 0; i < length; ++i) {
    const Scalar x = Load(rows, start + i);
    if (IsNan(type, x)) return Scalar::OfInteger(i);
    const Scalar best = Load(rows, start + position);
    if (largest ? Less(type, best, x) : Less(type, x, best)) position = i;
  }
  return Scalar::OfInteger(position);
}

// The input, with `change` applied to each row of its last axis in double.
absl::StatusOr<Tensor> ChangeRows(const Call& call,
                                  absl::FunctionRef<void(absl::Span<double>)> change) {
  ASSIGN_OR_RETURN(Tensor wide, Convert(call.inputs[0], DType::kF64));
  const int64_t length = call.shape.back();
  for (int64_t start = 0; start < wide.size(); start += length) {
    change(wide.values<double>().subspan(start, length));
  }
  return Convert(wide, call.dtype);
}

}  // namespace

absl::StatusOr<Tensor> Reduce(const Call& call) {
  const Tensor& x = call.inputs[0];
  const std::string& kind = call.attributes.GetString("kind");
  ASSIGN_OR_RETURN(const Tensor rows,
                   Transpose(x, ToBack(x.rank(), call.attributes.GetInts("axes"))));
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(call.dtype, call.shape));
  const int64_t length = x.size() / result.size();
  for (int64_t i = 0; i < result.size(); ++i) {
    Store(kind.starts_with("arg") ? FindExtreme(kind == "argmax", rows, i * length, length)
                                  : ReduceRow(kind, rows, i * length, length),
          result, i);
  }
  return result;
}

absl::StatusOr<Tensor> MapReduce(const Call& call) {
  Ints shape(call.shape.size(), 1);
  for (const Tensor& operand : call.inputs) {
    for (int i = 0; i < operand.rank(); ++i) {
      if (operand.shape()[i] != 1) shape[i] = operand.shape()[i];
    }
  }
  ASSIGN_OR_RETURN(const Tensor mapped,
                   Map(call.attributes.GetProgram("program"), call.inputs, shape));
  return Reduce({{&mapped, 1}, call.attributes, call.dtype, call.shape});
}

absl::StatusOr<Tensor> Scan(const Call& call) {
  const Ints perm = ToBack(call.inputs[0].rank(), {call.attributes.GetInt("axis")});
  ASSIGN_OR_RETURN(const Tensor rows, Transpose(call.inputs[0], perm));
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(call.dtype, rows.shape()));
  const DType type = AccumulatorType(call.dtype);
  const ScalarOp op = Combiner(call.attributes.GetString("kind"));
  const int64_t length = rows.shape().back();
  for (int64_t start = 0; start < rows.size(); start += length) {
    Scalar total;
    for (int64_t i = start; i < start + length; ++i) {
      total = i == start ? Load(rows, i) : Apply(op, type, total, Load(rows, i));
      Store(total, result, i);
    }
  }
  return Transpose(result, InversePermutation(perm));
}

absl::StatusOr<Tensor> Sort(const Call& call) {
  const Ints perm = ToBack(call.inputs[0].rank(), {call.attributes.GetInt("axis")});
  ASSIGN_OR_RETURN(const Tensor rows, Transpose(call.inputs[0], perm));
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(DType::kI64, rows.shape()));
  const DType type = rows.dtype();
  const bool descending = call.attributes.GetFlag("descending");
  const int64_t length = rows.shape().back();
  for (int64_t start = 0; start < rows.size(); start += length) {
    const absl::Span<int64_t> order = result.values<int64_t>().subspan(start, length);
    std::iota(order.begin(), order.end(), int64_t{0});
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      const Scalar a = Load(rows, start + (descending ? j : i));
      const Scalar b = Load(rows, start + (descending ? i : j));
      return IsNan(type, b) ? !IsNan(type, a) : Less(type, a, b);
    });
  }
  return Transpose(result, InversePermutation(perm));
}

void SoftmaxInPlace(absl::Span<double> row) {
  double largest = -kInfinity;
  for (const double x : row) largest = std::max(largest, x);
  for (double& x : row) x = std::exp(x - largest);
  const double sum = std::accumulate(row.begin(), row.end(), 0.0);
  for (double& x : row) x /= sum;
}

absl::StatusOr<Tensor> Softmax(const Call& call) { return ChangeRows(call, SoftmaxInPlace); }

absl::StatusOr<Tensor> Norm(const Call& call) {
  const double epsilon = call.attributes.GetFloat("epsilon");
  const bool center = call.attributes.GetFlag("center");
  return ChangeRows(call, [&](absl::Span<double> row) {
    const auto count = static_cast<double>(row.size());
    const double mean = center ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
    for (double& x : row) x -= mean;
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    for (double& x : row) x /= std::sqrt(squares / count + epsilon);
  });
}

absl::StatusOr<Tensor> NormGrad(const Call& call) {
  const double epsilon = call.attributes.GetFloat("epsilon");
  const bool center = call.attributes.GetFlag("center");
  ASSIGN_OR_RETURN(const Tensor gradient, Convert(call.inputs[1], DType::kF64));
  const double* dy = gradient.values<double>().data();
  return ChangeRows(call, [&](absl::Span<double> row) {
    const auto count = static_cast<double>(row.size());
    const double mean = center ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
    const double dy_mean = center ? std::accumulate(dy, dy + row.size(), 0.0) / count : 0;
    for (double& x : row) x -= mean;
    const double variance =
        std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count + epsilon;
    const double slope = std::inner_product(row.begin(), row.end(), dy, 0.0) / count / variance;
    for (double& x : row) x = (*dy++ - dy_mean - x * slope) / std::sqrt(variance);
  });
}

}  // namespace thimble::eval
