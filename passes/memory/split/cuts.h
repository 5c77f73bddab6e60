// The ways in which each op can be computed a part at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "passes/memory/split/footprint.h"

namespace thimble::split {

// Positions along an axis, with the symbols at their bounds. With smaller sizes, a range is what of
// it lies inside the axis, and so may be empty.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// An axis whose `size` is `extent` at the bounds.
struct Axis {
  int index = 0;
  Dim size;
  int64_t extent = 0;

  Dim At(int64_t position) const;
  Dim SizeOf(Range range) const { return At(range.end) - At(range.begin); }
};

Axis AxisOf(const Footprint& footprint, ValueId x, int index);

// What the part [begin, end) reads of an operand: along `axis`, from `begin * scale / divisor +
// low` until `end * scale / divisor + high`, as far as that lies inside.
struct Read {
  Axis axis;
  int64_t scale = 1;
  int64_t divisor = 1;
  int64_t low = 0;
  int64_t high = 0;

  Range For(Range part) const;
};

// One loop of an op, whose turns do not depend on each other.
struct Cut {
  enum class Kind : uint8_t {
    kResult,     // The parts lie side by side along `axis` of the result.
    kReduction,  // Each part has the result's shape, and they are combined.
    kGradients,  // Each part holds a part of each of the gradients of attention.
  };

  Kind kind = Kind::kResult;
  Axis axis;
  // Parts must begin at multiples of this.
  int64_t step = 1;
  // One for each operand. Nothing for one that each part reads whole.
  std::vector<std::optional<Read>> reads;
};

// Only those with room for two parts. Outer axes come first, and reductions last.
std::vector<Cut> CutsOf(const Footprint& footprint, const Node& node);

// The one along an axis of the result.
std::optional<Cut> CutAlong(const Footprint& footprint, const Node& node, int axis);

// The attributes of the node that computes `part`, from operands that are cut to match. For a
// reduction it has no epilogue, and a mean is a sum.
Attributes PartAttributes(const Footprint& footprint, const Node& node, const Cut& cut, Range part);

// The shape that a reduce or a map_reduce reduces.
Shape ReducedShape(const Graph& graph, const Node& node);

}  // namespace thimble::split
