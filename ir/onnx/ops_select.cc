// Ops whose data decide how many elements they give.
#include <array>
#include <limits>
#include <utility>

#include "ir/onnx/bodies.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

ValueId AsVector(Builder& b, ValueId x) { return b.Reshape(x, {ElementCount(b.shape(x))}); }

ValueId I64Filled(Builder& b, int64_t value, const Dim& size) {
  return b.Broadcast(b.DimScalar(value), {size});
}

// Where `x` is not zero, counted in row-major order.
OnnxResult NonZeroPositions(OnnxCall& c, ValueId x) {
  Builder& b = c.b;
  absl::Status status;
  // Exporters repeat the op for each use of a mask. One size for all lets their results meet.
  const ValueId positions = c.run.Once("nonzero", x, [&] {
    const ValueId mask = AsVector(b, b.Cast(x, DType::kBool));
    const ValueId ones = b.Cast(mask, DType::kI64);
    const absl::StatusOr<Dim> count = c.run.Size(b.Reduce("sum", ones, {0}));
    status = count.status();
    if (!count.ok()) return kNoValue;
    // The zeros all go to one spare place at the end.
    const ValueId places = b.Select(mask, b.Sub(b.Scan("sum", ones, 0), ones), b.DimScalar(*count));
    const ValueId all = b.Scatter(I64Filled(b, 0, *count + 1), b.Iota(ElementCount(b.shape(x))),
                                  {places}, 0, "replace");
    return b.SliceAxis(all, 0, 0, *count);
  });
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(b.status());
  return positions;
}

// For each axis of `shape`, where the row-major `positions` lie along it.
ValueList AlongEachAxis(Builder& b, ValueId positions, const Shape& shape) {
  const Shape strides = DenseStrides(shape);
  ValueList coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const ValueId quotient = b.Div(positions, b.DimScalar(strides[axis]));
    coordinates.push_back(axis == 0 ? quotient
                                    : b.Map(ScalarOp::kRem, {quotient, b.DimScalar(shape[axis])}));
  }
  return coordinates;
}

ValueId StackRows(Builder& b, ValueList rows) {
  for (ValueId& row : rows) row = b.ExpandRank(row, 2);
  return b.Concat(std::move(rows), 0);
}

OnnxResult NonZero(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId positions, NonZeroPositions(c, c.In(0)));
  if (b.rank(c.In(0)) == 0) return b.Broadcast(b.DimScalar(0), {0, b.shape(positions)[0]});
  return StackRows(b, AlongEachAxis(b, positions, b.shape(c.In(0))));
}

OnnxResult Compress(OnnxCall& c) {
  const ValueId x = c.HasAttribute("axis") ? c.In(0) : AsVector(c.b, c.In(0));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(c.b.rank(x), 0));
  ASSIGN_OR_RETURN(const ValueId condition, c.Ranked(1, 1, 1));
  ASSIGN_OR_RETURN(const ValueId positions, NonZeroPositions(c, condition));
  return c.b.Gather(x, {positions}, axis);
}

// The positions that put the rows of a matrix in lexicographic order, stably: a sort by each
// column, from the last.
OnnxResult LexicographicOrder(OnnxCall& c, ValueId rows) {
  Builder& b = c.b;
  const Shape& shape = b.shape(rows);
  const LoopSpec spec = {b.DimScalar(shape[1]), kNoValue, {b.Iota(shape[0])}};
  ASSIGN_OR_RETURN(const ValueList results,
                   BuildLoop(c.run, spec, [&](const Dim& index, const ValueList& order) {
                     const ValueId column =
                         AsVector(b, b.SliceAxis(rows, 1, shape[1] - 1 - index, 1));
                     const ValueId sorted = b.Sort(b.Gather(column, order, 0), 0, false);
                     return absl::StatusOr<Trip>({kNoValue, {b.Gather(order[0], {sorted}, 0)}});
                   }));
  return results[0];
}

OnnxResult Unique(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.HasAttribute("axis") ? c.In(0) : AsVector(b, c.In(0));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), 0));
  const Ints perm = InversePermutation(FromFront(b.rank(x), axis));
  const Shape moved = Permute(b.shape(x), perm);
  const Dim& count = moved[0];
  const ValueId rows = b.Reshape(b.Transpose(x, perm), {count, ElementCount(SubShape(moved, 1))});
  RETURN_IF_ERROR(b.status());
  ASSIGN_OR_RETURN(const ValueId order, LexicographicOrder(c, rows));

  const ValueId places = b.Iota(count);
  const ValueId sorted = b.Gather(rows, {order}, 0);
  const ValueId previous = b.Gather(sorted, {b.Sub(places, b.DimScalar(1))}, 0);
  const ValueId differs = b.Map(ScalarOp::kNot, {b.Map(ScalarOp::kEqual, {sorted, previous})});
  const ValueId changes = AsVector(b, b.Reduce("sum", b.Cast(differs, DType::kI64), {1}));
  const ValueId is_first =
      b.Map(ScalarOp::kOr,
            {b.Cast(changes, DType::kBool), b.Map(ScalarOp::kEqual, {places, b.DimScalar(0)})});
  ASSIGN_OR_RETURN(const ValueId starts, NonZeroPositions(c, is_first));
  const ValueId groups = b.Sub(b.Scan("sum", b.Cast(is_first, DType::kI64), 0), b.DimScalar(1));
  ValueId firsts = b.Gather(order, {starts}, 0);
  ValueId inverse = b.Scatter(I64Filled(b, 0, count), groups, {order}, 0, "replace");
  ValueId counts =
      b.Scatter(I64Filled(b, 0, b.shape(starts)[0]), I64Filled(b, 1, count), {groups}, 0, "add");
  if (!c.Flag("sorted", true)) {
    const ValueId as_met = b.Sort(firsts, 0, false);
    firsts = b.Gather(firsts, {as_met}, 0);
    counts = b.Gather(counts, {as_met}, 0);
    inverse = b.Gather(b.Sort(as_met, 0, false), {inverse}, 0);
  }
  c.Set(1, firsts);
  c.Set(2, inverse);
  c.Set(3, counts);
  return b.Gather(x, {firsts}, axis);
}

// The least and the greatest coordinate of each box along two axes, each as [batch, boxes].
using BoxSides = std::array<std::array<ValueId, 2>, 2>;

BoxSides SidesOfBoxes(Builder& b, ValueId boxes, bool is_centred) {
  const auto number = [&](int i) {
    return b.Reshape(b.SliceAxis(boxes, 2, i, 1), SubShape(b.shape(boxes), 0, 2));
  };
  BoxSides sides;
  for (int axis = 0; axis < 2; ++axis) {
    const ValueId one = number(axis);
    const ValueId other = number(axis + 2);
    if (is_centred) {
      const ValueId half = Times(b, other, 0.5);
      sides[axis] = {b.Sub(one, half), b.Add(one, half)};
    } else {
      sides[axis] = {b.Map(ScalarOp::kMin, {one, other}), b.Map(ScalarOp::kMax, {one, other})};
    }
  }
  return sides;
}

// The intersection over union of the `chosen` box [batch, classes, 1] and each other.
ValueId OverlapWith(Builder& b, const BoxSides& sides, ValueId chosen) {
  if (!b.ok()) return kNoValue;
  const Shape& shape = b.shape(sides[0][0]);
  const auto own = [&](ValueId x) { return b.Gather(x, {IotaAt(b, shape[0], 0, 3), chosen}, 0); };
  const auto all = [&](ValueId x) { return b.Reshape(x, {shape[0], 1, shape[1]}); };
  std::array<ValueId, 2> lengths{};
  std::array<ValueId, 2> shared{};
  for (int axis = 0; axis < 2; ++axis) {
    const auto [low, high] = sides[axis];
    lengths[axis] = b.Sub(high, low);
    const ValueId end = b.Map(ScalarOp::kMin, {own(high), all(high)});
    const ValueId length = b.Sub(end, b.Map(ScalarOp::kMax, {own(low), all(low)}));
    shared[axis] = b.Map(ScalarOp::kMax, {length, b.ScalarLike(length, 0)});
  }
  const ValueId area = b.Mul(lengths[0], lengths[1]);
  const ValueId intersection = b.Mul(shared[0], shared[1]);
  return b.Div(intersection, b.Sub(b.Add(own(area), all(area)), intersection));
}

// Each trip takes the best box that is left, in every class of every image at once.
OnnxResult NonMaxSuppression(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId scores, c.Ranked(1, 3, 3));
  const Shape& shape = b.shape(scores);
  const ValueId boxes = b.Conform(c.In(0), {shape[0], shape[2], 4});
  RETURN_IF_ERROR(b.status());
  if (!c.Has(2) || ElementCount(shape) == 0) return b.Broadcast(b.DimScalar(0), {0, 3});
  const BoxSides sides = SidesOfBoxes(b, boxes, c.Flag("center_point_box"));
  const ValueId threshold = c.Has(3) ? c.ScalarIn(3) : b.ScalarLike(boxes, 0);

  // A box that is out has the score -infinity, which no other keeps.
  const ValueId out = b.ScalarLike(scores, -std::numeric_limits<double>::infinity());
  ValueId first =
      b.Map(ScalarOp::kMax, {scores, b.ScalarLike(scores, std::numeric_limits<float>::lowest())});
  first =
      b.Select(b.Map(ScalarOp::kLess, {c.Has(4) ? c.ScalarIn(4) : out, c.Has(4) ? scores : first}),
               first, out);
  const auto any_left = [&](ValueId x, Ints axes) {
    return b.Map(ScalarOp::kLess, {out, b.Reduce("max", x, std::move(axes))});
  };
  const LoopSpec spec = {b.Map(ScalarOp::kMin, {c.ScalarIn(2), b.DimScalar(shape[2])}),
                         b.Reshape(any_left(first, {0, 1, 2}), {}),
                         {first},
                         2};
  ASSIGN_OR_RETURN(
      const ValueList results, BuildLoop(c.run, spec, [&](const Dim&, const ValueList& left) {
        const ValueId best = b.Reduce("argmax", left[0], {2});
        const ValueId goes =
            b.Map(ScalarOp::kOr, {b.Map(ScalarOp::kLess, {threshold, OverlapWith(b, sides, best)}),
                                  b.Map(ScalarOp::kEqual, {best, IotaAt(b, shape[2], 2, 3)})});
        const ValueId next = b.Select(goes, out, left[0]);
        return absl::StatusOr<Trip>(
            {b.Reshape(any_left(next, {0, 1, 2}), {}), {next}, {best, any_left(left[0], {2})}});
      }));
  const ValueId chosen = b.Transpose(results[1], {1, 2, 0, 3});
  ASSIGN_OR_RETURN(const ValueId positions,
                   NonZeroPositions(c, b.Transpose(results[2], {1, 2, 0, 3})));
  ValueList columns = AlongEachAxis(b, positions, SubShape(b.shape(chosen), 0, 3));
  columns[2] = b.Gather(AsVector(b, chosen), {positions}, 0);
  return b.Transpose(StackRows(b, std::move(columns)), {1, 0});
}

constexpr auto kSelectOps = std::to_array<OnnxLowering>({
    {"Compress", Compress, 2, 2, "axis"},
    {"NonMaxSuppression", NonMaxSuppression, 2, 5, "center_point_box"},
    {"NonZero", NonZero},
    {"Unique", Unique, 1, 1, "axis sorted"},
});

}  // namespace

absl::Span<const OnnxLowering> SelectLowerings() { return kSelectOps; }

}  // namespace thimble
