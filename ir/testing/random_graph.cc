#include "ir/testing/random_graph.h"

#include "absl/strings/str_cat.h"
#include "ir/testing/draft.h"

namespace thimble {

Graph RandomGraph(uint64_t seed) {
  Graph graph;
  random_graph::Draft draft(graph, seed);
  const int64_t steps = draft.random.Int(2, 9);
  for (int64_t i = 0; i < steps; ++i) {
    const bool layer = draft.random.OneIn(3);
    draft.SetOrigins({{absl::StrCat("step", i), layer ? "Layer" : "Primitive"}});
    draft.Keep(layer ? AddRandomLayer(draft) : AddRandomPrimitive(draft));
  }
  draft.Finish();
  return graph;
}

}  // namespace thimble
