// Small questions that rules ask about the values around a node.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "passes/editor.h"

namespace thimble {

constexpr bool Commutes(ScalarOp op) {
  using enum ScalarOp;
  return op == kAdd || op == kMul || op == kMin || op == kMax || op == kEqual || op == kAnd ||
         op == kOr || op == kXor;
}

// The program of a map, the epilogue of another node, or null.
const ScalarProgram* ProgramOf(const Node& node);
// The values that it reads. An epilogue's first is the node's own result.
std::vector<ValueId> ProgramInputs(const Node& node);

// The op of a map that is exactly `op($0, $1, ...)`.
std::optional<ScalarOp> ScalarOpOf(const Node& node);

// The producer of `x` if it is such a map of `op`, else null.
const Node* MatchMap(const Editor& editor, ValueId x, ScalarOp op);

// The producer of `x` if it is a reduce of this kind, else null.
const Node* MatchReduce(const Editor& editor, ValueId x, std::string_view kind);

// The number that every element of `x` is known to be. The only weights that this reads are those
// of one element, as exporters store their scalars.
std::optional<double> MatchScalar(Editor& editor, ValueId x);

// A value and a number that stands beside it.
struct WithScalar {
  ValueId value;
  double scalar;
};

// Matches `op(value, scalar)` in either order, where `value` has the shape of `x`.
std::optional<WithScalar> MatchWithScalar(Editor& editor, ValueId x, ScalarOp op);

// Matches a float `value * scalar` or `value / (1 / scalar)`, with a finite factor that is not 0.
std::optional<WithScalar> MatchScaled(Editor& editor, ValueId x);

// Whether two numbers differ by no more than a few roundings to the float `dtype`.
bool NearlyEqual(double a, double b, DType dtype);

}  // namespace thimble
