// Convolutions and pools.
#include <algorithm>
#include <array>
#include <utility>

#include "ir/onnx/convolve.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

OnnxResult Conv(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId y, Convolve(c, c.In(0), c.In(1)));
  return AddChannelBias(c, y, 2);
}

// Amounts for the spatial axes, as amounts for all.
Shape AfterChannels(const Shape& amounts) { return JoinShapes({{0, 0}, amounts}); }

// Each element of `x` times the filter, as [N, M, spatial..., window...].
OnnxResult SpreadPatches(OnnxCall& c, const Ints& size) {
  Builder& b = c.b;
  const Shape& x = b.shape(c.In(0));
  const Shape& w = b.shape(c.In(1));
  const int64_t groups = c.Int("group", 1);
  if (groups < 1 || w[0].value() % groups != 0) {
    return Invalid("the filters do not split into ", groups, " groups");
  }
  b.RequireEqual(x[1], w[0]);
  const Dim depth = FloorDiv(w[0], groups);
  const Dim area = ElementCount(SubShape(x, 2));
  const Dim taps = ElementCount(size);
  const ValueId rows = b.Transpose(b.Reshape(c.In(0), {x[0], groups, depth, area}), {0, 1, 3, 2});
  const ValueId product = b.MatMul(rows, b.Reshape(c.In(1), {groups, depth, w[1] * taps}));
  const ValueId patches =
      b.Transpose(b.Reshape(product, {x[0], groups, area, w[1], taps}), {0, 1, 3, 2, 4});
  return b.Reshape(patches, JoinShapes({{x[0], w[1] * groups}, SubShape(x, 2), ToShape(size)}));
}

OnnxResult ConvTranspose(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const Ints size, FilterSize(c, c.In(0), c.In(1)));
  ASSIGN_OR_RETURN(const Window window, ExplicitWindow(c, size));
  const Shape sizes = SubShape(b.shape(c.In(0)), 2);
  const std::string mode = c.Word("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Ints extra = c.IntList("output_padding", Ints(size.size(), 0));
  Ints wanted = c.IntList("output_shape", Ints());
  // Some exporters list the batch and the channels too.
  if (wanted.size() == size.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != size.size() || (!wanted.empty() && wanted.size() != size.size())) {
    return Invalid("expected an output padding or size for each spatial axis");
  }
  Shape full;
  Shape low;
  Shape high;
  for (int i = 0; i < window.rank(); ++i) {
    b.RequireAtMost(1, sizes[i]);
    full.push_back((sizes[i] - 1) * window.strides[i] + window.Extent(i));
    Dim start = mode == "VALID" ? 0 : window.low[i];
    Dim result = full[i] + extra[i] - start - (mode == "VALID" ? 0 : window.high[i]);
    if (!wanted.empty() || mode.starts_with("SAME")) {
      result = wanted.empty() ? sizes[i] * window.strides[i] : wanted[i];
      const Dim total = Max(full[i] + extra[i] - result, 0);
      start = mode == "SAME_UPPER" ? FloorDiv(total, 2) : CeilDiv(total, 2);
    }
    low.push_back(-start);
    high.push_back(start + result - full[i]);
  }
  ASSIGN_OR_RETURN(const ValueId patches, SpreadPatches(c, size));
  const ValueId sum = b.Fold(patches, 2, full, window);
  return AddChannelBias(
      c, PadOrCrop(b, sum, b.ScalarLike(sum, 0), AfterChannels(low), AfterChannels(high)), 2);
}

OnnxResult Col2Im(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3, 3));
  ASSIGN_OR_RETURN(const Shape image, c.DimsIn(1));
  ASSIGN_OR_RETURN(const Ints block, c.IntsIn(2));
  ASSIGN_OR_RETURN(Window window, ExplicitWindow(c, block));
  ASSIGN_OR_RETURN(const Shape positions, window.Positions(image));
  const Shape& shape = b.shape(x);
  const Dim taps = ElementCount(block);
  const Shape leading = {shape[0], FloorDiv(shape[1], taps)};
  const ValueId columns = b.Reshape(x, JoinShapes({leading, {taps, shape[2]}}));
  const ValueId patches = b.Reshape(b.Transpose(columns, {0, 1, 3, 2}),
                                    JoinShapes({leading, positions, ToShape(block)}));
  Shape padded = image;
  for (size_t i = 0; i < image.size(); ++i) {
    b.RequireAtMost(0, image[i]);
    padded[i] = window.low[i] + image[i] + window.high[i];
  }
  return b.Slice(b.Fold(patches, 2, padded, window), AfterChannels(window.low),
                 JoinShapes({leading, image}), Ints(image.size() + 2, 1));
}

struct PoolWindow {
  Window declared;
  // With the further padding that lets the last window overhang, as `ceil_mode` asks.
  Window actual;
};

absl::StatusOr<PoolWindow> ReadPoolWindow(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3));
  ASSIGN_OR_RETURN(const Window declared, PaddedWindow(c, x, c.IntList("kernel_shape")));
  Window actual = declared;
  const std::string mode = c.HasAttribute("auto_pad") ? c.String("auto_pad") : "";
  const bool overhangs = c.Flag("ceil_mode") && mode != "VALID" && !mode.starts_with("SAME");
  for (int i = 0; overhangs && i < actual.rank(); ++i) {
    const Dim& high = declared.high[i];
    const int64_t stride = actual.strides[i];
    // No window may start past the data.
    actual.high[i] = Max(high, Min(high + stride - 1, actual.Extent(i) - 1));
    const Dim room = actual.low[i] + c.b.shape(x)[i + 2] + actual.high[i] - actual.Extent(i);
    const Dim unused = room - FloorDiv(room, stride) * stride;
    if (unused.is_static()) actual.high[i] = Max(high, actual.high[i] - unused);
  }
  RequireWindowFits(c.b, x, actual);
  return PoolWindow{declared, actual};
}

// The position in `x`, flattened, of the first element of each window that equals `most`.
ValueId MaxPositions(OnnxCall& c, ValueId x, ValueId most, const Window& window) {
  Builder& b = c.b;
  const Shape& shape = b.shape(x);
  const int rank = b.rank(x);
  const auto windows = [&](ValueId value, ValueId fill) {
    return b.Unfold(b.Pad(value, fill, AfterChannels(window.low), AfterChannels(window.high)), 2,
                    window);
  };
  const Dim count = ElementCount(shape);
  const ValueId all = b.Iota(count);
  const ValueId none = b.DimScalar(count);
  const ValueId values = windows(x, b.ScalarLike(x, 0));
  const ValueId found =
      b.Map(ScalarOp::kOr, {b.Map(ScalarOp::kEqual, {values, AlignAt(b, most, 0, b.rank(values))}),
                            b.Map(ScalarOp::kIsNan, {values})});
  const ValueId candidates = b.Select(found, windows(b.Reshape(all, shape), none), none);
  const ValueId first =
      b.Reshape(b.Reduce("min", candidates, AxisRange(rank, 2 * rank - 2)), b.shape(most));
  if (!c.Flag("storage_order")) return first;
  Ints perm = Axes(rank);
  std::reverse(perm.begin() + 2, perm.end());
  const ValueId column_major = b.Transpose(b.Reshape(all, Permute(shape, perm)), perm);
  return b.Gather(b.Reshape(column_major, {count}), {first}, 0);
}

OnnxResult MaxPool(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const PoolWindow window, ReadPoolWindow(c));
  const DType type = b.dtype(c.In(0));
  // The op also takes 8-bit integers.
  const ValueId x = b.Cast(c.In(0), BitWidth(type) == 8 ? DType::kF32 : type);
  const ValueId most = b.Pool("max", x, window.actual);
  if (c.Wants(1) && b.ok()) c.Set(1, MaxPositions(c, x, most, window.actual));
  return b.Cast(most, type);
}

OnnxResult MaxUnpool(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3));
  ASSIGN_OR_RETURN(const Window window, PaddedWindow(c, x, c.IntList("kernel_shape")));
  Shape shape = b.shape(x);
  for (int i = 0; i < window.rank(); ++i) {
    shape[i + 2] =
        (shape[i + 2] - 1) * window.strides[i] + window.size[i] - window.low[i] - window.high[i];
    b.RequireAtMost(0, shape[i + 2]);
  }
  // For any other, the standard's case counts positions in the shape above, and ONNX Runtime in
  // the given one.
  ASSIGN_OR_RETURN(const Shape given, c.Has(2) ? c.DimsIn(2) : shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (given.size() != shape.size() || ProvablyDifferent(given[i], shape[i])) {
      return Unsupported("an output shape other than ", ToString(shape), " is not supported");
    }
    b.RequireEqual(given[i], shape[i]);
  }
  const ValueId zeros = b.Broadcast(b.ScalarLike(x, 0), {ElementCount(shape)});
  return b.Reshape(b.Scatter(zeros, x, {c.In(1)}, 0, "replace"), shape);
}

OnnxResult AveragePool(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const PoolWindow window, ReadPoolWindow(c));
  const ValueId sum = b.Pool("sum", c.In(0), window.actual);
  // The padding that stays in `counted` is what does not count.
  Window counted = window.actual;
  Shape sizes = SubShape(b.shape(c.In(0)), 2);
  for (int i = 0; i < counted.rank() && c.Flag("count_include_pad"); ++i) {
    sizes[i] = std::exchange(counted.low[i], 0) + sizes[i] + window.declared.high[i];
    counted.high[i] = counted.high[i] - window.declared.high[i];
  }
  if (counted.low == Shape(sizes.size()) && counted.high == counted.low) {
    return b.Mul(sum, NumberLike(b, sum, 1.0 / static_cast<double>(ElementCount(counted.size))));
  }
  const ValueId one = b.ScalarLike(sum, 1);
  const ValueId count = b.Pool("sum", b.Broadcast(one, JoinShapes({{1, 1}, sizes})), counted);
  return b.Mul(sum, b.Div(one, count));
}

// The p-norm, where `sum` adds up the powers.
template <typename Sum>
OnnxResult PNorm(OnnxCall& c, const Sum& sum) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  const auto p = static_cast<double>(c.Int("p", 2));
  if (p < 1) return Invalid("attribute 'p' must be positive");
  const ValueId powers = b.Map(ScalarOp::kPow, {b.Map(ScalarOp::kAbs, {x}), NumberLike(b, x, p)});
  return b.Map(ScalarOp::kPow, {sum(powers), NumberLike(b, x, 1 / p)});
}

OnnxResult LpPool(OnnxCall& c) {
  ASSIGN_OR_RETURN(const PoolWindow window, ReadPoolWindow(c));
  return PNorm(c, [&](ValueId x) { return c.b.Pool("sum", x, window.actual); });
}

ValueId OverSpace(Builder& b, std::string_view kind, ValueId x) {
  return b.Reduce(kind, x, AxisRange(2, b.rank(x)));
}

OnnxResult GlobalAveragePool(OnnxCall& c) { return OverSpace(c.b, "mean", c.In(0)); }
OnnxResult GlobalMaxPool(OnnxCall& c) { return OverSpace(c.b, "max", c.In(0)); }
OnnxResult GlobalLpPool(OnnxCall& c) {
  return PNorm(c, [&](ValueId x) { return OverSpace(c.b, "sum", x); });
}

constexpr auto kWindowOps = std::to_array<OnnxLowering>({
    {"AveragePool", AveragePool, 1, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     OnnxLowering::kWide},
    {"Col2Im", Col2Im, 3, 3, "dilations pads strides"},
    {"Conv", Conv, 2, 3, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", ConvTranspose, 2, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"GlobalAveragePool", GlobalAveragePool},
    {"GlobalLpPool", GlobalLpPool, 1, 1, "p", OnnxLowering::kWide},
    {"GlobalMaxPool", GlobalMaxPool},
    {"LpPool", LpPool, 1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides",
     OnnxLowering::kWide},
    {"MaxPool", MaxPool, 1, 1,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", MaxUnpool, 2, 3, "kernel_shape pads strides"},
});

}  // namespace

absl::Span<const OnnxLowering> WindowLowerings() { return kWindowOps; }

}  // namespace thimble
