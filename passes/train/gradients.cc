#include "passes/train/gradients.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "ir/control.h"
#include "ir/status.h"
#include "passes/match.h"
#include "passes/train/backward.h"
#include "passes/train/rules.h"

namespace thimble {
namespace {

// Null if there is none.
GradientRule RuleFor(const Node& node) {
  if (node.attributes.Has("epilogue") || HasNarrowWeights(node.attributes)) return nullptr;
  switch (node.op) {
    case Op::kMap:
      return ScalarOpOf(node) ? MapGradient : nullptr;
    case Op::kBroadcast:
    case Op::kSwapOut:
    case Op::kSwapIn:
      return IdentityGradient;
    case Op::kReshape:
      return ReshapeGradient;
    case Op::kTranspose:
      return TransposeGradient;
    case Op::kSlice:
      return SliceGradient;
    case Op::kPad:
      return PadGradient;
    case Op::kConcat:
      return ConcatGradient;
    case Op::kUnfold:
      return UnfoldGradient;
    case Op::kFold:
      return FoldGradient;
    case Op::kGather:
      return GatherGradient;
    case Op::kScatter:
      return ScatterGradient;
    case Op::kReduce:
      return ReduceGradient;
    case Op::kScan:
      return ScanGradient;
    case Op::kAllReduce:
      return AllReduceGradient;
    case Op::kMatMul:
      return MatMulGradient;
    case Op::kConv:
      return ConvGradient;
    case Op::kPool:
      return PoolGradient;
    case Op::kSoftmax:
      return SoftmaxGradient;
    case Op::kNorm:
      return NormGradient;
    case Op::kAttention:
      return AttentionGradient;
    // These pass no gradient.
    case Op::kConstant:
    case Op::kDims:
    case Op::kIota:
    case Op::kSort:
    // AddGradients refuses these.
    case Op::kBind:
    case Op::kIf:
    case Op::kWhile:
    case Op::kResult:
    // And only training makes these.
    case Op::kMapReduce:
    case Op::kConvInputGrad:
    case Op::kConvFilterGrad:
    case Op::kPoolGrad:
    case Op::kNormGrad:
    case Op::kAttentionGrad:
      break;
  }
  return nullptr;
}

// For each value, whether it has elements that vary smoothly with one of `sources`.
std::vector<bool> Varying(const Graph& graph, absl::Span<const NodeId> order,
                          absl::Span<const ValueId> sources) {
  std::vector<bool> varies(graph.value_count());
  const auto mark = [&](ValueId x) { varies[Index(x)] = ElementCount(graph.shape(x)) != 0; };
  std::ranges::for_each(sources, mark);
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    for (const ValueId x : node.inputs) {
      if (varies[Index(x)] && PassesGradient(graph, node, x)) mark(node.output());
    }
  }
  return varies;
}

}  // namespace

bool PassesGradient(const Graph& graph, const Node& node, ValueId x) {
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  return IsFloat(graph.type(x).dtype) && IsFloat(graph.type(node.output()).dtype) &&
         !(op && IsStepFunction(*op));
}

absl::StatusOr<std::vector<ValueId>> AddGradients(Graph& graph, ValueId y, ValueId dy,
                                                  absl::Span<const ValueId> sources) {
  RETURN_IF_ERROR(RefuseControl(graph, "training"));
  const std::vector<NodeId> order = Ancestors(graph, {y});
  Backward b(graph, Varying(graph, order, sources));
  b.Give(y, dy);
  for (const NodeId id : order | std::views::reverse) {
    const Node& node = graph.node(id);
    b.SetOrigins(node.origins, Role::kGradient);
    const ValueId gradient = b.Take(node.output());
    if (gradient != kNoValue && !IdiomGradient(b, node, gradient)) {
      if (const GradientRule rule = RuleFor(node)) {
        rule(b, node, gradient);
      } else {
        b.Fail(Unsupported(Name(node.op), " has no gradient"));
      }
    }
    RETURN_IF_ERROR(WithContext(b.status(), Describe(node.origins)));
  }
  b.SetOrigins({}, Role::kGradient);
  std::vector<ValueId> gradients;
  gradients.reserve(sources.size());
  for (const ValueId x : sources) {
    const ValueId gradient = b.Take(x);
    gradients.push_back(gradient != kNoValue ? gradient : b.Zeros(graph.type(x)));
  }
  RETURN_IF_ERROR(b.status());
  return gradients;
}

}  // namespace thimble
