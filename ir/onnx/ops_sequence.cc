// Sequences and optionals, which exist only at import.
#include <array>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr int64_t kMaxSequenceLength = 1 << 16;

absl::StatusOr<ValueList> SequenceIn(OnnxCall& c, size_t input) {
  const SequenceValue* sequence = c.run.AsSequence(c.In(input));
  if (sequence == nullptr) return Invalid("input ", input, " must be a sequence");
  RETURN_IF_ERROR(sequence->unlisted);
  return sequence->elements;
}

// SequenceValue::stack of the first input, or kNoValue.
ValueId StackIn(OnnxCall& c) {
  const SequenceValue* sequence = c.run.AsSequence(c.In(0));
  return sequence != nullptr ? sequence->stack : kNoValue;
}

// Counted from the front. Only a place to insert at may be `length` itself.
absl::StatusOr<int64_t> PositionIn(OnnxCall& c, size_t input, int64_t length, bool inserts) {
  int64_t position = inserts ? length : -1;
  if (c.Has(input)) {
    ASSIGN_OR_RETURN(const Dim given, c.KnownDimIn(input));
    ASSIGN_OR_RETURN(const Ints number, FixedSizes({given}));
    position = number[0];
  }
  if (position < -length || position > length - (inserts ? 0 : 1)) {
    return Invalid("position ", position, " is out of range for a sequence of ", length);
  }
  return position < 0 ? position + length : position;
}

OnnxResult SequenceEmpty(OnnxCall& c) { return c.run.Sequence({}); }

OnnxResult SequenceConstruct(OnnxCall& c) {
  ValueList elements;
  for (size_t i = 0; i < c.inputs().size(); ++i) elements.push_back(c.In(i));
  return c.run.Sequence({std::move(elements)});
}

OnnxResult SequenceInsert(OnnxCall& c) {
  if (const SequenceValue* open = c.run.AsSequence(c.In(0));
      open != nullptr && open->appended_to && !c.Has(2)) {
    SequenceValue longer = *open;
    longer.elements.push_back(c.In(1));
    return c.run.Sequence(std::move(longer));
  }
  ASSIGN_OR_RETURN(ValueList elements, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const int64_t position, PositionIn(c, 2, std::ssize(elements), true));
  elements.insert(elements.begin() + position, c.In(1));
  return c.run.Sequence({std::move(elements)});
}

OnnxResult SequenceErase(OnnxCall& c) {
  ASSIGN_OR_RETURN(ValueList elements, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const int64_t position, PositionIn(c, 1, std::ssize(elements), false));
  elements.erase(elements.begin() + position);
  return c.run.Sequence({std::move(elements)});
}

OnnxResult SequenceAt(OnnxCall& c) {
  if (const ValueId stack = StackIn(c); stack != kNoValue) {
    const absl::StatusOr<Dim> position = c.known.IsKnown(c.In(1)) ? c.KnownDimIn(1) : Dim(-1);
    if (!position.ok() || !ProvablyAtMost(0, *position))
      return c.b.Gather(stack, {c.ScalarIn(1)}, 0);
    const Shape& shape = c.b.shape(stack);
    c.b.RequireAtMost(*position + 1, shape[0]);
    return c.b.Reshape(c.b.SliceAxis(stack, 0, *position, 1), SubShape(shape, 1));
  }
  ASSIGN_OR_RETURN(const ValueList elements, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const int64_t position, PositionIn(c, 1, std::ssize(elements), false));
  return elements[position];
}

OnnxResult SequenceLength(OnnxCall& c) {
  if (StackIn(c) != kNoValue) return c.b.DimScalar(c.b.shape(StackIn(c))[0]);
  ASSIGN_OR_RETURN(const ValueList elements, SequenceIn(c, 0));
  return c.b.DimScalar(std::ssize(elements));
}

OnnxResult SplitToSequence(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), 0));
  const Dim& total = b.shape(x)[axis];
  ASSIGN_OR_RETURN(Shape sizes, c.Has(1) ? c.DimsIn(1) : Shape{1});
  const bool is_even = !c.Has(1) || b.rank(c.In(1)) == 0;
  // The standard ignores `keepdims` if there is a `split`. PyTorch's unbind gives both.
  const bool drops_axis = is_even && sizes[0] == 1 && !c.Flag("keepdims", true);
  const auto shape_of_part = [&](const Dim& size) {
    return JoinShapes({SubShape(b.shape(x), 0, axis), drops_axis ? Shape() : Shape{size},
                       SubShape(b.shape(x), axis + 1)});
  };
  if (is_even && sizes[0] == 1 && !total.is_static() && c.run.is_allowed) {
    const ValueId moved = b.Transpose(x, InversePermutation(FromFront(b.rank(x), axis)));
    return c.run.Sequence({.unlisted = NeedsFixedSize(total),
                           .stack = b.Reshape(moved, JoinShapes({{total}, shape_of_part(1)}))});
  }
  if (is_even) {
    const Dim each = sizes[0];
    if (ProvablyAtMost(each, 0)) return Invalid("the parts must not be empty");
    ASSIGN_OR_RETURN(const Ints count, FixedSizes({CeilDiv(total, each)}));
    if (count[0] > kMaxSequenceLength) {
      return Unsupported("the sequence is past the limit of ", kMaxSequenceLength, " tensors");
    }
    sizes.assign(count[0], each);
    if (!sizes.empty()) sizes.back() = total - each * (count[0] - 1);
  }
  ValueList parts;
  Dim start;
  for (const Dim& size : sizes) {
    b.RequireAtMost(0, size);
    parts.push_back(b.Reshape(b.SliceAxis(x, axis, start, size), shape_of_part(size)));
    start = start + size;
  }
  b.RequireEqual(start, total);
  return c.run.Sequence({std::move(parts)});
}

OnnxResult ConcatFromStack(OnnxCall& c, ValueId stack) {
  Builder& b = c.b;
  const bool stacks = c.Flag("new_axis");
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(stack) - (stacks ? 0 : 1)));
  const Ints perm = FromFront(b.rank(stack), axis);
  Shape shape = Permute(b.shape(stack), perm);
  if (!stacks) {
    shape[axis + 1] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + axis);
  }
  return b.Reshape(b.Transpose(stack, perm), std::move(shape));
}

OnnxResult ConcatFromSequence(OnnxCall& c) {
  Builder& b = c.b;
  if (StackIn(c) != kNoValue) return ConcatFromStack(c, StackIn(c));
  ASSIGN_OR_RETURN(ValueList parts, SequenceIn(c, 0));
  if (parts.empty()) return Invalid("the sequence is empty");
  const bool stacks = c.Flag("new_axis");
  const int rank = b.rank(parts[0]);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(rank + (stacks ? 1 : 0)));
  for (ValueId& part : parts) {
    if (b.rank(part) != rank) return Invalid("the tensors differ in rank");
    Shape shape = b.shape(part);
    if (stacks) shape.insert(shape.begin() + axis, 1);
    part = b.Reshape(part, std::move(shape));
  }
  return b.Concat(std::move(parts), axis);
}

OnnxResult SequenceMap(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueList first, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const OnnxGraph* body, c.Body("body"));
  std::vector<ValueList> mapped(body->outputs.size());
  for (size_t i = 0; i < first.size(); ++i) {
    ValueList arguments = c.inputs();
    for (ValueId& argument : arguments) {
      const SequenceValue* sequence = c.run.AsSequence(argument);
      if (sequence == nullptr) continue;
      RETURN_IF_ERROR(sequence->unlisted);
      if (sequence->elements.size() != first.size())
        return Invalid("the sequences differ in length");
      argument = sequence->elements[i];
    }
    ASSIGN_OR_RETURN(const ValueList outputs, c.Inline("body", arguments));
    for (size_t k = 0; k < outputs.size(); ++k) mapped[k].push_back(outputs[k]);
  }
  ValueList sequences;
  sequences.reserve(mapped.size());
  for (ValueList& elements : mapped) sequences.push_back(c.run.Sequence({std::move(elements)}));
  return c.SetAll(sequences);
}

OnnxResult MakeOptional(OnnxCall& c) { return c.Has(0) ? c.In(0) : c.run.None(); }

OnnxResult OptionalHasElement(OnnxCall& c) {
  return c.b.Scalar(DType::kBool, c.Has(0) && !c.run.IsNone(c.In(0)) ? 1 : 0);
}

OnnxResult OptionalGetElement(OnnxCall& c) {
  if (c.run.IsNone(c.In(0))) return Invalid("the optional is empty");
  return c.In(0);
}

constexpr auto kSequenceOps = std::to_array<OnnxLowering>({
    {"ConcatFromSequence", ConcatFromSequence, 1, 1, "axis new_axis"},
    {"Optional", MakeOptional, 0, 1, "type"},
    {"OptionalGetElement", OptionalGetElement},
    {"OptionalHasElement", OptionalHasElement, 0, 1},
    {"SequenceAt", SequenceAt, 2, 2},
    {"SequenceConstruct", SequenceConstruct, 1, OnnxLowering::kAny},
    {"SequenceEmpty", SequenceEmpty, 0, 0, "dtype"},
    {"SequenceErase", SequenceErase, 1, 2},
    {"SequenceInsert", SequenceInsert, 2, 3},
    {"SequenceLength", SequenceLength},
    {"SequenceMap", SequenceMap, 1, OnnxLowering::kAny, "body"},
    {"SplitToSequence", SplitToSequence, 1, 2, "axis keepdims"},
});

}  // namespace

absl::Span<const OnnxLowering> SequenceLowerings() { return kSequenceOps; }

bool TakesContainers(std::string_view op) {
  return op.starts_with("Sequence") || op.starts_with("Optional") || op == "ConcatFromSequence" ||
         op == "Identity" || op == "Loop";
}

}  // namespace thimble
