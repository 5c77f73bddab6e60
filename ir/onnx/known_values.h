// What is known at import of the values of a growing graph: shape arithmetic, done symbolically.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/builder.h"
#include "ir/onnx/symbolic.h"

namespace thimble {

// Each small value is worked out once, when first asked for. Weights that this reads are recorded
// in the graph. Where fixing input shapes or values would help, the error says so to NeedsOf().
class KnownValues {
 public:
  // No tensor with more elements is followed symbolically, and no larger input is asked for.
  static constexpr int64_t kSmall = 64;

  explicit KnownValues(Builder& builder) : builder_(builder) {}

  // The elements of `x`, in row-major order. They must be whole numbers.
  absl::StatusOr<Shape> Dims(ValueId x);
  // `x`, which must not depend on a symbol.
  absl::StatusOr<Tensor> Numbers(ValueId x);

  bool DependsOnInputs(ValueId x) { return SourceOf(x) == Source::kInputs; }
  // Whether `x` is a constant, or has whole numbers that Dims can give.
  bool IsKnown(ValueId x);
  // What was worked out since the mark may rest on requirements that hold only in a body.
  size_t Mark() const { return symbolic_.size(); }
  void Forget(size_t mark);

  // Whether `x` is small and depends on symbols, but on no input's elements.
  bool IsShapeArithmetic(ValueId x);
  // `x` as one `dims` or literal node, if it is shape arithmetic on integers or bools; else `x`.
  ValueId Simplify(ValueId x);
  // A value of this type, whose shape is static, with these elements.
  ValueId Emit(const TensorType& type, const Shape& elements);

 private:
  using Elements = std::vector<SymbolicNumber>;
  enum class Source : uint8_t { kConstants, kSymbols, kInputs };
  struct Entry {
    absl::StatusOr<Tensor> tensor = Tensor();  // Of a constant.
    std::optional<Elements> elements;
  };

  Source SourceOf(ValueId x);
  bool IsSmall(ValueId x) const;
  // Whether `x` is worked out from the entries of its producer's inputs.
  bool FollowsInputs(ValueId x);
  const Entry& Find(ValueId x);
  Entry Compute(ValueId x);
  absl::StatusOr<Tensor> ComputeConstant(ValueId x);
  std::optional<Elements> ComputeSymbolic(const Node& node);
  std::optional<Elements> ComputeMap(const Node& node);
  std::optional<Elements> ComputeReduce(const Node& node);
  std::optional<Elements> ComputeMove(const Node& node);
  // The error for a value that is not known.
  absl::Status Explain(ValueId x);

  Builder& builder_;
  std::vector<Source> sources_;
  absl::node_hash_map<ValueId, Entry> entries_;
  std::vector<ValueId> symbolic_;  // The values of entries that are not constant, as they came.
};

// The error for a symbolic size where an op needs a number.
absl::Status NeedsFixedSize(const Dim& size);

}  // namespace thimble
