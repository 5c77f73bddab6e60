// What import leaves to the run, and the values that are no tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/builder.h"
#include "ir/onnx/known_values.h"

namespace thimble {

using ValueList = std::vector<ValueId>;

// Whether `size` mentions a symbol that RunTime made.
bool IsRunSize(const Dim& size);

struct SequenceValue {
  ValueList elements;
  // Unless it is OK, the length is not known, and this is the error for whoever needs it. Then one
  // of the next two is set.
  absl::Status unlisted;
  // All elements, which have one shape, along a new first axis.
  ValueId stack = kNoValue;
  // In a loop's body: a number for the sequence that it carries, to which `elements` were appended.
  std::optional<size_t> appended_to;
};

class RunTime {
 public:
  // Unless `is_allowed`, what is not known at import gives the errors of KnownValues.
  RunTime(Builder& builder, KnownValues& known, bool is_allowed);

  Builder& b;
  KnownValues& known;
  const bool is_allowed;
  // The index of each loop around the node that is being imported, outermost first.
  Shape trips;

  Dim NewSymbol(std::string_view stem);
  // A value of which nothing but the type is known. None may be left in the finished graph.
  ValueId Opaque(const TensorType& type);

  // The integer `count` as a size. The run fails if it is negative.
  absl::StatusOr<Dim> Size(ValueId count);
  // As KnownValues::Dims, but elements that come from data become sizes of the run.
  absl::StatusOr<Shape> Dims(ValueId x);
  // Whether that would be so for `x`. It is not for mere arithmetic on small inputs of the model:
  // asking for their values allows every number, and gives better code.
  bool IsData(ValueId x) { return is_allowed && !known.IsKnown(x) && Trace(x).has_data; }
  // Whether the run could work out `x`, which no fixing of sizes would make known.
  bool CanCompute(ValueId x);

  // What `make` gives, which is called once for each `what` and `x`.
  ValueId Once(std::string_view what, ValueId x, absl::FunctionRef<ValueId()> make);

  // The nodes of a body are first added to the graph like any others, between Enter and Leave.
  struct Mark {
    size_t values;
    size_t requirements;
    size_t symbols;
    size_t memos;
    size_t known;
  };
  Mark Enter() const;
  // Takes the body's requirements out of the graph, and forgets what was found out in it.
  std::vector<Requirement> Leave(const Mark& mark);
  // Whether `size` mentions a symbol that was made since then.
  bool IsLocal(const Dim& size, const Mark& mark) const;

  // An optional is its content, or else None().
  ValueId Sequence(SequenceValue sequence);
  ValueId None();
  bool IsTensor(ValueId x) const { return !containers_.contains(x); }
  bool IsNone(ValueId x) const { return !IsTensor(x) && !containers_.at(x); }
  // Null if it is no sequence.
  const SequenceValue* AsSequence(ValueId x) const;

 private:
  struct Sources {
    bool has_data = false;
    bool has_input = false;
    bool has_branch = false;
  };
  using MemoKey = std::pair<std::string, ValueId>;

  Sources Trace(ValueId x);
  // `x` computed from new symbols in the place of what is not known.
  ValueId OnSymbols(ValueId x, int depth);
  ValueId BindEach(ValueId x);

  absl::flat_hash_map<std::string, size_t> symbols_;  // Each with its number. Inputs' have 0.
  absl::flat_hash_map<MemoKey, ValueId> memos_;
  std::vector<MemoKey> memo_order_;
  absl::node_hash_map<ValueId, std::optional<SequenceValue>> containers_;
};

}  // namespace thimble
