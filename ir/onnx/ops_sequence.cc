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
  const ValueList* elements = c.run.Elements(c.In(input));
  if (elements == nullptr) return Invalid("input ", input, " must be a sequence");
  return *elements;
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
  return c.run.Sequence(std::move(elements));
}

OnnxResult SequenceInsert(OnnxCall& c) {
  ASSIGN_OR_RETURN(ValueList elements, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const int64_t position, PositionIn(c, 2, std::ssize(elements), true));
  elements.insert(elements.begin() + position, c.In(1));
  return c.run.Sequence(std::move(elements));
}

OnnxResult SequenceErase(OnnxCall& c) {
  ASSIGN_OR_RETURN(ValueList elements, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const int64_t position, PositionIn(c, 1, std::ssize(elements), false));
  elements.erase(elements.begin() + position);
  return c.run.Sequence(std::move(elements));
}

OnnxResult SequenceAt(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueList elements, SequenceIn(c, 0));
  ASSIGN_OR_RETURN(const int64_t position, PositionIn(c, 1, std::ssize(elements), false));
  return elements[position];
}

OnnxResult SequenceLength(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueList elements, SequenceIn(c, 0));
  return c.b.DimScalar(std::ssize(elements));
}

OnnxResult SplitToSequence(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), 0));
  const Dim& total = b.shape(x)[axis];
  ASSIGN_OR_RETURN(Shape sizes, c.Has(1) ? c.DimsIn(1) : Shape{1});
  if (!c.Has(1) || b.rank(c.In(1)) == 0) {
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
    parts.push_back(b.SliceAxis(x, axis, start, size));
    start = start + size;
    if (c.Has(1) || c.Flag("keepdims", true)) continue;
    parts.back() = b.Reshape(
        parts.back(), JoinShapes({SubShape(b.shape(x), 0, axis), SubShape(b.shape(x), axis + 1)}));
  }
  b.RequireEqual(start, total);
  return c.run.Sequence(std::move(parts));
}

OnnxResult ConcatFromSequence(OnnxCall& c) {
  Builder& b = c.b;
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
      const ValueList* elements = c.run.Elements(argument);
      if (elements == nullptr) continue;
      if (elements->size() != first.size()) return Invalid("the sequences differ in length");
      argument = (*elements)[i];
    }
    ASSIGN_OR_RETURN(const ValueList outputs, c.Inline("body", arguments));
    for (size_t k = 0; k < outputs.size(); ++k) mapped[k].push_back(outputs[k]);
  }
  ValueList sequences;
  for (ValueList& elements : mapped) sequences.push_back(c.run.Sequence(std::move(elements)));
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
