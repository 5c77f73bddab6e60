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
  if (HasNarrowWeights(attributes)) {
    return eval::WithNarrowWeights(call, op == Op::kConv ? eval::Conv : eval::MatMul);
  }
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
    case Op::kBind: case Op::kIf: case Op::kWhile: case Op::kResult:
      return Invalid("it runs only as part of a graph");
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
    std::vector<ValueId> binders;
    size_t next_input = 0;
  };
  std::vector<Visit> stack;
  const auto read = [&](ValueId value) {
    const Node* producer = graph.producer(value);
    if (++schedule.reads[value] == 1 && producer != nullptr) {
      stack.push_back({producer, graph.BindersOf(*producer)});
    }
  };
  for (const ValueId root : roots) {
    read(root);
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.next_input < top.node->inputs.size()) {
        read(top.node->inputs[top.next_input++]);
      } else if (!top.binders.empty()) {
        const ValueId binder = top.binders.back();
        top.binders.pop_back();
        read(binder);
      } else {
        schedule.nodes.push_back(top.node);
        stack.pop_back();
      }
    }
  }
  return schedule;
}

// Checks those of `open` whose symbols all have values, and removes them.
absl::Status Settle(std::vector<Requirement>& open, const DimValues& dims) {
  absl::Status status;
  std::erase_if(open, [&](const Requirement& requirement) {
    if (!IsStatic({requirement.a.Substitute(dims), requirement.b.Substitute(dims)})) return false;
    status.Update(CheckRequirements({requirement}, dims));
    return true;
  });
  return status;
}

absl::StatusOr<std::vector<Tensor>> RunNodes(const Graph& graph, absl::Span<const ValueId> roots,
                                             absl::flat_hash_map<ValueId, Tensor> live,
                                             DimValues dims,
                                             std::vector<Requirement> requirements = {}) {
  RETURN_IF_ERROR(Settle(requirements, dims));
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
  absl::flat_hash_map<ValueId, std::vector<Tensor>> results;
  const auto compute = [&](const Node& node) -> absl::StatusOr<Tensor> {
    std::vector<Tensor> inputs = take(node.inputs);
    if (!IsControl(node.op)) return EvaluateOp(node.op, node.attributes.Substitute(dims), inputs);
    if (node.op == Op::kResult) return results[node.inputs[0]][node.attributes.GetInt("index")];
    ASSIGN_OR_RETURN(eval::Results given, node.op == Op::kBind ? eval::Bind(node, inputs[0], dims)
                                          : node.op == Op::kIf
                                              ? eval::If(node, std::move(inputs), dims)
                                              : eval::While(node, std::move(inputs), dims));
    RETURN_IF_ERROR(Settle(requirements, dims));
    results[node.output()] = std::move(given.tensors);
    return Tensor::Of<int64_t>({}, {given.value});
  };
  for (const Node* node : schedule.nodes) {
    absl::StatusOr<Tensor> result = compute(*node);
    if (!result.ok()) return WithContext(result.status(), Describe(node->origins));
    live[node->output()] = *std::move(result);
  }
  return take(roots);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> eval::RunBody(const Graph& body,
                                                  absl::Span<const Tensor> inputs,
                                                  const DimValues& dims) {
  absl::flat_hash_map<ValueId, Tensor> given;
  for (size_t i = 0; i < inputs.size(); ++i) given[body.inputs()[i].value] = inputs[i];
  ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                   RunNodes(body, body.Roots(), std::move(given), dims, body.requirements));
  outputs.resize(body.outputs.size());
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph, absl::Span<const Tensor> inputs) {
  ASSIGN_OR_RETURN(const DimValues dims, BindSymbols(graph.signature(), inputs));
  return eval::RunBody(graph, inputs, dims);
}

absl::StatusOr<Tensor> EvaluateConstant(const Graph& graph, ValueId value) {
  if (Index(value) >= graph.value_count() || !graph.value(value).is_constant) {
    return Invalid("expected a value that depends on no input and no symbolic size");
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> results, RunNodes(graph, {value}, {}, {}));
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
