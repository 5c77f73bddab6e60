// Adds nodes to a graph with NumPy's conveniences.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/window.h"

namespace thimble {

// The first error sticks: from then on every call adds nothing and returns kNoValue, whose type is
// that of an f32 scalar. So a chain of calls needs one check of status() at its end, and one before
// any code that indexes the shape of an intermediate result.
//
// Where two sizes must agree but are different expressions, the builder records that they must be
// equal in Graph::requirements. A call that would change nothing, such as a reshape to the same
// shape, returns its input. See Op for the meaning of each op.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  const absl::Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }
  // Records `error` unless there already is one. Returns kNoValue.
  ValueId Fail(const absl::Status& error);
  // Returns the error, and lets building go on.
  absl::Status TakeStatus();

  // What the nodes added from now on stand for.
  void SetOrigins(std::vector<Origin> origins, Role role = Role::kForward);

  const TensorType& type(ValueId x) const;
  const Shape& shape(ValueId x) const { return type(x).shape; }
  DType dtype(ValueId x) const { return type(x).dtype; }
  int rank(ValueId x) const { return type(x).rank(); }

  ValueId Input(std::string name, TensorType type);
  void Output(std::string name, ValueId x);
  // Exactly this node, with no conveniences.
  ValueId Emit(Op op, std::vector<ValueId> inputs, Attributes attributes = {});

  // Fail if the relation provably does not hold, and record it if it provably may not.
  void RequireEqual(const Dim& a, const Dim& b);
  void RequireAtMost(const Dim& a, const Dim& b);
  // `x` with exactly the sizes of `shape`, each of which is required to equal its own.
  ValueId Conform(ValueId x, const Shape& shape);
  // The shape that NumPy broadcasts `a` and `b` to. A symbolic size is not taken to be 1.
  Shape BroadcastShapes(const Shape& a, const Shape& b);

  ValueId Const(Constant value);
  ValueId Literal(Tensor value) { return Const(Constant::Literal(std::move(value))); }
  ValueId Scalar(DType dtype, double value) { return Literal(Tensor::Scalar(dtype, value)); }
  ValueId ScalarLike(ValueId x, double value) { return Scalar(dtype(x), value); }
  // An i64 vector, and an i64 scalar, of sizes.
  ValueId Dims(const Shape& values);
  ValueId DimScalar(const Dim& value) { return Reshape(Dims({value}), {}); }
  ValueId Iota(const Dim& size);

  // The operands broadcast as in NumPy.
  ValueId Map(ScalarOp op, std::vector<ValueId> operands);
  ValueId Map(ScalarProgram program, std::vector<ValueId> operands);
  ValueId Cast(ValueId x, DType to);
  ValueId Add(ValueId a, ValueId b) { return Map(ScalarOp::kAdd, {a, b}); }
  ValueId Sub(ValueId a, ValueId b) { return Map(ScalarOp::kSub, {a, b}); }
  ValueId Mul(ValueId a, ValueId b) { return Map(ScalarOp::kMul, {a, b}); }
  ValueId Div(ValueId a, ValueId b) { return Map(ScalarOp::kDiv, {a, b}); }
  ValueId Select(ValueId condition, ValueId a, ValueId b) {
    return Map(ScalarOp::kSelect, {condition, a, b});
  }

  ValueId Reshape(ValueId x, Shape shape);
  // `x` with leading sizes of 1 up to `rank`.
  ValueId ExpandRank(ValueId x, int rank);
  ValueId Transpose(ValueId x, Ints perm);
  // `x` may have a lower rank than `shape`.
  ValueId Broadcast(ValueId x, const Shape& shape);
  // With symbolic sizes, the caller sees to it that the slice stays inside `x`.
  ValueId Slice(ValueId x, Shape starts, Shape sizes, Ints steps);
  ValueId SliceAxis(ValueId x, int64_t axis, const Dim& start, const Dim& size, int64_t step = 1);
  ValueId Pad(ValueId x, ValueId fill, Shape low, Shape high);
  ValueId Concat(std::vector<ValueId> parts, int64_t axis);
  // These two ignore the window's padding.
  ValueId Unfold(ValueId x, int64_t axis, const Window& window);
  ValueId Fold(ValueId x, int64_t axis, Shape sizes, const Window& window);

  // The indices may have any integer type, and broadcast against each other as in NumPy.
  ValueId Gather(ValueId data, std::vector<ValueId> indices, int64_t axis);
  ValueId Scatter(ValueId data, ValueId updates, std::vector<ValueId> indices, int64_t axis,
                  std::string_view combine);

  // The axes may stand in any order, and keep a size of 1.
  ValueId Reduce(std::string_view kind, ValueId x, Ints axes);
  ValueId Scan(std::string_view kind, ValueId x, int64_t axis);
  ValueId Sort(ValueId x, int64_t axis, bool descending);
  // As numpy.matmul, with vectors and broadcast batches.
  ValueId MatMul(ValueId a, ValueId b);

  // `x` is [N, C, spatial...].
  ValueId Conv(ValueId x, ValueId w, const Window& window, int64_t groups = 1);
  ValueId Pool(std::string_view kind, ValueId x, const Window& window);
  ValueId Softmax(ValueId x, int64_t axis);
  // Over the last axis: layer normalisation with `center`, RMS normalisation without.
  ValueId Norm(ValueId x, double epsilon, bool center);
  // `mask` may be kNoValue, and broadcasts as in NumPy.
  ValueId Attention(ValueId q, ValueId k, ValueId v, ValueId mask, double scale,
                    bool zero_nans = false, std::optional<double> hide_at_most = std::nullopt);

 private:
  bool CheckAxis(ValueId x, int64_t axis);
  // Requires `a == b`, and returns the simpler of the two.
  Dim Unify(const Dim& a, const Dim& b);
  // `x` reshaped so that it broadcasts to `shape` in the op table's sense.
  ValueId Align(ValueId x, const Shape& shape);
  // Turns `indices` into i64 tensors of one shape, and returns it.
  Shape AlignIndices(std::vector<ValueId>& indices);

  Graph& graph_;
  absl::Status status_;
  std::vector<Origin> origins_;
  Role role_ = Role::kForward;
};

}  // namespace thimble
