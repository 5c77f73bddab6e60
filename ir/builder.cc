#include "ir/builder.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "ir/status.h"

namespace thimble {
namespace {

Attributes WindowAttributes(const Window& window) {
  return {{"strides", window.strides},
          {"dilations", window.dilations},
          {"low", window.low},
          {"high", window.high}};
}

// A flag that is off is left out, so that equal nodes have equal attributes.
Attributes WithFlag(Attributes attributes, std::string_view key, bool on) {
  if (on) attributes.Set(key, int64_t{1});
  return attributes;
}

Shape WithLeadingOnes(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), Dim(1));
  return shape;
}

// Whether `size` can broadcast to `other` only by being 1, unless both are 0.
bool MustBeOne(const Dim& size, const Dim& other) {
  return (ProvablyDifferent(size, other) || (size.upper_bound() == 1 && other.upper_bound() > 1)) &&
         !ProvablyDifferent(size, 1);
}

}  // namespace

ValueId Builder::Fail(const absl::Status& error) {
  status_.Update(error);
  return kNoValue;
}

absl::Status Builder::TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

void Builder::SetOrigins(std::vector<Origin> origins, Role role) {
  origins_ = std::move(origins);
  role_ = role;
}

const TensorType& Builder::type(ValueId x) const {
  static const absl::NoDestructor<TensorType> scalar;
  return Index(x) < graph_.value_count() ? graph_.type(x) : *scalar;
}

ValueId Builder::Input(std::string name, TensorType type) {
  Fail(WithContext(CheckShape(type.shape), absl::StrCat("input '", name, "'")));
  return ok() ? graph_.AddInput(std::move(name), std::move(type)) : kNoValue;
}

void Builder::Output(std::string name, ValueId x) {
  if (Index(x) >= graph_.value_count()) Fail(Invalid("output '", name, "' is not in the graph"));
  if (ok()) graph_.outputs.push_back({std::move(name), x});
}

ValueId Builder::Emit(Op op, std::vector<ValueId> inputs, Attributes attributes) {
  if (!ok()) return kNoValue;
  const absl::StatusOr<ValueId> result = graph_.AddNode({.op = op,
                                                         .inputs = std::move(inputs),
                                                         .attributes = std::move(attributes),
                                                         .origins = origins_,
                                                         .role = role_});
  return result.ok() ? *result : Fail(result.status());
}

void Builder::RequireEqual(const Dim& a, const Dim& b) {
  if (a == b || !ok()) return;
  if (ProvablyDifferent(a, b)) {
    Fail(Invalid("the sizes ", a, " and ", b, " must be equal"));
  } else if (std::ranges::none_of(graph_.requirements, [&](const Requirement& known) {
               return (known.a == a && known.b == b) || (known.a == b && known.b == a);
             })) {
    graph_.requirements.push_back({a, b, Describe(origins_)});
  }
}

void Builder::RequireAtMost(const Dim& a, const Dim& b) {
  if (ProvablyAtMost(a, b)) return;
  if (ProvablyAtMost(b + 1, a)) Fail(Invalid("the size ", a, " must be at most ", b));
  RequireEqual(Min(a, b), a);
}

Dim Builder::Unify(const Dim& a, const Dim& b) {
  if (a == b) return a;
  RequireEqual(a, b);
  const auto complexity = [](const Dim& dim) {
    return std::tuple(!dim.is_static(), !dim.symbol(), dim.ToString().size(), dim.ToString());
  };
  return complexity(a) < complexity(b) ? a : b;
}

ValueId Builder::Conform(ValueId x, const Shape& shape) {
  const Shape& own = this->shape(x);
  if (!std::ranges::equal(own, shape, std::not_fn(ProvablyDifferent))) {
    return Fail(Invalid("expected the shape ", ToString(shape), ", but got ", ToString(own)));
  }
  for (size_t i = 0; i < shape.size(); ++i) RequireEqual(own[i], shape[i]);
  return own == shape ? x : Emit(Op::kReshape, {x}, {{"shape", shape}});
}

Shape Builder::BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = WithLeadingOnes(a, b.size());
  const Shape other = WithLeadingOnes(b, a.size());
  for (size_t i = 0; i < result.size(); ++i) {
    if (result[i] == 1) result[i] = other[i];
    if (other[i] == 1) continue;
    if (MustBeOne(result[i], other[i])) {
      RequireEqual(std::exchange(result[i], other[i]), 1);
    } else if (MustBeOne(other[i], result[i])) {
      RequireEqual(other[i], 1);
    } else if (!ProvablyDifferent(result[i], other[i])) {
      result[i] = Unify(result[i], other[i]);
    } else {
      Fail(Invalid("the shapes ", ToString(a), " and ", ToString(b), " do not broadcast"));
    }
  }
  return result;
}

ValueId Builder::Align(ValueId x, const Shape& shape) {
  if (rank(x) == 0) return x;
  x = ExpandRank(x, static_cast<int>(shape.size()));
  Shape aligned = this->shape(x);
  if (aligned.size() != shape.size() ||
      !std::ranges::equal(aligned, shape, [](const Dim& from, const Dim& to) {
        return !ProvablyDifferent(from, 1) || !ProvablyDifferent(from, to);
      })) {
    return Fail(Invalid("cannot broadcast ", ToString(aligned), " to ", ToString(shape)));
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    aligned[i] = aligned[i] == 1 || MustBeOne(aligned[i], shape[i]) ? 1 : shape[i];
  }
  return Conform(x, aligned);
}

bool Builder::CheckAxis(ValueId x, int64_t axis) {
  if (axis < 0 || axis >= rank(x)) Fail(Invalid("axis ", axis, " is out of range for ", type(x)));
  return ok();
}

ValueId Builder::Const(Constant value) {
  if (value.source() == nullptr) {
    // Passes read a literal in place, so a view or a remote tensor is copied here.
    const absl::StatusOr<Tensor> plain = value.Load();
    if (!plain.ok()) return Fail(plain.status());
    value = Constant::Weight(value.name(), *plain);
  }
  return Emit(Op::kConstant, {}, {{"value", std::move(value)}});
}

ValueId Builder::Dims(const Shape& values) {
  if (const std::optional<Ints> numbers = ToInts(values)) {
    return Literal(Tensor::Of<int64_t>({std::ssize(values)}, *numbers));
  }
  return Emit(Op::kDims, {}, {{"values", values}});
}

ValueId Builder::Iota(const Dim& size) { return Emit(Op::kIota, {}, {{"size", Shape{size}}}); }

ValueId Builder::Map(ScalarOp op, std::vector<ValueId> operands) {
  std::vector<DType> types;
  types.reserve(operands.size());
  for (const ValueId operand : operands) types.push_back(dtype(operand));
  const std::optional<DType> result = ResultType(op, types);
  if (!result) return Fail(Invalid(Name(op), " does not take (", absl::StrJoin(types, ", "), ")"));
  return Map(ScalarProgram::Of(op, *result), std::move(operands));
}

ValueId Builder::Map(ScalarProgram program, std::vector<ValueId> operands) {
  Shape result;
  for (const ValueId operand : operands) result = BroadcastShapes(result, shape(operand));
  for (ValueId& operand : operands) operand = Align(operand, result);
  return Emit(Op::kMap, std::move(operands), {{"program", std::move(program)}});
}

ValueId Builder::Cast(ValueId x, DType to) {
  if (dtype(x) == to) return x;
  if (to != DType::kF32 && (IsCompact(to) || IsCompact(dtype(x)))) x = Cast(x, DType::kF32);
  return Map(ScalarProgram::Of(ScalarOp::kCast, to), {x});
}

ValueId Builder::Reshape(ValueId x, Shape shape) {
  if (shape == this->shape(x)) return x;
  const Dim count = ElementCount(shape);
  const ValueId result = Emit(Op::kReshape, {x}, {{"shape", std::move(shape)}});
  RequireEqual(ElementCount(this->shape(x)), count);
  return result;
}

ValueId Builder::ExpandRank(ValueId x, int rank) {
  return Reshape(x, WithLeadingOnes(shape(x), rank));
}

ValueId Builder::Transpose(ValueId x, Ints perm) {
  return perm == Axes(rank(x)) ? x : Emit(Op::kTranspose, {x}, {{"perm", std::move(perm)}});
}

ValueId Builder::Broadcast(ValueId x, const Shape& shape) {
  x = Align(x, shape);
  return this->shape(x) == shape ? x : Emit(Op::kBroadcast, {x}, {{"shape", shape}});
}

ValueId Builder::Slice(ValueId x, Shape starts, Shape sizes, Ints steps) {
  if (sizes == shape(x) && starts == Shape(rank(x)) && steps == Ints(rank(x), 1)) return x;
  return Emit(
      Op::kSlice, {x},
      {{"starts", std::move(starts)}, {"sizes", std::move(sizes)}, {"steps", std::move(steps)}});
}

ValueId Builder::SliceAxis(ValueId x, int64_t axis, const Dim& start, const Dim& size,
                           int64_t step) {
  if (!CheckAxis(x, axis)) return kNoValue;
  Shape starts(rank(x));
  Shape sizes = shape(x);
  Ints steps(rank(x), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return Slice(x, std::move(starts), std::move(sizes), std::move(steps));
}

ValueId Builder::Pad(ValueId x, ValueId fill, Shape low, Shape high) {
  if (low == Shape(rank(x)) && high == low) return x;
  for (const Shape* side : {&low, &high}) {
    for (const Dim& amount : *side) RequireAtMost(0, amount);
  }
  return Emit(Op::kPad, {x, fill}, {{"low", std::move(low)}, {"high", std::move(high)}});
}

ValueId Builder::Concat(std::vector<ValueId> parts, int64_t axis) {
  if (parts.empty()) return Fail(Invalid("nothing to concatenate"));
  if (!CheckAxis(parts[0], axis)) return kNoValue;
  Shape common = shape(parts[0]);
  for (const ValueId part : parts) {
    if (rank(part) != std::ssize(common)) return Fail(Invalid("the parts differ in rank"));
    for (int i = 0; i < rank(part); ++i) {
      if (i != axis && !ProvablyDifferent(common[i], shape(part)[i]))
        common[i] = Unify(common[i], shape(part)[i]);
    }
  }
  for (ValueId& part : parts) {
    if (!ok()) return kNoValue;
    common[axis] = shape(part)[axis];
    part = Conform(part, common);
  }
  return parts.size() == 1 ? parts[0] : Emit(Op::kConcat, std::move(parts), {{"axis", axis}});
}

ValueId Builder::Unfold(ValueId x, int64_t axis, const Window& window) {
  return Emit(Op::kUnfold, {x},
              {{"axis", axis},
               {"window", window.size},
               {"strides", window.strides},
               {"dilations", window.dilations}});
}

ValueId Builder::Fold(ValueId x, int64_t axis, Shape sizes, const Window& window) {
  return Emit(Op::kFold, {x},
              {{"axis", axis},
               {"sizes", std::move(sizes)},
               {"strides", window.strides},
               {"dilations", window.dilations}});
}

Shape Builder::AlignIndices(std::vector<ValueId>& indices) {
  Shape common;
  for (const ValueId index : indices) {
    if (!IsInteger(dtype(index))) Fail(Invalid("indices must be integers, not ", type(index)));
    common = BroadcastShapes(common, shape(index));
  }
  for (ValueId& index : indices) index = Broadcast(Cast(index, DType::kI64), common);
  return common;
}

ValueId Builder::Gather(ValueId data, std::vector<ValueId> indices, int64_t axis) {
  AlignIndices(indices);
  indices.insert(indices.begin(), data);
  return Emit(Op::kGather, std::move(indices), {{"axis", axis}});
}

ValueId Builder::Scatter(ValueId data, ValueId updates, std::vector<ValueId> indices, int64_t axis,
                         std::string_view combine) {
  const Shape indexed = AlignIndices(indices);
  if (!CheckAxis(data, axis) || !CheckAxis(data, axis + std::ssize(indices) - 1)) return kNoValue;
  Shape expected(shape(data).begin(), shape(data).begin() + axis);
  expected.insert(expected.end(), indexed.begin(), indexed.end());
  expected.insert(expected.end(), shape(data).begin() + axis + std::ssize(indices),
                  shape(data).end());
  indices.insert(indices.begin(), {data, Conform(updates, expected)});
  return Emit(Op::kScatter, std::move(indices),
              {{"axis", axis}, {"combine", std::string(combine)}});
}

ValueId Builder::Reduce(std::string_view kind, ValueId x, Ints axes) {
  std::ranges::sort(axes);
  const ValueId result = Emit(Op::kReduce, {x}, {{"kind", std::string(kind)}, {"axes", axes}});
  if (ok() && kind.starts_with("arg")) RequireAtMost(1, shape(x)[axes[0]]);
  return result;
}

ValueId Builder::Scan(std::string_view kind, ValueId x, int64_t axis) {
  return Emit(Op::kScan, {x}, {{"kind", std::string(kind)}, {"axis", axis}});
}

ValueId Builder::Sort(ValueId x, int64_t axis, bool descending) {
  return Emit(Op::kSort, {x}, WithFlag({{"axis", axis}}, "descending", descending));
}

ValueId Builder::MatMul(ValueId a, ValueId b) {
  Shape left = WithLeadingOnes(shape(a), 2);
  Shape right = shape(b);
  if (right.size() == 1) right.emplace_back(1);
  if (rank(a) == 0 || rank(b) == 0 || ProvablyDifferent(left.back(), right[right.size() - 2])) {
    return Fail(Invalid("cannot multiply ", type(a), " by ", type(b)));
  }
  ValueId x = Reshape(a, left);
  ValueId y = Reshape(b, right);
  left.back() = right[right.size() - 2] = Unify(left.back(), right[right.size() - 2]);
  if (right.size() > 2) {
    const Shape batch =
        BroadcastShapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
    for (Shape* side : {&left, &right}) {
      *side = WithLeadingOnes(*side, batch.size() + 2);
      for (size_t i = 0; i < batch.size(); ++i) {
        if ((*side)[i] != 1) (*side)[i] = batch[i];
      }
    }
  }
  x = Conform(ExpandRank(x, static_cast<int>(left.size())), left);
  y = Conform(ExpandRank(y, static_cast<int>(right.size())), right);
  const ValueId product = Emit(Op::kMatMul, {x, y});
  if (!ok()) return kNoValue;
  Shape result = shape(product);
  if (rank(a) == 1) result.erase(result.end() - 2);
  if (rank(b) == 1) result.pop_back();
  return Reshape(product, std::move(result));
}

ValueId Builder::Conv(ValueId x, ValueId w, const Window& window, int64_t groups) {
  if (rank(x) > 2 && rank(w) > 2 && !shape(x)[1].is_static()) {
    Shape expected = shape(x);
    expected[1] = shape(w)[1] * groups;
    x = Conform(x, expected);
  }
  Attributes attributes = WindowAttributes(window);
  attributes.Set("groups", groups);
  return Emit(Op::kConv, {x, w}, std::move(attributes));
}

ValueId Builder::Pool(std::string_view kind, ValueId x, const Window& window) {
  Attributes attributes = WindowAttributes(window);
  attributes.Set("kind", std::string(kind));
  attributes.Set("window", window.size);
  return Emit(Op::kPool, {x}, std::move(attributes));
}

ValueId Builder::Softmax(ValueId x, int64_t axis) {
  if (!CheckAxis(x, axis)) return kNoValue;
  Ints perm = Axes(rank(x));
  std::rotate(perm.begin() + axis, perm.begin() + axis + 1, perm.end());
  return Transpose(Emit(Op::kSoftmax, {Transpose(x, perm)}), InversePermutation(perm));
}

ValueId Builder::Norm(ValueId x, double epsilon, bool center) {
  return Emit(Op::kNorm, {x}, WithFlag({{"epsilon", epsilon}}, "center", center));
}

ValueId Builder::Attention(ValueId q, ValueId k, ValueId v, ValueId mask, double scale,
                           bool zero_nans, std::optional<double> hide_at_most) {
  if (rank(q) != 4 || rank(k) != 4 || rank(v) != 4)
    return Fail(Invalid("attention takes tensors of rank 4"));
  const Shape& queries = shape(q);
  const Shape& keys = shape(k);
  std::vector<ValueId> inputs = {q, Conform(k, {queries[0], keys[1], keys[2], queries[3]}),
                                 Conform(v, {queries[0], keys[1], keys[2], shape(v)[3]})};
  if (mask != kNoValue) {
    inputs.push_back(Align(ExpandRank(mask, 4), {queries[0], queries[2], queries[1], keys[1]}));
  }
  Attributes attributes = WithFlag({{"scale", scale}}, "zero_nans", zero_nans);
  if (hide_at_most) attributes.Set("hide_at_most", *hide_at_most);
  return Emit(Op::kAttention, std::move(inputs), std::move(attributes));
}

}  // namespace thimble
