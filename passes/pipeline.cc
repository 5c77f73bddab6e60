#include "passes/pipeline.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/control.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "passes/choose_layout.h"
#include "passes/cse.h"
#include "passes/dead_code.h"
#include "passes/fold_batch_norm.h"
#include "passes/fold_constants.h"
#include "passes/fuse_epilogues.h"
#include "passes/fuse_maps.h"
#include "passes/hoist_slices.h"
#include "passes/legalize.h"
#include "passes/narrow_weights.h"
#include "passes/recognize_attention.h"
#include "passes/recognize_gelu.h"
#include "passes/recognize_norm.h"
#include "passes/recognize_softmax.h"
#include "passes/schedule.h"
#include "passes/simplify.h"
#include "passes/simplify_attention.h"
#include "passes/unfuse.h"

namespace thimble {
namespace {

template <absl::StatusOr<bool> (*kPass)(Graph&)>
absl::StatusOr<bool> AnyTarget(Graph& graph, const Target&) {
  return kPass(graph);
}

constexpr auto kPasses = std::to_array<Pass>({
    {"dead-code", "Remove what no output depends on", AnyTarget<RemoveDeadCode>},
    {"unfuse", "Split programs and epilogues into maps of one op", AnyTarget<Unfuse>},
    {"fold-constants", "Compute small results of literals", AnyTarget<FoldConstants>},
    {"simplify", "Remove identities, and merge chains of views and casts", AnyTarget<Simplify>},
    {"cse", "Merge equal nodes", AnyTarget<EliminateCommonSubexpressions>},
    {"gelu", "Recognise GELU in its erf and tanh forms", AnyTarget<RecognizeGelu>},
    {"softmax", "Recognise a spelled-out softmax", AnyTarget<RecognizeSoftmax>},
    {"attention", "Recognise attention", AnyTarget<RecognizeAttention>},
    {"layout", "Run conv and pool channels-last if the target prefers it", ChooseLayout},
    {"simplify-attention", "Move scales, repeated heads and broadcasts into attention",
     AnyTarget<SimplifyAttention>},
    {"norm", "Recognise layer and RMS normalisation", AnyTarget<RecognizeNorm>},
    {"hoist-slices", "Compute only the rows that a slice keeps", AnyTarget<HoistSlices>},
    {"fold-batch-norm", "Move per-channel factors and offsets into weights and one bias",
     AnyTarget<FoldBatchNorm>},
    {"legalize", "Replace the composites and types that the target lacks", Legalize},
    {"narrow-weights", "Keep weights of 16 bits or fewer in their own type", KeepWeightsNarrow},
    {"fuse-epilogues", "Move maps into the matmul, conv, pool or norm before them", FuseEpilogues},
    {"fuse-maps", "Merge chains of maps", AnyTarget<FuseMaps>},
    {"schedule", "Order the nodes so that few bytes are live at once", AnyTarget<Schedule>},
});

// Passes see one graph, and take a branch or a loop for an op that they do not know.
absl::Status RunWithBodies(const Pass& pass, Graph& graph, const Target& target) {
  RETURN_IF_ERROR(pass.run(graph, target).status());
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    Node& node = graph.node(static_cast<NodeId>(i));
    for (const std::string_view key : BodyKeys(node)) {
      Graph body = node.attributes.GetBody(key);
      RETURN_IF_ERROR(WithContext(RunWithBodies(pass, body, target), Describe(node.origins)));
      graph.weights_read.merge(std::exchange(body.weights_read, {}));
      node.attributes.Set(key, Subgraph(std::move(body)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<const Pass*> FindPass(std::string_view name) {
  const auto* found = std::ranges::find(kPasses, name, &Pass::name);
  if (found != kPasses.end()) return found;
  std::string known;
  for (const Pass& pass : kPasses) absl::StrAppend(&known, known.empty() ? "" : ", ", pass.name);
  return Invalid("there is no pass '", name, "'; the passes are ", known);
}

}  // namespace

absl::Span<const Pass> AllPasses() { return kPasses; }

std::vector<std::string> DefaultPipeline() {
  return {// One spelling for each thing, so that patterns need know only that one.
          "dead-code", "unfuse", "fold-constants", "simplify", "cse",
          // Patterns, before the layout moves transposes into them.
          "gelu", "softmax", "attention", "layout", "simplify", "cse",
          // These need the transposes gone. A norm over channels is now over the last axis.
          "simplify-attention", "norm", "hoist-slices", "fold-batch-norm",
          // From here on, every node is one that the target can run.
          "legalize", "unfuse", "simplify", "fold-constants", "narrow-weights", "cse",
          // Epilogues go first, as they save a whole trip through memory.
          "fuse-epilogues", "fuse-maps", "schedule"};
}

absl::Status RunPasses(Graph& graph, const Target& target, absl::Span<const std::string> names,
                       const PipelineOptions& options) {
  std::vector<const Pass*> passes;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const Pass* pass, FindPass(name));
    if (std::ssize(passes) < options.stop_after) passes.push_back(pass);
  }
  for (const Pass* pass : passes) {
    const std::string context = absl::StrCat("pass '", pass->name, "'");
    RETURN_IF_ERROR(WithContext(RunWithBodies(*pass, graph, target), context));
    if (options.verify_each) RETURN_IF_ERROR(WithContext(Verify(graph), "after " + context));
  }
  return WithContext(Verify(graph), "after the passes");
}

absl::Status Optimize(Graph& graph, const Target& target) {
  return RunPasses(graph, target, DefaultPipeline());
}

}  // namespace thimble
