#include "passes/defer_widening.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/compact.h"
#include "passes/match.h"

namespace thimble {
namespace {

// Builds the steps that compute a constant from what it widens.
class Deferral {
 public:
  // With `rows`, an i64 vector, it computes just those positions along the first axis.
  explicit Deferral(Editor& editor, ValueId rows = kNoValue) : editor_(editor), rows_(rows) {}

  // kNoValue if storing `x` widens nothing large.
  ValueId Of(ValueId x) {
    constexpr int kMaxVisits = 128;
    const Node* node = editor_.Producer(x);
    const DType type = editor_.dtype(x);
    if (node == nullptr || BitWidth(type) == 8 || ++visits_ > kMaxVisits ||
        ElementCount(editor_.shape(x)).value() <= kMaxSmallElements ||
        (node->op != Op::kMap && node->op != Op::kConcat && node->op != Op::kPad &&
         !IsView(node->op))) {
      return kNoValue;
    }
    if (rows_ != kNoValue && !KeepsRows(*node)) {
      const ValueId whole = Deferral(editor_).Of(x);
      return whole == kNoValue ? kNoValue : Rows(whole);
    }
    std::vector<ValueId> operands;
    bool any = false;
    for (const ValueId input : node->inputs) {
      operands.push_back(IsRepeated(input) ? kNoValue : Of(input));
      any |= operands.back() != kNoValue;
    }
    if (!any) return Widens(*node) ? Widen(node->inputs[0], type) : kNoValue;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ValueId input = node->inputs[i];
      if (operands[i] == kNoValue) operands[i] = IsRepeated(input) ? input : Rows(input);
    }
    Attributes attributes = node->attributes;
    for (const char* key : {"shape", "sizes"}) {
      if (rows_ == kNoValue || !attributes.Has(key)) continue;
      Shape sizes = attributes.GetDims(key);
      sizes[0] = editor_.shape(rows_)[0];
      attributes.Set(key, std::move(sizes));
    }
    return editor_.Emit(node->op, std::move(operands), std::move(attributes));
  }

 private:
  bool Widens(const Node& node) const {
    const DType from = editor_.dtype(node.inputs[0]);
    return ScalarOpOf(node) == ScalarOp::kCast && from != DType::kBool && BitWidth(from) <= 16 &&
           BitWidth(from) < BitWidth(editor_.dtype(node.output()));
  }

  bool KeepsRows(const Node& node) const {
    if (node.op == Op::kMap) return true;
    const bool has_all = editor_.rank(node.inputs[0]) > 0 &&
                         editor_.shape(node.inputs[0])[0] == editor_.shape(node.output())[0];
    return has_all && (node.op == Op::kReshape ||
                       (node.op == Op::kSlice && node.attributes.GetInts("steps")[0] == 1));
  }

  bool IsRepeated(ValueId x) const {
    return rows_ != kNoValue && (editor_.rank(x) == 0 || editor_.shape(x)[0] == 1);
  }

  ValueId Rows(ValueId x) { return rows_ == kNoValue ? x : editor_.Gather(x, {rows_}, 0); }

  ValueId Later(ScalarOp op, DType type, std::vector<ValueId> operands) {
    return editor_.Emit(Op::kMap, std::move(operands),
                        {{"program", ScalarProgram::Of(op, type)}, {"deferred", int64_t{1}}});
  }

  ValueId Widen(ValueId codes, DType type) {
    const Shape& shape = editor_.shape(codes);
    const bool splits = shape.back().value() % 2 == 0 && shape.size() < kMaxRank &&
                        (rows_ == kNoValue || shape.size() > 1);
    if (IsCompactInteger(editor_.dtype(codes)) && splits) return WidenHalves(codes);
    return Later(ScalarOp::kCast, type, {Rows(codes)});
  }

  // Each byte holds a code from the first half of the last axis and one from the second, so that
  // both halves are unpacked in long runs.
  ValueId WidenHalves(ValueId codes) {
    using enum ScalarOp;
    Editor& e = editor_;
    const CompactFormat format = FormatOf(e.dtype(codes));
    const ValueId offset = e.Scalar(DType::kF32, format.mask() - format.largest);
    const int last = e.rank(codes) - 1;
    const int64_t half = e.shape(codes).back().value() / 2;
    const ValueId positive = e.Cast(e.Add(e.Cast(codes, DType::kF32), offset), DType::kU8);
    const ValueId high =
        e.Map(kShiftLeft, {e.SliceAxis(positive, last, half, half), e.Scalar(DType::kU8, 4)});
    const ValueId bytes = Rows(e.Map(kOr, {e.SliceAxis(positive, last, 0, half), high}));
    if (!e.ok()) return kNoValue;

    Shape shape = e.shape(bytes);
    shape.insert(shape.end() - 1, 1);
    Ints pair(shape.size(), 1);
    pair[last] = 2;
    const ValueId shifted =
        Later(kShiftRight, DType::kU8,
              {e.Reshape(bytes, shape), e.Literal(Tensor::Of<uint8_t>(pair, {0, 4}))});
    const ValueId values = e.Cast(e.Map(kAnd, {shifted, e.Scalar(DType::kU8, 15)}), DType::kF32);
    shape.pop_back();
    shape.back() = 2 * half;
    return e.Reshape(e.Sub(values, offset), shape);
  }

  Editor& editor_;
  ValueId rows_;
  int visits_ = 0;
};

}  // namespace

ValueId DeferWidening(Editor& editor, const Node& node) {
  if (editor.IsConstant(node.output())) return kNoValue;
  if (node.op == Op::kGather && node.inputs.size() == 2 && node.attributes.GetInt("axis") == 0 &&
      editor.IsConstant(node.inputs[0]) && editor.shape(node.inputs[0])[0] != 1) {
    const ValueId indices = node.inputs[1];
    const ValueId list = editor.Reshape(indices, {ElementCount(editor.shape(indices))});
    const ValueId rows = Deferral(editor, list).Of(node.inputs[0]);
    return rows == kNoValue ? kNoValue : editor.Reshape(rows, editor.shape(node.output()));
  }
  std::vector<ValueId> inputs = node.inputs;
  // Scales are stored as the kernel reads them.
  const size_t own = inputs.size() - EpilogueOperandCount(node.attributes);
  for (size_t i = HasNarrowWeights(node.attributes) ? own : 0; i < inputs.size(); ++i) {
    if (!editor.IsConstant(inputs[i])) continue;
    if (const ValueId late = Deferral(editor).Of(inputs[i]); late != kNoValue) inputs[i] = late;
  }
  if (inputs == node.inputs || IsControl(node.op)) return kNoValue;
  return editor.Emit(node.op, std::move(inputs), node.attributes);
}

}  // namespace thimble
