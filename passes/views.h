// The algebra of ops that only rename positions.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace thimble {

// The value that `x` is a view of, through any number of views, or else `x`.
ValueId SourceOf(const Graph& graph, ValueId x);

// The permutation of a transpose, or of a reshape that only moves axes of size 1.
std::optional<Ints> AsTranspose(const Graph& graph, const Node& node);

// Whether transposing `shape` by `perm` leaves the elements in their order.
bool MovesOnlyUnitAxes(const Shape& shape, const Ints& perm);

// Spells reshape(transpose(x, perm), target) as transpose(reshape(transpose(x, inner), shape),
// outer), where `inner` only orders the axes that the reshape merges with each other.
struct Regrouping {
  Ints inner;
  Shape shape;
  Ints outer;
};
// Nothing if `outer` would be the identity, or if the sizes cannot be told to match.
std::optional<Regrouping> Regroup(const Shape& x, const Ints& perm, const Shape& target);

}  // namespace thimble
