// Computes a part of a constant from just the parts of its recipe that it depends on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/lower/box.h"

namespace thimble {

// A box passes through maps, transposes, reshapes, broadcasts, slices, concats and pads, down to
// ranged reads of the weights. Any other op is computed whole, once, and kept.
class Recipe {
 public:
  // `value` must be constant and not empty, and `graph` must outlive the recipe.
  Recipe(const Graph& graph, ValueId value);

  // The same bits as that box of EvaluateConstant's result.
  absl::StatusOr<Tensor> Compute(const Box& box);

  // The most that Compute holds for `box`, its result included, beyond kept_bytes().
  int64_t PeakBytes(const Box& box) const;
  // An upper bound on what the ops that are computed whole need.
  int64_t kept_bytes() const { return kept_bytes_; }

 private:
  struct Entry {
    const Node* node;
    Ints shape;
    std::vector<int> inputs;  // Positions in `entries_`. None for an op that is computed whole.
    std::optional<Tensor> whole;
  };
  // What one call of Compute needs of an entry.
  struct Demand {
    std::optional<Box> box;
    std::vector<std::optional<Box>> inputs;
    int readers = 0;
  };

  std::vector<Demand> Demands(const Box& box) const;
  absl::StatusOr<Tensor> ComputeLeaf(Entry& entry, const Box& box);
  int64_t Bytes(const Entry& entry, const Box& box) const;

  const Graph* graph_;
  std::vector<Entry> entries_;  // Each stands after its inputs, and the result is the last.
  int64_t kept_bytes_ = 0;
};

}  // namespace thimble
