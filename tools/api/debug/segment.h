// Cuts the part of a graph that computes one tensor from others whose real values are known.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble {

// A graph with values for its inputs. Its first output is the one in question.
struct Problem {
  Graph graph;
  std::vector<Tensor> inputs;
};

// What a run has shown.
struct RunValues {
  std::vector<Tensor> inputs;
  TensorMap named;  // In ONNX's layout.
  DimValues dims;
};

// An ONNX tensor, or the output of the graph that has this name.
struct TensorRef {
  std::string name;
  bool is_output = false;
};

// `tensor` transposed by `perm`, or as it is if that is empty.
absl::StatusOr<Tensor> Transposed(const Tensor& tensor, const Ints& perm);

class Cutter {
 public:
  // Both must outlive it. The graph may be the model after any number of passes.
  Cutter(const Graph& graph, const RunValues& values);

  // The value that stands for `tensor`, or kNoValue.
  ValueId Find(const TensorRef& tensor) const { return Locate(tensor).value; }

  // What computes `tensor`, in ONNX's layout, from the nearest known values.
  absl::StatusOr<Problem> Cut(const TensorRef& tensor) { return Build(tensor, 0, false); }
  // The same from further back, across `depth` known values on each path. Values that others use
  // too are further outputs, since that decides what a pass may do with them.
  absl::StatusOr<Problem> CutWithContext(const TensorRef& tensor, int depth) {
    return Build(tensor, depth, true);
  }

 private:
  struct Place {
    ValueId value = kNoValue;
    Ints perm;
  };

  Place Locate(const TensorRef& tensor) const;
  const TensorName* KnownName(ValueId value) const;
  std::vector<NodeId> Reach(ValueId root, int depth, const std::set<std::string>& rebound) const;
  std::vector<NodeId> Select(ValueId root, int depth) const;
  absl::Status AddLeaf(ValueId value, Problem& problem);
  absl::Status AddSizes(Problem& problem) const;
  void AddSharedValues(absl::Span<const NodeId> nodes, ValueId root, Graph& cut) const;
  absl::StatusOr<Problem> Build(const TensorRef& tensor, int depth, bool with_context);

  const Graph& graph_;
  const RunValues& values_;
  absl::flat_hash_map<std::string, Place> places_;
  absl::flat_hash_map<ValueId, size_t> input_positions_;
  std::set<std::string> symbols_;  // Those of the inputs and of the graph's own binders.
  std::vector<ValueId> mapped_;    // Kept, so that a cut takes time by its own size.
};

}  // namespace thimble
