#include "ir/op_types.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_join.h"
#include "ir/compact.h"
#include "ir/status.h"
#include "ir/window.h"

namespace thimble {
namespace {

using Types = absl::Span<const TensorType>;
using Result = absl::StatusOr<TensorType>;

// Checks that `count` axes from `axis` on exist.
absl::Status CheckAxes(int64_t axis, int64_t count, int rank) {
  if (axis >= 0 && axis <= rank - count) return absl::OkStatus();
  return Invalid("axis ", axis, " is out of range for rank ", rank);
}

absl::Status CheckWord(std::string_view word, std::initializer_list<std::string_view> words) {
  if (std::ranges::count(words, word) > 0) return absl::OkStatus();
  return Invalid("'", word, "' is not one of ", absl::StrJoin(words, ", "));
}

absl::Status CheckSameType(Types inputs) {
  for (const TensorType& input : inputs) {
    if (input.dtype != inputs[0].dtype) return Invalid("the element types differ");
  }
  return absl::OkStatus();
}

absl::Status CheckFloats(Types inputs) {
  return IsFloat(inputs[0].dtype) ? CheckSameType(inputs) : Invalid("expected floats");
}

absl::Status CheckNotCompact(const TensorType& type) {
  if (!IsCompact(type.dtype)) return absl::OkStatus();
  return Invalid(type.dtype, " can only be moved and cast");
}

absl::Status CheckNumbers(Types inputs) {
  RETURN_IF_ERROR(CheckNotCompact(inputs[0]));
  return inputs[0].dtype != DType::kBool ? CheckSameType(inputs) : Invalid("expected numbers");
}

// Checks the inputs of a product with narrow weights, apart from the shapes of the first two.
absl::Status CheckNarrowWeights(Types inputs, const Shape& scales) {
  using enum DType;
  if (inputs.size() != 4) return Invalid("narrow weights need their scales and zeros");
  const DType codes = inputs[1].dtype;
  const bool is_byte = codes == kI8 || codes == kU8;
  const bool in_floats = inputs[0].dtype == kF32 && inputs[2].dtype == kF32 &&
                         (is_byte || IsNarrowFloat(codes) || IsCompactInteger(codes));
  const bool in_integers = inputs[0].dtype == kI16 && is_byte && scales[0] == 1 &&
                           (inputs[2].dtype == kF32 || inputs[2].dtype == kI32);
  if (!(in_floats || in_integers) || inputs[3].dtype != codes) {
    return Invalid("narrow weights do not take these element types");
  }
  if (inputs[2].shape == scales && inputs[3].shape == scales) return absl::OkStatus();
  return Invalid("expected scales and zeros of shape ", ToString(scales));
}

bool BroadcastsTo(const Shape& from, const Shape& to) {
  return from.empty() ||
         std::ranges::equal(from, to, [](const Dim& a, const Dim& b) { return a == 1 || a == b; });
}

// `shape` with `count` sizes from `axis` on replaced by `sizes`.
Shape Splice(Shape shape, int64_t axis, int64_t count, const Shape& sizes) {
  const auto at = shape.erase(shape.begin() + axis, shape.begin() + axis + count);
  shape.insert(at, sizes.begin(), sizes.end());
  return shape;
}

absl::StatusOr<DType> InferProgram(const ScalarProgram& program, Types inputs) {
  if (program.input_count != std::ssize(inputs) || program.input_count > kMaxScalarInputs ||
      program.code.empty() || program.code.size() > kMaxScalarInstructions) {
    return Invalid("the program has the wrong number of inputs or instructions");
  }
  std::vector<DType> registers;
  for (const TensorType& input : inputs) registers.push_back(input.dtype);
  for (const ScalarInstruction& instruction : program.code) {
    std::vector<DType> operands;
    for (int i = 0; i < Arity(instruction.op); ++i) {
      const int arg = instruction.args[i];
      if (arg < 0 || arg >= std::ssize(registers)) return Invalid("a register is read too early");
      operands.push_back(registers[arg]);
    }
    if (instruction.op != ScalarOp::kCast &&
        ResultType(instruction.op, operands) != instruction.type) {
      return Invalid(Name(instruction.op), " does not take (", absl::StrJoin(operands, ", "), ")");
    }
    if (instruction.op == ScalarOp::kCast &&
        ((IsCompact(operands[0]) && instruction.type != DType::kF32) ||
         (IsCompact(instruction.type) && operands[0] != DType::kF32))) {
      return Invalid("a cast from ", operands[0], " to ", instruction.type, " must go through f32");
    }
    registers.push_back(instruction.type);
  }
  return registers.back();
}

// The shape that gather gives.
absl::StatusOr<Shape> IndexedShape(const TensorType& data, Types indices, int64_t axis) {
  RETURN_IF_ERROR(CheckAxes(axis, std::ssize(indices), data.rank()));
  for (const TensorType& index : indices) {
    if (index.dtype != DType::kI64 || index.shape != indices[0].shape) {
      return Invalid("the indices must be i64 tensors of one shape");
    }
  }
  return Splice(data.shape, axis, std::ssize(indices), indices[0].shape);
}

// The result of sliding `window` over the spatial axes of `x`, with `channels` channels.
Result InferWindowed(const TensorType& x, const Window& window, bool channels_last,
                     const Dim& channels) {
  if (window.rank() != x.rank() - 2) return Invalid("the window has the wrong rank");
  const int first = channels_last ? 1 : 2;
  ASSIGN_OR_RETURN(const Shape positions,
                   window.Positions(absl::MakeSpan(x.shape).subspan(first, window.rank())));
  Shape shape = Splice(x.shape, first, window.rank(), positions);
  shape[channels_last ? x.rank() - 1 : 1] = channels;
  return TensorType{x.dtype, shape};
}

}  // namespace

Result InferConstant(Types, const Attributes& attributes) {
  const Constant& value = attributes.GetConstant("value");
  return TensorType{value.dtype(), ToShape(value.shape())};
}

Result InferDims(Types, const Attributes& attributes) {
  return TensorType{DType::kI64, {std::ssize(attributes.GetDims("values"))}};
}

Result InferIota(Types, const Attributes& attributes) {
  if (attributes.GetDims("size").size() != 1) return Invalid("expected one size");
  return TensorType{DType::kI64, attributes.GetDims("size")};
}

Result InferMap(Types inputs, const Attributes& attributes) {
  ASSIGN_OR_RETURN(const DType dtype, InferProgram(attributes.GetProgram("program"), inputs));
  Shape shape;
  for (const TensorType& input : inputs) {
    if (shape.empty()) shape = input.shape;
    for (size_t i = 0; i < std::min(shape.size(), input.shape.size()); ++i) {
      if (shape[i] == 1) shape[i] = input.shape[i];
    }
    if (!BroadcastsTo(input.shape, shape)) return Invalid("the shapes do not broadcast");
  }
  return TensorType{dtype, shape};
}

Result InferReshape(Types inputs, const Attributes& attributes) {
  const Shape& shape = attributes.GetDims("shape");
  if (ProvablyDifferent(ElementCount(shape), ElementCount(inputs[0].shape))) {
    return Invalid("the shape ", ToString(shape), " holds another number of elements");
  }
  return TensorType{inputs[0].dtype, shape};
}

Result InferTranspose(Types inputs, const Attributes& attributes) {
  const Ints& perm = attributes.GetInts("perm");
  if (perm.size() != inputs[0].shape.size() || !IsPermutation(perm)) {
    return Invalid(ToString(perm), " is not a permutation of the axes");
  }
  return TensorType{inputs[0].dtype, Permute(inputs[0].shape, perm)};
}

Result InferBroadcast(Types inputs, const Attributes& attributes) {
  const Shape& shape = attributes.GetDims("shape");
  if (!BroadcastsTo(inputs[0].shape, shape))
    return Invalid("cannot broadcast to ", ToString(shape));
  return TensorType{inputs[0].dtype, shape};
}

Result InferSlice(Types inputs, const Attributes& attributes) {
  const Shape& shape = inputs[0].shape;
  const Shape& starts = attributes.GetDims("starts");
  const Shape& sizes = attributes.GetDims("sizes");
  const Ints& steps = attributes.GetInts("steps");
  if (starts.size() != shape.size() || sizes.size() != shape.size() ||
      steps.size() != shape.size()) {
    return Invalid("expected a start, a size and a step for each axis");
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    if (steps[i] == 0) return Invalid("a step is 0");
    if (sizes[i].lower_bound() <= 0) continue;
    for (const Dim& end : {starts[i], starts[i] + (sizes[i] - 1) * steps[i]}) {
      if (end.upper_bound() < 0 || ProvablyAtMost(shape[i], end)) {
        return Invalid("position ", end, " is outside axis ", i);
      }
    }
  }
  return TensorType{inputs[0].dtype, sizes};
}

Result InferPad(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckSameType(inputs));
  const Shape& low = attributes.GetDims("low");
  const Shape& high = attributes.GetDims("high");
  TensorType result = inputs[0];
  if (inputs[1].rank() != 0) return Invalid("the fill must be a scalar");
  if (low.size() != result.shape.size() || high.size() != result.shape.size()) {
    return Invalid("expected a low and a high padding for each axis");
  }
  for (size_t i = 0; i < low.size(); ++i) {
    if (low[i].upper_bound() < 0 || high[i].upper_bound() < 0) return Invalid("negative padding");
    result.shape[i] = low[i] + result.shape[i] + high[i];
  }
  return result;
}

Result InferConcat(Types inputs, const Attributes& attributes) {
  const int64_t axis = attributes.GetInt("axis");
  RETURN_IF_ERROR(CheckSameType(inputs));
  RETURN_IF_ERROR(CheckAxes(axis, 1, inputs[0].rank()));
  TensorType result = inputs[0];
  for (const TensorType& part : inputs.subspan(1)) {
    if (part.rank() != result.rank() ||
        Splice(part.shape, axis, 1, {result.shape[axis]}) != result.shape) {
      return Invalid("the shapes may differ only on axis ", axis);
    }
    result.shape[axis] = result.shape[axis] + part.shape[axis];
  }
  return result;
}

Result InferUnfold(Types inputs, const Attributes& attributes) {
  const int64_t axis = attributes.GetInt("axis");
  const Window window = Window::From(attributes, attributes.GetInts("window"));
  RETURN_IF_ERROR(CheckAxes(axis, window.rank(), inputs[0].rank()));
  ASSIGN_OR_RETURN(Shape sizes,
                   window.Positions(absl::MakeSpan(inputs[0].shape).subspan(axis, window.rank())));
  sizes.insert(sizes.end(), window.size.begin(), window.size.end());
  return TensorType{inputs[0].dtype, Splice(inputs[0].shape, axis, window.rank(), sizes)};
}

Result InferFold(Types inputs, const Attributes& attributes) {
  const int64_t axis = attributes.GetInt("axis");
  const Shape& sizes = attributes.GetDims("sizes");
  const int64_t n = std::ssize(sizes);
  const absl::Span<const Dim> shape = inputs[0].shape;
  RETURN_IF_ERROR(CheckNumbers(inputs));
  RETURN_IF_ERROR(CheckAxes(axis, 2 * n, inputs[0].rank()));
  const std::optional<Ints> window = ToInts(shape.subspan(axis + n, n));
  if (!window) return Invalid("the window's size must be fixed");
  ASSIGN_OR_RETURN(const Shape positions, Window::From(attributes, *window).Positions(sizes));
  if (positions != shape.subspan(axis, n)) {
    return Invalid("expected ", ToString(positions), " window positions");
  }
  return TensorType{inputs[0].dtype, Splice(inputs[0].shape, axis, 2 * n, sizes)};
}

Result InferGather(Types inputs, const Attributes& attributes) {
  ASSIGN_OR_RETURN(Shape shape,
                   IndexedShape(inputs[0], inputs.subspan(1), attributes.GetInt("axis")));
  return TensorType{inputs[0].dtype, std::move(shape)};
}

Result InferScatter(Types inputs, const Attributes& attributes) {
  const std::string& combine = attributes.GetString("combine");
  RETURN_IF_ERROR(CheckWord(combine, {"replace", "add", "mul", "min", "max"}));
  if (combine != "replace") RETURN_IF_ERROR(CheckNotCompact(inputs[0]));
  RETURN_IF_ERROR(combine == "add" || combine == "mul" ? CheckNumbers(inputs.subspan(0, 2))
                                                       : CheckSameType(inputs.subspan(0, 2)));
  ASSIGN_OR_RETURN(const Shape shape,
                   IndexedShape(inputs[0], inputs.subspan(2), attributes.GetInt("axis")));
  if (inputs[1].shape != shape) return Invalid("expected updates of shape ", ToString(shape));
  return inputs[0];
}

Result InferReduce(Types inputs, const Attributes& attributes) {
  const std::string& kind = attributes.GetString("kind");
  const Ints& axes = attributes.GetInts("axes");
  RETURN_IF_ERROR(CheckWord(kind, {"sum", "mean", "prod", "min", "max", "argmin", "argmax"}));
  RETURN_IF_ERROR(CheckNotCompact(inputs[0]));
  if (kind == "mean") RETURN_IF_ERROR(CheckFloats(inputs));
  if (kind == "sum" || kind == "prod") RETURN_IF_ERROR(CheckNumbers(inputs));
  TensorType result = inputs[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    RETURN_IF_ERROR(CheckAxes(axes[i], 1, result.rank()));
    if (i > 0 && axes[i] <= axes[i - 1]) return Invalid("the axes must be distinct and rise");
    result.shape[axes[i]] = 1;
  }
  if (kind.starts_with("arg")) {
    if (axes.size() != 1) return Invalid(kind, " takes one axis");
    if (inputs[0].shape[axes[0]] == 0) return Invalid(kind, " of an empty axis");
    result.dtype = DType::kI64;
  }
  return result;
}

Result InferScan(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckWord(attributes.GetString("kind"), {"sum", "prod"}));
  RETURN_IF_ERROR(CheckNumbers(inputs));
  RETURN_IF_ERROR(CheckAxes(attributes.GetInt("axis"), 1, inputs[0].rank()));
  return inputs[0];
}

Result InferSort(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckNotCompact(inputs[0]));
  RETURN_IF_ERROR(CheckAxes(attributes.GetInt("axis"), 1, inputs[0].rank()));
  return TensorType{DType::kI64, inputs[0].shape};
}

Result InferMatMul(Types inputs, const Attributes& attributes) {
  const TensorType& a = inputs[0];
  const TensorType& b = inputs[1];
  if (HasNarrowWeights(attributes)) {
    const int64_t block = attributes.GetInt("block");
    if (b.rank() != 2 || block < 1) return Invalid("expected a matrix, in blocks of 1 row or more");
    RETURN_IF_ERROR(CheckNarrowWeights(inputs, {CeilDiv(b.shape[0], block), b.shape[1]}));
  } else {
    RETURN_IF_ERROR(inputs.size() == 2 ? CheckNumbers(inputs) : Invalid("wrong number of inputs"));
  }
  if (a.rank() < 2 || (b.rank() != 2 && b.rank() != a.rank())) return Invalid("wrong ranks");
  if (a.shape.back() != b.shape[b.rank() - 2]) return Invalid("the inner sizes differ");
  TensorType result = {inputs[inputs.size() > 2 ? 2 : 0].dtype, a.shape};
  result.shape.back() = b.shape.back();
  for (int i = 0; i < b.rank() - 2; ++i) {
    if (a.shape[i] == 1) result.shape[i] = b.shape[i];
    if (b.shape[i] != 1 && b.shape[i] != result.shape[i]) return Invalid("the batch sizes differ");
  }
  return result;
}

Result InferAllReduce(Types inputs, const Attributes&) {
  RETURN_IF_ERROR(CheckNumbers(inputs));
  return inputs[0];
}

Result InferSwap(Types inputs, const Attributes&) { return inputs[0]; }

Result InferMapReduce(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckWord(attributes.GetString("kind"), {"sum", "mean", "max"}));
  ASSIGN_OR_RETURN(const TensorType mapped, InferMap(inputs, attributes));
  RETURN_IF_ERROR(CheckFloats({mapped}));
  return InferReduce({mapped}, attributes);
}

Result InferConv(Types inputs, const Attributes& attributes) {
  const bool is_narrow = HasNarrowWeights(attributes);
  if (!is_narrow && inputs.size() != 2) return Invalid("wrong number of inputs");
  RETURN_IF_ERROR(CheckFloats(is_narrow ? inputs.first(1) : inputs));
  const TensorType& x = inputs[0];
  const std::optional<Ints> w = ToInts(inputs[1].shape);
  if (x.rank() < 3 || inputs[1].rank() != x.rank()) return Invalid("wrong ranks");
  if (!w) return Invalid("the filter's shape must be fixed");
  if (is_narrow) RETURN_IF_ERROR(CheckNarrowWeights(inputs, {1, (*w)[0]}));
  const bool channels_last = attributes.GetFlag("channels_last");
  const int64_t groups = attributes.GetInt("groups");
  if (groups < 1 || (*w)[0] % groups != 0)
    return Invalid("the filters do not split into ", groups, " groups");
  if (const Dim channels = Dim((*w)[1]) * groups;
      x.shape[channels_last ? x.rank() - 1 : 1] != channels) {
    return Invalid("expected an input with ", channels, " channels");
  }
  return InferWindowed(x, Window::From(attributes, Ints(w->begin() + 2, w->end())), channels_last,
                       (*w)[0]);
}

Result InferPool(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckFloats(inputs));
  RETURN_IF_ERROR(CheckWord(attributes.GetString("kind"), {"max", "sum"}));
  const TensorType& x = inputs[0];
  if (x.rank() < 3) return Invalid("expected rank 3 or more");
  const bool channels_last = attributes.GetFlag("channels_last");
  return InferWindowed(x, Window::From(attributes, attributes.GetInts("window")), channels_last,
                       x.shape[channels_last ? x.rank() - 1 : 1]);
}

Result InferRowwise(Types inputs, const Attributes&) {
  RETURN_IF_ERROR(CheckFloats(inputs));
  if (inputs[0].rank() == 0) return Invalid("expected rank 1 or more");
  return inputs[0];
}

Result InferAttention(Types inputs, const Attributes&) {
  RETURN_IF_ERROR(CheckFloats(inputs));
  for (const TensorType& input : inputs) {
    if (input.rank() != 4) return Invalid("expected rank 4");
  }
  const Shape& q = inputs[0].shape;
  const Shape& k = inputs[1].shape;
  const Shape& v = inputs[2].shape;
  if (k != Shape{q[0], v[1], v[2], q[3]} || v[0] != q[0]) return Invalid("the shapes do not agree");
  if (FloorDiv(q[2], k[2]) * k[2] != q[2]) return Invalid("the heads do not split into the groups");
  if (inputs.size() > 3 && !BroadcastsTo(inputs[3].shape, {q[0], q[2], q[1], k[1]})) {
    return Invalid("the mask does not broadcast to the scores");
  }
  return TensorType{inputs[0].dtype, {q[0], q[1], q[2], v[3]}};
}

}  // namespace thimble
