// The op table: every op, its attributes and its type rule.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/attributes.h"
#include "ir/shape.h"

namespace thimble {

// Each op is shown as `(inputs) {attributes}`, with `?` after what may be left out. Axes are never
// negative. An operand "broadcasts" to a shape if it has rank 0, or has that shape's rank with each
// size equal to the shape's or the number 1.
//
// An `epilogue` is a scalar program applied to each element of the op's result, which is its input
// 0. Its other inputs are further inputs of the node, after the op's own, and broadcast to the
// result. It keeps the result's type.
//
// With `block`, a matmul or a conv has *narrow weights*: its second input w is of f16, bf16, or an
// integer type of at most 8 bits, and two more follow it, `scales` and `zeros`. The product is with
// (w - zeros) * scales, and has the type of `scales`; `zeros` has that of w. Both have a column for
// each of the result's columns or channels. For a matmul, whose w is then a matrix, they have a row
// for each `block` rows of w, or part of one; for a conv they have one row. The first input and
// `scales` are f32. Or else a matmul has an i16 first input, an i8 or u8 w and one row of f32 or
// i32 `scales`: then the products with w - zeros are summed in i32, and the sums are scaled.
enum class Op : uint8_t {
  // () {value}
  kConstant,
  // () {values}: an i64 vector that holds sizes.
  kDims,
  // () {size}: the i64 vector 0, 1, ..., size[0] - 1.
  kIota,
  // (operands...) {program, deferred?}: the program on each element. The operands broadcast to the
  // result. With `deferred` that is never a constant, so weights are widened at each run.
  kMap,

  // (x) {shape}: the same elements in the same row-major order.
  kReshape,
  // (x) {perm}: axis i of the result is axis perm[i] of x.
  kTranspose,
  // (x) {shape}: x broadcast to the shape.
  kBroadcast,
  // (x) {starts, sizes, steps}: result[i] = x[starts + i * steps]. A step may be negative, not 0.
  kSlice,
  // (x, scalar fill) {low, high}: x with that many elements, never negative, around each axis.
  kPad,
  // (parts...) {axis, eager?}: with `eager`, each part is copied as soon as it exists.
  kConcat,
  // (x) {axis, window, strides, dilations}: sliding windows over the n axes from `axis`. Their
  // sizes are replaced by 2n: the window positions p, then the offsets w in a window, which hold
  // x[p * strides + w * dilations].
  kUnfold,
  // (x) {axis, sizes, strides, dilations}: the adjoint of unfold, which adds each element into the
  // place where unfold would have read it, in zeros whose n axes from `axis` have `sizes`.
  kFold,

  // (data, indices...) {axis}: k i64 tensors of one shape index the k axes from `axis`, whose sizes
  // are replaced by that shape. A negative index counts from the end; one out of range is an error.
  kGather,
  // (data, updates, indices...) {axis, combine}: data, with each update combined into the element
  // that gather would have read, in row-major order. `combine` is replace, add, mul, min or max.
  kScatter,

  // (x) {kind, axes}: `axes` rise, and keep a size of 1. `kind` is sum, mean (floats), prod, min or
  // max, which give their identity (mean: NaN) over nothing and let NaN through; or argmin or
  // argmax, over one axis, which give the i64 position of the first NaN, else of the first extreme.
  kReduce,
  // (x) {kind, axis}: the inclusive running sum or prod.
  kScan,
  // (x) {axis, descending?}: the i64 positions that sort x stably, with NaN as the largest value.
  kSort,
  // (a, b) {block?, epilogue?}: [batch..., M, K] times [K, N], or times [batch..., K, N] of the
  // same rank, where a batch size of 1 on either side repeats.
  kMatMul,
  // (x): the sum of x over all processes that run the plan together. Alone, it is x.
  kAllReduce,
  // (x): x, held in the slower tier of memory. Only swap_in may read it.
  kSwapOut,
  // (x): the result of a swap_out, back where kernels can read it.
  kSwapIn,

  // These three give their `symbols` values during the run. No other node or input has the same
  // ones, and a node that mentions one depends on them as it does on its inputs.

  // (x) {symbols}: the i64 scalar x, which becomes the value of the one symbol. It is an error if
  // no symbol can have that value.
  kBind,
  // (condition, operands...) {then, else, symbols, shapes}: runs one of the two bodies on the
  // operands, as the bool scalar says, and gives that as an i64. Its *results* are the outputs of
  // the body, and `shapes` lists their sizes in a row. Where both bodies do not give the same size,
  // one of `symbols` stands there and takes it.
  kIf,
  // (operands...) {body, symbols, shapes, carried, trips?, conditional?}: runs the body on the
  // operands up to `trips` times and, if `conditional`, while operand 0, a bool scalar, is true.
  // The
  // first symbol counts the finished trips, and is also the i64 that the op gives. The body's first
  // `carried` outputs replace as many operands, whose last values are the first results. Each
  // further result is an output of every trip, stacked along a new first axis. The other symbols
  // stand in `shapes` for sizes of carried values that change, as they do in the body's inputs, and
  // for sizes of stacked outputs that only the body knows, which are 0 after no trip.
  kWhile,
  // (x) {index, type, shape}: a result of the if or while that gave x.
  kResult,

  // The composites, on floats. Decompose() defines each by the primitives above.

  // (x, w) {strides, dilations, low, high, groups, channels_last?, block?, epilogue?}:
  // cross-correlation of x, padded with zeros, and w [M, C / groups, window...]. x is
  // [N, C, spatial...], or with `channels_last` [N, spatial..., C]; the result is laid out alike.
  kConv,
  // (x) {kind, window, strides, dilations, low, high, channels_last?, epilogue?}: the max or sum of
  // each window of x, padded with -infinity or 0, laid out as for conv.
  kPool,
  // (x): softmax over the last axis. A row that is all -infinity gives NaN.
  kSoftmax,
  // (x) {epsilon, center?, epilogue?}: y / sqrt(mean(y * y) + epsilon) over the last axis, where y
  // is x, less its mean if `center` is set. Scale and bias are maps, which fuse into the epilogue.
  kNorm,
  // (q, k, v, mask?) {scale, zero_nans?, hide_at_most?}: softmax(scale * q k' + mask) v for each
  // batch and head. q is [B, S, H, D], k [B, T, G, D], v [B, T, G, E] and the result [B, S, H, E];
  // head h reads group h / (H / G). The mask has rank 4 and broadcasts to [B, H, S, T]. Where it is
  // at most `hide_at_most`, q k' counts as 0, even if it is NaN. With `zero_nans`, NaN in the
  // softmax, as a fully masked row gives, counts as 0.
  kAttention,
  // (operands...) {program, kind, axes}: reduce(map(operands...)), of kind sum, mean or max, with
  // no tensor in between. The operands may have any type; the program gives a float.
  kMapReduce,

  // Composites that give gradients. `dy` is the gradient of the named op's result, and the
  // attributes that they share with that op mean the same.

  // (dy, w) {sizes, strides, dilations, low, high, groups, channels_last?, epilogue?}: of conv, for
  // an x whose spatial axes have `sizes`.
  kConvInputGrad,
  // (x, dy) {window, strides, dilations, low, high, groups, channels_last?}: of conv, for its w.
  kConvFilterGrad,
  // (x, dy) {kind, window, strides, dilations, low, high, channels_last?}: of pool. For max, all of
  // a window's gradient goes to its first largest element in row-major order, or its first NaN.
  kPoolGrad,
  // (x, dy) {epsilon, center?, epilogue?}: of norm.
  kNormGrad,
  // (q, k, v, dy, mask?) {scale, zero_nans?, hide_at_most?}: of attention. The result is a vector
  // of the elements of the gradients of q, then k, then v, each in row-major order.
  kAttentionGrad,
};
inline constexpr int kOpCount = static_cast<int>(Op::kAttentionGrad) + 1;

struct AttributeSpec {
  std::string_view key;
  AttributeKind kind;
  bool optional = false;
};

struct OpInfo {
  std::string_view name;
  // The op's own inputs, without an epilogue's.
  int min_inputs;
  int max_inputs;
  std::vector<AttributeSpec> attributes;
  // May assume that the number of inputs and the kinds of the attributes are right.
  absl::StatusOr<TensorType> (*infer)(absl::Span<const TensorType> inputs, const Attributes&);
};

const OpInfo& Info(Op op);
inline std::string_view Name(Op op) { return Info(op).name; }
std::optional<Op> ParseOp(std::string_view name);

constexpr bool IsComposite(Op op) { return op >= Op::kConv; }
constexpr bool IsControl(Op op) { return op >= Op::kBind && op <= Op::kResult; }
// Whether a plan reads the result of `op` through strides, with no step and no memory of its own.
constexpr bool IsView(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kBroadcast || op == Op::kSlice ||
         op == Op::kUnfold;
}
bool TakesEpilogue(Op op);
inline bool HasNarrowWeights(const Attributes& attributes) { return attributes.Has("block"); }
// How many of a node's last inputs belong to its epilogue.
int EpilogueOperandCount(const Attributes& attributes);

// Checks everything about one use of `op`, and gives the type of its result. Sizes that must agree
// must be the same expression; a range or an element count only must not be provably wrong.
absl::StatusOr<TensorType> InferType(Op op, absl::Span<const TensorType> inputs,
                                     const Attributes& attributes);

}  // namespace thimble
