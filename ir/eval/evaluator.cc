#include "ir/eval/evaluator.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/log.h"
#include "ir/eval/ops.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::StatusOr<Tensor> Dispatch(Op op, const eval::Call& call) {
  const absl::Span<const Tensor> in = call.inputs;
  const Attributes& attributes = call.attributes;
  switch (op) {
      // clang-format off
    case Op::kConstant: return attributes.GetConstant("value").Load();
    case Op::kDims: return Tensor::Of<int64_t>(call.shape, call.Sizes("values"));
    case Op::kIota: return eval::Iota(call);
    case Op::kMap: return eval::Map(attributes.GetProgram("program"), in, call.shape);
    case Op::kReshape: return in[0].Reshaped(call.shape);
    case Op::kTranspose: return eval::Transpose(in[0], attributes.GetInts("perm"));
    case Op::kBroadcast: return eval::Broadcast(in[0], call.shape);
    case Op::kSlice: return eval::Slice(call);
    case Op::kPad: return eval::Pad(in[0], in[1], call.Sizes("low"), call.Sizes("high"));
    case Op::kConcat: return eval::Concat(call);
    case Op::kUnfold: return eval::Unfold(call);
    case Op::kFold: return eval::Fold(call);
    case Op::kGather: return eval::Gather(call);
    case Op::kScatter: return eval::Scatter(call);
    case Op::kReduce: return eval::Reduce(call);
    case Op::kScan: return eval::Scan(call);
    case Op::kSort: return eval::Sort(call);
    case Op::kMatMul: return eval::MatMul(call);
    case Op::kAllReduce: case Op::kSwapOut: case Op::kSwapIn: return in[0];
    case Op::kConv: return eval::Conv(call);
    case Op::kPool: return eval::Pool(call);
    case Op::kSoftmax: return eval::Softmax(call);
    case Op::kNorm: return eval::Norm(call);
    case Op::kAttention: return eval::Attention(call);
    case Op::kMapReduce: return eval::MapReduce(call);
    case Op::kConvInputGrad: return eval::ConvInputGrad(call);
    case Op::kConvFilterGrad: return eval::ConvFilterGrad(call);
    case Op::kPoolGrad: return eval::PoolGrad(call);
    case Op::kNormGrad: return eval::NormGrad(call);
    case Op::kAttentionGrad: return eval::AttentionGrad(call);
      // clang-format on
  }
  LOG(FATAL) << "no such op";
}

// The nodes whose results `roots` read, directly or not. Depth first, so that a weight is loaded
// just before its first use wherever it stands in the graph. Control edges do not change values,
// and may lead out of a recipe, so they are not followed.
struct Schedule {
  std::vector<const Node*> nodes;
  // How often each value is read, by a node or as a root.
  absl::flat_hash_map<ValueId, int> reads;
};

Schedule MakeSchedule(const Graph& graph, absl::Span<const ValueId> roots) {
  Schedule schedule;
  struct Visit {
    const Node* node;
    size_t next_input = 0;
  };
  std::vector<Visit> stack;
  const auto read = [&](ValueId value) {
    const Node* producer = graph.producer(value);
    if (++schedule.reads[value] == 1 && producer != nullptr) stack.push_back({producer});
  };
  for (const ValueId root : roots) {
    read(root);
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.next_input < top.node->inputs.size()) {
        read(top.node->inputs[top.next_input++]);
      } else {
        schedule.nodes.push_back(top.node);
        stack.pop_back();
      }
    }
  }
  return schedule;
}

absl::StatusOr<std::vector<Tensor>> Run(const Graph& graph, absl::Span<const ValueId> roots,
                                        absl::flat_hash_map<ValueId, Tensor> live,
                                        const DimValues& dims) {
  Schedule schedule = MakeSchedule(graph, roots);
  const auto take = [&](absl::Span<const ValueId> values) {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const ValueId value : values) {
      tensors.push_back(live.at(value));
      if (--schedule.reads[value] == 0) live.erase(value);
    }
    return tensors;
  };
  for (const Node* node : schedule.nodes) {
    absl::StatusOr<Tensor> result =
        EvaluateOp(node->op, node->attributes.Substitute(dims), take(node->inputs));
    if (!result.ok()) return WithContext(result.status(), Describe(node->origins));
    live[node->output()] = *std::move(result);
  }
  return take(roots);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph, absl::Span<const Tensor> inputs) {
  ASSIGN_OR_RETURN(const DimValues dims, BindSymbols(graph.signature(), inputs));
  absl::flat_hash_map<ValueId, Tensor> given;
  for (size_t i = 0; i < inputs.size(); ++i) given[graph.inputs()[i].value] = inputs[i];
  std::vector<ValueId> roots;
  roots.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) roots.push_back(output.value);
  return Run(graph, roots, std::move(given), dims);
}

absl::StatusOr<Tensor> EvaluateConstant(const Graph& graph, ValueId value) {
  if (Index(value) >= graph.value_count() || !graph.value(value).is_constant) {
    return Invalid("expected a value that depends on no input and no symbolic size");
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> results, Run(graph, {value}, {}, {}));
  return std::move(results[0]);
}

absl::StatusOr<Tensor> ReadConstant(Graph& graph, ValueId value) {
  ASSIGN_OR_RETURN(Tensor result, EvaluateConstant(graph, value));
  for (const Node* node : MakeSchedule(graph, {value}).nodes) {
    if (node->op != Op::kConstant) continue;
    const Constant& leaf = node->attributes.GetConstant("value");
    if (!leaf.is_literal()) graph.weights_read.insert(leaf.name());
  }
  return result;
}

absl::StatusOr<Tensor> EvaluateOp(Op op, const Attributes& attributes,
                                  absl::Span<const Tensor> inputs) {
  for (const auto& [key, value] : attributes) {
    const Shape* sizes = std::get_if<Shape>(&value);
    if (sizes != nullptr && !IsStatic(*sizes)) {
      return Invalid(Name(op), ": ", key, "=", ToString(*sizes), " holds a symbol with no value");
    }
  }
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Tensor& input : inputs) types.push_back(input.type());
  // With every size known, the type rules also catch the ranges that symbols left open.
  ASSIGN_OR_RETURN(const TensorType type, InferType(op, types, attributes));
  const size_t own = inputs.size() - EpilogueOperandCount(attributes);
  const eval::Call call = {inputs.first(own), attributes, type.dtype, Evaluate(type.shape, {})};
  const bool checks_indices = op == Op::kGather || op == Op::kScatter;
  if (ElementCount(call.shape) == 0 && !checks_indices)
    return Tensor::Zeros(call.dtype, call.shape);

  ASSIGN_OR_RETURN(Tensor result, WithContext(Dispatch(op, call), Name(op)));
  if (!attributes.Has("epilogue")) return result;
  std::vector<Tensor> operands = {std::move(result)};
  operands.insert(operands.end(), inputs.begin() + own, inputs.end());
  return eval::Map(attributes.GetProgram("epilogue"), operands, call.shape);
}

}  // namespace thimble
