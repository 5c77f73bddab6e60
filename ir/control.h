// What passes, the evaluator and lowering need to know of bind, if and while. ir/op.h defines them.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace thimble {

// How deep branches and loops may nest.
inline constexpr int kMaxBodyDepth = 64;

// The types of the results of an if or a while that the op table accepts.
std::vector<TensorType> ResultTypes(const Node& node);

// Symbols, each with the size that it takes.
struct Assignment {
  Shape symbols;
  Shape values;
};

// For each of `symbols` that stands on its own in `pattern`, the size in its place in `actual`.
void MatchSymbols(absl::Span<const Dim> symbols, absl::Span<const Dim> pattern,
                  absl::Span<const Dim> actual, Assignment& assignment);

// The last in the graph's order of the binders that the requirement waits for, or kNoValue.
ValueId LastBinder(const Graph& graph, const Requirement& requirement);

// The attributes of `node` that hold a body.
std::vector<std::string_view> BodyKeys(const Node& node);

// Whether the graph has a bind, an if or a while.
bool HasControl(const Graph& graph);

// Unimplemented, with the first node named, if the graph has a bind, an if or a while. `job` is
// what cannot do with them, such as "training".
absl::Status RefuseControl(const Graph& graph, std::string_view job);

}  // namespace thimble
