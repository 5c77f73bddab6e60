// How much memory the values and steps of a graph take, with its symbols at their bounds.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace thimble::split {

class Footprint {
 public:
  // `bounds` must name every symbol, and both arguments outlive the footprint.
  Footprint(const Graph& graph, const DimValues& bounds);

  const Graph& graph() const { return graph_; }
  int64_t AtBounds(const Dim& size) const { return size.Substitute(bounds_).value(); }
  const Ints& shape(ValueId x) const { return entries_[Index(x)].shape; }
  int64_t bytes(ValueId x) const { return entries_[Index(x)].bytes; }

  // The value in whose memory `x` lies: itself, unless it is a view of what is not constant.
  ValueId owner(ValueId x) const { return entries_[Index(x)].owner; }
  // The bytes of that memory, or 0 if it is an input or an output of the graph.
  int64_t HeldBytes(ValueId x) const;
  // What a step holds for one operand, or 0 if an earlier operand lies in the same memory.
  int64_t OperandBytes(const Node& node, size_t input) const;
  // 0 for a node that is no step.
  int64_t StepBytes(const Node& node) const;

  // Whether `node` takes rows of a weight, which can be read one by one.
  bool GathersRows(const Node& node) const;

 private:
  struct Entry {
    Ints shape;
    int64_t bytes = 0;
    ValueId owner = kNoValue;
    bool is_port = false;
  };

  const Graph& graph_;
  const DimValues& bounds_;
  std::vector<Entry> entries_;
};

}  // namespace thimble::split
