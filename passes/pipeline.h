// The graph-to-graph passes, and the order in which they run.
#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// A pass keeps what the graph computes, up to rounding, and says whether it changed anything. It
// may renumber nodes and values. After an error the graph must not be used.
struct Pass {
  std::string_view name;
  std::string_view description;
  absl::StatusOr<bool> (*run)(Graph&, const Target&);
};

// Every pass once, in the order in which the pipeline first runs them.
absl::Span<const Pass> AllPasses();

// The names of the passes that Optimize runs, in order. Some occur more than once.
std::vector<std::string> DefaultPipeline();

struct PipelineOptions {
  // Runs only this many passes, to find by bisection the one that miscompiles a graph.
  int stop_after = std::numeric_limits<int>::max();
  // Verifies the graph after every pass, and not only after the last.
  bool verify_each = false;
};

// Runs the passes that `names` lists, and verifies the result. An unknown name is an
// InvalidArgument error that lists the known ones, and leaves the graph as it was.
absl::Status RunPasses(Graph& graph, const Target& target, absl::Span<const std::string> names,
                       const PipelineOptions& options = {});

// Runs the default pipeline, after which the graph can be lowered for `target`.
absl::Status Optimize(Graph& graph, const Target& target);

}  // namespace thimble
