// Fourier transforms, as a mixed-radix FFT of small matrix products in f64.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// A stage costs twice its radix in multiplications for each number, and two passes over memory.
constexpr int64_t kUsualRadix = 16;
// The matrix of this radix takes 128 MiB.
constexpr int64_t kLargestRadix = 2048;
constexpr int64_t kMaxMelWeights = 1 << 24;

absl::StatusOr<int64_t> RadixOf(int64_t length) {
  for (int64_t radix = kUsualRadix; radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  for (int64_t radix = kUsualRadix + 1; radix <= kLargestRadix; ++radix) {
    if (length % radix == 0) return radix;
  }
  return Unsupported("a length with a prime factor past ", kLargestRadix, " is not supported");
}

struct Phases {
  ValueId cos;
  ValueId sin;
};

// Of the angle `turns` * i * j / n, in whole turns, for each row i and column j.
Phases PhasesOf(Builder& b, int64_t rows, int64_t columns, int64_t n, double turns) {
  const ValueId product = b.Mul(IotaAt(b, rows, 0, 2), b.Iota(columns));
  const ValueId steps = b.Cast(b.Map(ScalarOp::kRem, {product, b.DimScalar(n)}), DType::kF64);
  const ValueId angle = Times(b, steps, turns * 2 * std::numbers::pi / static_cast<double>(n));
  return {b.Map(ScalarOp::kCos, {angle}), b.Map(ScalarOp::kSin, {angle})};
}

// `x` is [2, n, others], real parts first. Each stage moves its digit of the frequency to the front
// of the others, so the digits end up in order.
OnnxResult Fourier(Builder& b, ValueId x, int64_t n, Dim others, double turns) {
  for (int64_t left = n; left > 1;) {
    ASSIGN_OR_RETURN(const int64_t radix, RadixOf(left));
    const int64_t rest = left / radix;
    const Phases small = PhasesOf(b, radix, radix, radix, turns);
    const ValueId upper = b.Concat({small.cos, b.Map(ScalarOp::kNeg, {small.sin})}, 1);
    const ValueId matrix = b.Concat({upper, b.Concat({small.sin, small.cos}, 1)}, 0);
    x = b.MatMul(matrix, b.Reshape(x, {2 * radix, rest * others}));
    if (rest == 1) break;
    x = b.Transpose(b.Reshape(x, {2, radix, rest, others}), {0, 2, 1, 3});
    const Phases twiddle = PhasesOf(b, rest, radix, left, turns);
    const auto [real, imaginary] =
        Rotate(b, b.SliceAxis(x, 0, 0, 1), b.SliceAxis(x, 0, 1, 1), AlignAt(b, twiddle.cos, 1, 4),
               AlignAt(b, twiddle.sin, 1, 4));
    x = b.Concat({real, imaginary}, 0);
    others = radix * others;
    left = rest;
  }
  return x;
}

struct Transform {
  int64_t axis;
  int64_t length;
  bool inverse;
  bool onesided;
};

// The last axis of `signal` holds a real part, and perhaps an imaginary one.
OnnxResult ApplyTransform(Builder& b, ValueId signal, const Transform& t) {
  RETURN_IF_ERROR(b.status());
  const int rank = b.rank(signal);
  ASSIGN_OR_RETURN(const Ints parts, FixedSizes({b.shape(signal).back()}));
  if (!IsFloat(b.dtype(signal)) || parts[0] < 1 || parts[0] > 2) {
    return Invalid("expected floats whose last size is 1 or 2, but got ", b.type(signal));
  }
  if (t.length < 1 || t.length > kMaxSymbolValue) return Invalid("the length is out of range");
  Ints perm = {rank - 1, t.axis};
  for (const int64_t axis : AxisRange(0, rank - 1)) {
    if (axis != t.axis) perm.push_back(axis);
  }
  const Shape others = SubShape(Permute(b.shape(signal), perm), 2);
  const int64_t half = t.length / 2 + 1;
  const bool from_half = t.inverse && t.onesided;
  const Dim given = Min(b.shape(signal)[t.axis], from_half ? half : t.length);
  ValueId x = b.SliceAxis(b.Transpose(signal, perm), 1, 0, given);
  x = b.Cast(b.Reshape(x, {parts[0], given, ElementCount(others)}), DType::kF64);
  if (from_half) {
    // A frequency also stands for its mirror image, unless it is its own.
    const ValueId twice = b.Mul(IotaAt(b, given, 1, 3), b.DimScalar(2));
    const ValueId gap = b.Map(ScalarOp::kRem, {twice, b.DimScalar(t.length)});
    x = b.Select(b.Cast(gap, DType::kBool), b.Add(x, x), x);
  }
  x = b.Pad(x, b.ScalarLike(x, 0), Shape(3), {2 - parts[0], t.length - given, 0});
  ASSIGN_OR_RETURN(x, Fourier(b, x, t.length, ElementCount(others), t.inverse ? 1 : -1));
  x = b.Reshape(x, JoinShapes({{2, t.length}, others}));
  if (t.onesided) x = t.inverse ? b.SliceAxis(x, 0, 0, 1) : b.SliceAxis(x, 1, 0, half);
  if (t.inverse) x = b.Div(x, SizeAs(b, t.length, DType::kF64));
  return b.Transpose(b.Cast(x, b.dtype(signal)), InversePermutation(perm));
}

OnnxResult Dft(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  const int rank = c.b.rank(x);
  Transform t = {.inverse = c.Flag("inverse"), .onesided = c.Flag("onesided")};
  ASSIGN_OR_RETURN(t.axis, c.Has(2) ? c.IntIn(2) : c.Int("axis", c.opset < 20 ? 1 : -2));
  ASSIGN_OR_RETURN(t.axis, ResolveAxis(t.axis, rank));
  if (t.axis == rank - 1) return Invalid("the last axis holds the parts of a number");
  if (c.Has(1)) {
    ASSIGN_OR_RETURN(t.length, c.IntIn(1));
  } else {
    ASSIGN_OR_RETURN(const Ints size, FixedSizes({c.b.shape(x)[t.axis]}));
    t.length = t.inverse && t.onesided ? 2 * (size[0] - 1) : size[0];
  }
  return ApplyTransform(c.b, x, t);
}

OnnxResult Stft(OnnxCall& c) {
  Builder& b = c.b;
  // PyTorch's exporter leaves out the last axis of a real signal.
  ASSIGN_OR_RETURN(const ValueId signal, c.Ranked(0, 2, 3));
  ASSIGN_OR_RETURN(const int64_t step, c.IntIn(1));
  ASSIGN_OR_RETURN(const Dim size, c.Has(3)   ? c.DimIn(3)
                                   : c.Has(2) ? ElementCount(b.shape(c.In(2)))
                                              : b.shape(signal)[1]);
  ASSIGN_OR_RETURN(const Ints length, FixedSizes({size}));
  if (std::min(step, length[0]) < 1 || std::max(step, length[0]) > kMaxSymbolValue) {
    return Invalid("the step and the length of a frame must be from 1 to ", kMaxSymbolValue);
  }
  Window window = Window::Of(length);
  window.strides = {step};
  b.RequireAtMost(size, b.shape(signal)[1]);
  ValueId frames = b.Unfold(AlignAt(b, signal, 0, 3), 1, window);
  if (c.Has(2)) frames = b.Mul(frames, AlignAt(b, b.Conform(c.In(2), {size}), 2, 4));
  return ApplyTransform(b, frames, {2, length[0], /*inverse=*/false, c.Flag("onesided", true)});
}

OnnxResult MelWeightMatrix(OnnxCall& c) {
  ASSIGN_OR_RETURN(const int64_t bands, c.IntIn(0));
  ASSIGN_OR_RETURN(const int64_t length, c.IntIn(1));
  ASSIGN_OR_RETURN(const double rate, c.FloatIn(2));
  ASSIGN_OR_RETURN(const double lowest, c.FloatIn(3));
  ASSIGN_OR_RETURN(const double highest, c.FloatIn(4));
  ASSIGN_OR_RETURN(const DType type, c.Type("output_datatype", DType::kF32));
  const int64_t bins = length / 2 + 1;
  if (bands < 0 || length < 1 || bands > kMaxMelWeights / bins) {
    return Invalid("the sizes must be positive, and give at most ", kMaxMelWeights, " weights");
  }
  if (!(rate > 0 && lowest >= 0 && lowest <= highest)) {
    return Invalid("expected a positive rate, and edges that rise from 0 or more");
  }
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double step = (to_mel(highest) - to_mel(lowest)) / static_cast<double>(bands + 2);
  std::vector<double> edges;
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double mel = to_mel(lowest) + static_cast<double>(i) * step;
    const double hertz = 700 * (std::pow(10, mel / 2595) - 1);
    edges.push_back(std::floor(static_cast<double>(length + 1) * hertz / rate));
  }
  if (!(edges.back() <= static_cast<double>(bins))) {
    return Invalid("the upper edge lies past half the rate");
  }
  ASSIGN_OR_RETURN(Tensor weights, Tensor::Zeros(DType::kF64, {bins, bands}));
  for (int64_t i = 0; i < weights.size(); ++i) {
    const int64_t bin = i / bands;
    const double* edge = &edges[i % bands];
    const double past = static_cast<double>(bin) - edge[1];
    const double reach = past < 0 ? edge[1] - edge[0] : edge[2] - edge[1];
    weights.SetFromDouble(i, past == 0 ? 1 : std::max(0.0, 1 - std::abs(past) / reach));
  }
  return c.b.Cast(c.b.Literal(std::move(weights)), type);
}

constexpr auto kSignalOps = std::to_array<OnnxLowering>({
    {"DFT", Dft, 1, 3, "axis inverse onesided"},
    {"MelWeightMatrix", MelWeightMatrix, 5, 5, "output_datatype"},
    {"STFT", Stft, 2, 4, "onesided", OnnxLowering::kWide},
});

}  // namespace

absl::Span<const OnnxLowering> SignalLowerings() { return kSignalOps; }

}  // namespace thimble
