#include "passes/narrow_weights.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "ir/status.h"
#include "passes/defer_widening.h"
#include "passes/editor.h"
#include "passes/legalize.h"
#include "passes/match.h"
#include "passes/widened.h"

namespace thimble {
namespace {

// With shorter blocks, the scales would take more than the codes.
constexpr int64_t kMinBlock = 8;

// An i32 value as i16, and the largest magnitude that it can have.
struct Shorts {
  ValueId value;
  double limit;
};

std::optional<Shorts> AsShorts(Editor& editor, ValueId x, int depth = 0) {
  constexpr int kMaxDepth = 8;
  const Node* node = editor.Producer(x);
  if (node == nullptr || depth > kMaxDepth) return std::nullopt;
  const std::optional<ScalarOp> op = ScalarOpOf(*node);
  if (op == ScalarOp::kCast && BitWidth(editor.dtype(node->inputs[0])) == 8) {
    return Shorts{editor.Cast(node->inputs[0], DType::kI16), 255};
  }
  Shorts result = {kNoValue, 0};
  if (op == ScalarOp::kSub || IsView(node->op) || node->op == Op::kPad) {
    std::vector<ValueId> operands;
    for (const ValueId input : node->inputs) {
      const std::optional<Shorts> operand = AsShorts(editor, input, depth + 1);
      if (!operand) return std::nullopt;
      operands.push_back(operand->value);
      result.limit += operand->limit;
    }
    result.value =
        op ? editor.Map(*op, operands) : editor.Emit(node->op, operands, node->attributes);
  } else if (const Tensor* values = editor.Peek(x)) {
    for (int64_t i = 0; i < values->size(); ++i) {
      result.limit = std::max(result.limit, std::abs(values->GetAsDouble(i)));
    }
    result.value = editor.Cast(x, DType::kI16);
  }
  return result.value != kNoValue && result.limit < 0x1p15 ? std::optional(result) : std::nullopt;
}

// How many rows of a matrix share their scales and zeros. For filters, 0 unless all of one do.
int64_t BlockOf(Editor& editor, const Widened& weights, bool is_conv) {
  ValueId both = editor.Broadcast(editor.Scalar(DType::kF32, 0), editor.shape(weights.codes));
  for (const ValueId part : {weights.zeros, weights.scales}) {
    if (part != kNoValue) both = editor.Add(both, editor.Cast(part, DType::kF32));
  }
  const Ints lengths = UniformLengths(editor, both);
  const Ints shape = Evaluate(editor.shape(both), {});
  if (!is_conv)
    return lengths[0] >= shape[0] ? shape[0] : (lengths[0] < kMinBlock ? 0 : lengths[0]);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if (lengths[axis] < shape[axis]) return 0;
  }
  return ElementCount(shape) / shape[0];
}

// One element of `part` for each block and column, or `fallback` everywhere.
ValueId Sample(Editor& editor, ValueId part, ValueId fallback, const Shape& shape, int64_t block,
               bool is_conv) {
  const Shape table = is_conv ? Shape{1, shape[0]} : Shape{CeilDiv(shape[0], block), shape[1]};
  if (part == kNoValue) return editor.Broadcast(fallback, table);
  if (!is_conv) return editor.SliceAxis(part, 0, 0, table[0], table[0] == 1 ? 1 : block);
  Shape sizes(shape.size(), 1);
  sizes[0] = shape[0];
  return editor.Reshape(editor.Slice(part, Shape(shape.size()), sizes, Ints(shape.size(), 1)),
                        table);
}

// matmul(x, (cast(w) - zeros) * scales) => matmul{block}(x, w, scales, zeros), and alike for conv
ValueId NarrowProduct(Editor& editor, const Node& node, const Target& target) {
  const bool is_conv = node.op == Op::kConv;
  if ((!is_conv && node.op != Op::kMatMul) || node.inputs.size() != 2 ||
      editor.IsConstant(node.output()) || !editor.IsConstant(node.inputs[1])) {
    return kNoValue;
  }
  const Shape& shape = editor.shape(node.inputs[1]);
  const DType type = editor.dtype(node.output());
  // In integers, the kernel is so much faster that it pays for any size.
  const int64_t least = type == DType::kI32 ? 0 : kMaxSmallElements;
  if ((type != DType::kF32 && type != DType::kI32) || (!is_conv && shape.size() != 2) ||
      ElementCount(shape).value() <= least) {
    return kNoValue;
  }
  const std::optional<Widened> weights = MatchWidened(editor, node.inputs[1]);
  const int64_t block = weights ? BlockOf(editor, *weights, is_conv) : 0;
  if (!weights || block == 0) return kNoValue;
  const DType codes = editor.dtype(weights->codes);
  ValueId x = node.inputs[0];
  if (type == DType::kI32) {
    const std::optional<Shorts> shorts = AsShorts(editor, x);
    if (!shorts || !IsInteger(codes) || block != shape[0]) return kNoValue;
    x = shorts->value;
  }
  Attributes attributes = node.attributes;
  attributes.Set("block", block);
  const ValueId product =
      editor.Emit(node.op,
                  {x, weights->codes,
                   Sample(editor, weights->scales, editor.Scalar(type, 1), shape, block, is_conv),
                   Sample(editor, weights->zeros, editor.Scalar(codes, 0), shape, block, is_conv)},
                  std::move(attributes));
  const bool is_read =
      editor.ok() && target.ReadsNarrowWeights(editor.graph(), *editor.graph().producer(product));
  return is_read ? product : kNoValue;
}

// cast<f32>(matmul{block}(x: i16, w, 1, zeros)) * row => matmul{block}(x, w, row, zeros)
ValueId TakeScales(Editor& editor, const Node& node) {
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  if ((op != ScalarOp::kCast && op != ScalarOp::kMul) ||
      editor.dtype(node.output()) != DType::kF32) {
    return kNoValue;
  }
  for (size_t side = 0; side < node.inputs.size(); ++side) {
    const ValueId sums = node.inputs[side];
    const Node* product = editor.graph().producer(sums);
    if (product == nullptr || !HasNarrowWeights(product->attributes) ||
        product->attributes.Has("epilogue") || editor.IsPinned(*product) ||
        editor.dtype(product->inputs[0]) != DType::kI16 || editor.UseCount(sums) != 1 ||
        editor.shape(sums) != editor.shape(node.output()) ||
        MatchScalar(editor, product->inputs[2]) != 1) {
      continue;
    }
    const ValueId row =
        op == ScalarOp::kMul ? node.inputs[1 - side] : editor.Scalar(DType::kF32, 1);
    const Dim count = ElementCount(editor.shape(row));
    if (count != 1 && count != editor.shape(row).back()) continue;
    std::vector<ValueId> inputs = product->inputs;
    inputs[2] = editor.Broadcast(editor.Reshape(row, {1, count}), editor.shape(inputs[2]));
    return editor.Emit(Op::kMatMul, std::move(inputs), product->attributes);
  }
  return kNoValue;
}

}  // namespace

absl::StatusOr<bool> KeepWeightsNarrow(Graph& graph, const Target& target) {
  const auto narrow = [&](Editor& editor, const Node& node) {
    return NarrowProduct(editor, node, target);
  };
  ASSIGN_OR_RETURN(const bool narrowed, Editor(graph).Run({narrow, TakeScales}));
  ASSIGN_OR_RETURN(const bool deferred, Editor(graph).Run({DeferWidening}));
  // A recipe may compute in any type, and now some of one are steps.
  if (deferred) RETURN_IF_ERROR(Legalize(graph, target).status());
  return narrowed || deferred;
}

}  // namespace thimble
