// Normalisations.
#include <array>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

double Epsilon(OnnxCall& c) { return c.Float("epsilon", 1e-5F); }

// Normalises `x` within each row of the shape `rows`, which holds as many elements.
ValueId NormRows(OnnxCall& c, ValueId x, const Shape& rows, bool center) {
  return c.b.Reshape(c.b.Norm(c.b.Reshape(x, rows), Epsilon(c), center), c.b.shape(x));
}

// The shape whose rows span the axes from `axis` on.
Shape RowsFrom(const Shape& shape, int64_t axis) {
  return JoinShapes({SubShape(shape, 0, axis), {ElementCount(SubShape(shape, axis))}});
}

struct Moments {
  ValueId mean;
  ValueId variance;
};

Moments MomentsOver(Builder& b, ValueId x, const Ints& axes) {
  const ValueId mean = b.Reduce("mean", x, axes);
  const ValueId centered = b.Sub(x, mean);
  return {mean, b.Reduce("mean", b.Mul(centered, centered), axes)};
}

ValueId Deviation(OnnxCall& c, ValueId variance) {
  return c.b.Map(ScalarOp::kSqrt, {c.b.Add(variance, NumberLike(c.b, variance, Epsilon(c)))});
}

// x * scale + bias, where both are aligned at the channels.
ValueId ScaleChannels(Builder& b, ValueId x, ValueId scale, ValueId bias) {
  const auto align = [&](ValueId parameter) {
    return AlignAt(b, b.Cast(parameter, b.dtype(x)), 1, b.rank(x));
  };
  const ValueId scaled = b.Mul(x, align(scale));
  return b.Conform(b.Add(scaled, align(bias)), b.shape(x));
}

// Whether a BatchNormalization normalises by the statistics of the batch.
absl::StatusOr<bool> UsesBatchStatistics(OnnxCall& c) {
  if (c.training != nullptr && c.training->for_evaluation()) return false;
  if (c.Flag("training_mode")) return true;
  if (c.training != nullptr && c.opset < 7) return !c.Flag("is_test");
  if (!c.Wants(1)) return false;
  if (c.training != nullptr && c.opset < 14) return true;
  return Unsupported("its further outputs need 'training_mode', or before opset 14 to be trained");
}

OnnxResult BatchNormalization(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  ASSIGN_OR_RETURN(const bool from_batch, UsesBatchStatistics(c));
  const bool spatial = c.Flag("spatial", true);
  const Shape each = SubShape(b.shape(x), 1, spatial ? 2 : kMaxRank);
  const DType wide = b.dtype(x) == DType::kF64 ? DType::kF64 : DType::kF32;
  const auto widen = [&](ValueId value) { return b.Cast(b.Conform(value, each), wide); };
  Moments batch = {kNoValue, kNoValue};
  if (from_batch) {
    Ints axes = AxisRange(2, spatial ? b.rank(x) : 2);
    axes.push_back(0);
    batch = MomentsOver(b, b.Cast(x, wide), axes);
  }
  // Gives the statistic to normalise by. The running one is this input, and its next value is the
  // output two before. Before opset 14 the batch's own is an output too.
  const auto statistic = [&](size_t input, ValueId of_batch) {
    const DType type = b.dtype(c.In(input));
    const ValueId running =
        c.training != nullptr ? c.training->UseStatistic(b.graph(), c.In(input)) : c.In(input);
    const ValueId used = from_batch ? b.Reshape(of_batch, each) : widen(running);
    ValueId next = running;
    if (from_batch) {
      const double momentum = c.Float("momentum", 0.9F);
      const ValueId kept = b.Mul(widen(running), b.Scalar(wide, momentum));
      next = b.Add(kept, b.Mul(used, b.Scalar(wide, 1 - momentum)));
    }
    if (from_batch && c.training != nullptr) {
      c.training->SpanBatch(of_batch);
      c.training->UpdateStatistic(b, running, next);
    }
    if (c.Wants(input - 2)) c.Set(input - 2, b.Cast(next, type));
    if (c.Wants(input)) c.Set(input, b.Cast(used, type));
    return used;
  };
  const Moments moments = {statistic(3, batch.mean), statistic(4, batch.variance)};
  const ValueId deviation = Deviation(c, moments.variance);
  const ValueId scale = b.Div(widen(c.In(1)), deviation);
  const ValueId scaled_mean = b.Mul(moments.mean, scale);
  return ScaleChannels(b, x, scale, b.Sub(widen(c.In(2)), scaled_mean));
}

OnnxResult InstanceNormalization(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  const ValueId normal = NormRows(c, x, RowsFrom(c.b.shape(x), 2), /*center=*/true);
  return ScaleChannels(c.b, normal, c.In(1), c.In(2));
}

OnnxResult GroupNormalization(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  const Shape& shape = b.shape(x);
  const int64_t groups = c.Int("num_groups");
  if (groups < 1) return Invalid("attribute 'num_groups' must be positive");
  const Dim channels = FloorDiv(shape[1], groups);
  b.RequireEqual(channels * groups, shape[1]);
  const Shape rows = {shape[0], groups, channels * ElementCount(SubShape(shape, 2))};
  const ValueId normal = b.Norm(b.Reshape(x, rows), Epsilon(c), /*center=*/true);
  // Before opset 21, scale and bias hold one number for each group.
  if (c.opset < 21) return b.Reshape(ScaleChannels(b, normal, c.In(1), c.In(2)), shape);
  return ScaleChannels(b, b.Reshape(normal, shape), c.In(1), c.In(2));
}

// Sets the outputs from 1 on, of those that are wanted: the mean if `center`, and then the inverse
// of the deviation.
absl::Status ShowStatistics(OnnxCall& c, ValueId x, int64_t axis, bool center) {
  Builder& b = c.b;
  if (!c.Wants(1) && !c.Wants(2)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const DType stash, c.Type("stash_type", DType::kF32));
  const Ints axes = AxisRange(axis, b.rank(x));
  x = b.Cast(x, stash);
  const Moments moments =
      center ? MomentsOver(b, x, axes) : Moments{kNoValue, b.Reduce("mean", b.Mul(x, x), axes)};
  if (center) c.Set(1, moments.mean);
  c.Set(center ? 2 : 1, b.Div(b.Scalar(stash, 1), Deviation(c, moments.variance)));
  return absl::OkStatus();
}

OnnxResult LayerNormalization(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), -1));
  RETURN_IF_ERROR(ShowStatistics(c, x, axis, /*center=*/true));
  const ValueId y = b.Mul(NormRows(c, x, RowsFrom(b.shape(x), axis), /*center=*/true), c.In(1));
  return b.Conform(c.Has(2) ? b.Add(y, c.In(2)) : y, b.shape(x));
}

OnnxResult RmsNormalization(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), -1));
  RETURN_IF_ERROR(ShowStatistics(c, x, axis, /*center=*/false));
  const ValueId normal = NormRows(c, x, RowsFrom(b.shape(x), axis), /*center=*/false);
  return b.Conform(b.Mul(b.Cast(normal, b.dtype(c.In(1))), c.In(1)), b.shape(x));
}

// How ONNX Runtime's fused norms end. The input after `scale` is the bias, if they `center`.
ValueId NormOfSum(OnnxCall& c, ValueId sum, size_t scale, bool center) {
  Builder& b = c.b;
  const ValueId y = b.Mul(b.Norm(sum, c.Float("epsilon", 1e-12F), center), c.In(scale));
  return b.Conform(center && c.Has(scale + 1) ? b.Add(y, c.In(scale + 1)) : y, b.shape(sum));
}

template <bool kCenter>
OnnxResult SkipNormalization(OnnxCall& c) {
  if (c.Wants(1) || c.Wants(2)) return Unsupported("its outputs for training are not supported");
  constexpr size_t kBias = kCenter ? 4 : 3;
  const ValueId x = c.Has(kBias) ? c.b.Add(c.In(0), c.In(kBias)) : c.In(0);
  const ValueId sum = c.b.Add(x, c.In(1));
  c.Set(3, sum);
  return NormOfSum(c, sum, 2, kCenter);
}

OnnxResult EmbedLayerNormalization(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId words, c.Ranked(0, 2, 2));
  const Shape& shape = b.shape(words);
  const ValueId positions = c.Has(8) ? c.In(8) : b.Iota(shape[1]);
  ValueId sum = b.Add(b.Gather(c.In(2), {words}, 0), b.Gather(c.In(3), {positions}, 0));
  if (c.Has(1)) sum = b.Add(sum, b.Gather(c.In(4), {c.In(1)}, 0));
  if (c.Wants(1)) {
    // How many words of each example are no padding.
    const ValueId mask = c.Has(7) ? b.Conform(c.In(7), shape) : b.Broadcast(b.DimScalar(0), shape);
    const ValueId ones =
        b.Cast(b.Map(ScalarOp::kEqual, {mask, b.ScalarLike(mask, 1)}), DType::kI32);
    c.Set(1, b.Reshape(b.Reduce("sum", ones, {1}), {shape[0]}));
  }
  c.Set(2, sum);
  return NormOfSum(c, sum, 5, /*center=*/true);
}

OnnxResult Lrn(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  const Shape& shape = b.shape(x);
  const int64_t size = c.Int("size");
  if (size < 1) return Invalid("attribute 'size' must be positive");
  // A pool down the rows of one image, whose rows are the channels.
  Window window = Window::Of({size, 1});
  window.low[0] = (size - 1) / 2;
  window.high[0] = size / 2;
  const ValueId squares =
      b.Reshape(b.Mul(x, x), {shape[0], 1, shape[1], ElementCount(SubShape(shape, 2))});
  const ValueId sums = b.Reshape(b.Pool("sum", squares, window), shape);
  const ValueId scaled =
      b.Mul(sums, NumberLike(b, x, c.Float("alpha", 1e-4F) / static_cast<double>(size)));
  const ValueId base = b.Add(scaled, NumberLike(b, x, c.Float("bias", 1)));
  return b.Div(x, b.Map(ScalarOp::kPow, {base, NumberLike(b, x, c.Float("beta", 0.75))}));
}

constexpr auto kNormOps = std::to_array<OnnxLowering>({
    {"BatchNormalization", BatchNormalization, 5, 5,
     "epsilon is_test momentum spatial training_mode"},
    // The norm op itself accumulates in f32 or better, which is all that `stash_type` asks.
    {"GroupNormalization", GroupNormalization, 3, 3, "epsilon num_groups stash_type"},
    {"InstanceNormalization", InstanceNormalization, 3, 3, "epsilon"},
    {"LRN", Lrn, 1, 1, "alpha beta bias size", OnnxLowering::kWide},
    {"LayerNormalization", LayerNormalization, 2, 3, "axis epsilon stash_type"},
    {"RMSNormalization", RmsNormalization, 2, 2, "axis epsilon stash_type"},
    // ONNX Runtime's, though it has no domain.
    {"SimplifiedLayerNormalization", RmsNormalization, 2, 2, "axis epsilon stash_type"},
    {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization, 1, 9,
     "epsilon mask_index_type"},
    {"com.microsoft.SkipLayerNormalization", SkipNormalization<true>, 3, 5, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNormalization<false>, 3, 4, "epsilon"},
});

}  // namespace

absl::Span<const OnnxLowering> NormLowerings() { return kNormOps; }

}  // namespace thimble
