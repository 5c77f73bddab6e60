// Ops that select or place elements by their positions.
#include <array>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

OnnxResult Gather(OnnxCall& c) {
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(c.b.rank(c.In(0)), 0));
  return c.b.Gather(c.In(0), {c.In(1)}, axis);
}

OnnxResult GatherElements(OnnxCall& c) {
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(c.b.rank(c.In(0)), 0));
  return c.b.Gather(c.In(0), ElementIndices(c.b, c.In(0), c.In(1), axis), 0);
}

// The tuples on the last axis of input 1 as one tensor for each axis that they index, after the
// positions along the `batch` leading axes.
absl::StatusOr<std::vector<ValueId>> TupleIndices(OnnxCall& c, int64_t batch) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId tuples, c.Ranked(1, 1));
  const int rank = b.rank(tuples) - 1;
  const Shape& data = b.shape(c.In(0));
  const Shape shape = SubShape(b.shape(tuples), 0, rank);
  ASSIGN_OR_RETURN(const Ints length, FixedSizes({b.shape(tuples).back()}));
  if (batch < 0 || batch > rank || length[0] < 1 || batch + length[0] > std::ssize(data)) {
    return Invalid("the indices ", b.type(tuples), " do not fit ", b.type(c.In(0)));
  }
  std::vector<ValueId> indices;
  for (int64_t i = 0; i < batch; ++i) {
    b.RequireEqual(shape[i], data[i]);
    indices.push_back(IotaAt(b, shape[i], i, rank));
  }
  for (int64_t i = 0; i < length[0]; ++i) {
    indices.push_back(b.Reshape(b.SliceAxis(tuples, rank, i, 1), shape));
  }
  return indices;
}

OnnxResult GatherNd(OnnxCall& c) {
  ASSIGN_OR_RETURN(std::vector<ValueId> indices, TupleIndices(c, c.Int("batch_dims", 0)));
  return c.b.Gather(c.In(0), std::move(indices), 0);
}

std::string Combiner(OnnxCall& c) {
  const std::string word = c.Word("reduction", {"none", "add", "mul", "min", "max"});
  return word == "none" ? "replace" : word;
}

OnnxResult ScatterElements(OnnxCall& c) {
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(c.b.rank(c.In(0)), 0));
  return c.b.Scatter(c.In(0), c.In(2), ElementIndices(c.b, c.In(0), c.In(1), axis), 0, Combiner(c));
}

OnnxResult ScatterNd(OnnxCall& c) {
  ASSIGN_OR_RETURN(std::vector<ValueId> indices, TupleIndices(c, 0));
  return c.b.Scatter(c.In(0), c.In(2), std::move(indices), 0, Combiner(c));
}

OnnxResult TensorScatter(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId cache, c.Ranked(0, 2));
  const int rank = b.rank(cache);
  ASSIGN_OR_RETURN(const ValueId update, c.Ranked(1, rank, rank));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(rank, -2));
  if (axis == 0) return Invalid("the sequence axis cannot be the batch axis");
  const int indexed = static_cast<int>(axis) + 1;
  std::vector<ValueId> indices(indexed);
  for (int i = 0; i < indexed; ++i) {
    if (i != axis) b.RequireEqual(b.shape(update)[i], b.shape(cache)[i]);
    indices[i] = IotaAt(b, b.shape(update)[i], i, indexed);
  }
  ValueId& position = indices.back();
  if (c.Has(2)) position = b.Add(position, AlignAt(b, c.In(2), 0, indexed));
  if (c.Word("mode", {"linear", "circular"}) == "circular") {
    position = FloorMod(b, position, b.DimScalar(b.shape(cache)[axis]));
  }
  return b.Scatter(cache, update, std::move(indices), 0, "replace");
}

// Column less row, for each element of the last two axes of `shape`.
ValueId Diagonals(Builder& b, const Shape& shape) {
  const ValueId columns = IotaAt(b, shape.back(), 1, 2);
  return b.Sub(columns, IotaAt(b, shape[shape.size() - 2], 0, 2));
}

OnnxResult Trilu(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  const ValueId k = c.Has(1) ? c.ScalarIn(1) : b.DimScalar(0);
  const ValueId diagonals = Diagonals(b, b.shape(x));
  const ValueId keep = c.Flag("upper", true) ? b.Map(ScalarOp::kLessEqual, {k, diagonals})
                                             : b.Map(ScalarOp::kLessEqual, {diagonals, k});
  return b.Select(keep, x, b.ScalarLike(x, 0));
}

OnnxResult EyeLike(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2, 2));
  ASSIGN_OR_RETURN(const DType type, c.Type("dtype", b.dtype(x)));
  return b.Cast(b.Map(ScalarOp::kEqual, {Diagonals(b, b.shape(x)), b.DimScalar(c.Int("k", 0))}),
                type);
}

OnnxResult OneHot(OnnxCall& c) {
  Builder& b = c.b;
  Shape shape = b.shape(c.In(0));
  const int rank = b.rank(c.In(0)) + 1;
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(rank, -1));
  ASSIGN_OR_RETURN(const Dim depth, c.DimIn(1));
  b.RequireAtMost(0, depth);
  shape.insert(shape.begin() + axis, 1);
  ValueId index = b.Reshape(b.Cast(c.In(0), DType::kI64), std::move(shape));
  if (c.opset >= 11) {
    const ValueId negative = b.Map(ScalarOp::kLess, {index, b.DimScalar(0)});
    index = b.Select(negative, b.Add(index, b.DimScalar(depth)), index);
  }
  const ValueId hot = b.Map(ScalarOp::kEqual, {index, IotaAt(b, depth, axis, rank)});
  const ValueId values = b.Reshape(c.In(2), {2});
  const ValueId on = b.SliceAxis(values, 0, 1, 1);
  return b.Select(hot, on, b.SliceAxis(values, 0, 0, 1));
}

OnnxResult ReverseSequence(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 2));
  const int64_t time = c.Int("time_axis", 0);
  const int64_t batch = c.Int("batch_axis", 1);
  if (!IsPermutation({time, batch})) return Invalid("the time and batch axes must be 0 and 1");
  const Shape& shape = b.shape(x);
  const ValueId length = AlignAt(b, b.Conform(c.In(1), {shape[batch]}), batch, 2);
  const ValueId step = IotaAt(b, shape[time], time, 2);
  const ValueId last = b.Sub(length, b.DimScalar(1));
  std::vector<ValueId> indices(2, IotaAt(b, shape[batch], batch, 2));
  indices[time] =
      b.Map(ScalarOp::kSelect, {b.Map(ScalarOp::kLess, {step, length}), b.Sub(last, step), step});
  return b.Gather(x, std::move(indices), 0);
}

OnnxResult TopK(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), -1));
  ASSIGN_OR_RETURN(const Dim k, c.HasAttribute("k") ? Dim(c.Int("k")) : c.DimIn(1));
  b.RequireAtMost(0, k);
  b.RequireAtMost(k, b.shape(x)[axis]);
  const ValueId order = b.SliceAxis(b.Sort(x, axis, c.Flag("largest", true)), axis, 0, k);
  c.Set(1, order);
  return b.Gather(x, ElementIndices(b, x, order, axis), 0);
}

constexpr auto kIndexOps = std::to_array<OnnxLowering>({
    {"EyeLike", EyeLike, 1, 1, "dtype k"},
    {"Gather", Gather, 2, 2, "axis"},
    {"GatherElements", GatherElements, 2, 2, "axis"},
    {"GatherND", GatherNd, 2, 2, "batch_dims"},
    {"OneHot", OneHot, 3, 3, "axis"},
    {"ReverseSequence", ReverseSequence, 2, 2, "batch_axis time_axis"},
    {"Scatter", ScatterElements, 3, 3, "axis"},
    {"ScatterElements", ScatterElements, 3, 3, "axis reduction"},
    {"ScatterND", ScatterNd, 3, 3, "reduction"},
    {"TensorScatter", TensorScatter, 2, 3, "axis mode"},
    // A sorted result also serves where none is asked for.
    {"TopK", TopK, 1, 2, "axis k largest sorted"},
    {"Trilu", Trilu, 1, 2, "upper"},
});

}  // namespace

absl::Span<const OnnxLowering> IndexLowerings() { return kIndexOps; }

}  // namespace thimble
