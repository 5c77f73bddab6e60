#include "ir/onnx/importer.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/onnx/lowerings.h"
#include "ir/onnx/needs.h"
#include "ir/onnx/parse.h"
#include "ir/onnx/unsupported.h"
#include "ir/onnx/wire.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Functions can call themselves, or each other so often that a small file never ends.
constexpr int kMaxNesting = 64;
constexpr int64_t kMaxNodes = 1 << 21;

using Values = std::vector<ValueId>;
using TensorPtr = std::shared_ptr<const OnnxTensor>;

// The names that the nodes of one graph or function see.
struct Scope {
  const Scope* outer = nullptr;  // Of a body. A function sees only its own names.
  int64_t opset = 0;
  int depth = 0;
  OnnxAttributes attributes;  // Of the function's call.
  // Put before the names inside a function of the model, which repeat with each call.
  std::string prefix;
  // Inside a function of the standard, all stands for the calling node, and nothing has a name.
  bool is_standard = false;
  bool is_body = false;
  absl::flat_hash_map<std::string, ValueId> values;
  absl::flat_hash_map<std::string_view, TensorPtr> initializers;
};

// `node` with each reference replaced by the call's attribute, or dropped if the call has none.
OnnxNode ResolveReferences(OnnxNode node, const OnnxAttributes& given) {
  OnnxAttributes resolved;
  for (auto& [name, attribute] : node.attributes) {
    const auto* reference = std::get_if<OnnxAttributeReference>(&attribute);
    if (reference == nullptr) {
      resolved.emplace(name, std::move(attribute));
    } else if (const auto found = given.find(reference->name); found != given.end()) {
      resolved.emplace(name, found->second);
    }
  }
  node.attributes = std::move(resolved);
  return node;
}

absl::Status CheckOpset(int64_t opset) {
  if (opset < 1) return Invalid("the model names no opset for the default domain");
  if (opset <= kNewestOpset) return absl::OkStatus();
  return Unsupported("opset ", opset, " is newer than the newest supported, ", kNewestOpset);
}

absl::Status TooManyNodes() {
  return Unsupported("with its functions inlined and its loops unrolled, the model is past the ",
                     "limit of ", kMaxNodes, " nodes");
}

// How many nodes `graph` has at least once its functions are inlined, up to just past the limit.
int64_t LeastNodes(const OnnxModel& model, const OnnxGraph& graph, int depth,
                   absl::flat_hash_map<const OnnxGraph*, int64_t>& counted) {
  if (const auto [entry, is_new] = counted.emplace(&graph, 0); !is_new) return entry->second;
  int64_t count = std::ssize(graph.nodes);
  for (const OnnxNode& node : graph.nodes) {
    const auto function = model.functions.find(node.op);
    if (function == model.functions.end() || depth == kMaxNesting) continue;
    count += LeastNodes(model, function->second.body, depth + 1, counted);
  }
  return counted[&graph] = std::min(count, kMaxNodes + 1);
}

class Importer {
 public:
  Importer(const OnnxModel& model, std::shared_ptr<const ByteSource> source, RunTime& run,
           TrainingNotes* training)
      : model_(model),
        run_(run),
        b_(run.b),
        known_(run.known),
        tensors_(std::move(source)),
        training_(training) {
    for (const TensorPtr& tensor : model.graph.initializers) weight_names_.insert(tensor->name);
  }

  // Returns the graph's outputs. `scope` holds its inputs.
  absl::StatusOr<Values> ImportGraph(const OnnxGraph& graph, Scope& scope) {
    if (scope.depth > kMaxNesting) {
      return Invalid("functions and branches nest more than ", kMaxNesting, " deep");
    }
    ASSIGN_OR_RETURN(const std::vector<const OnnxNode*> order, SortNodes(graph));
    for (const TensorPtr& tensor : graph.initializers) scope.initializers[tensor->name] = tensor;
    for (const OnnxNode* node : order) {
      const Origin origin = {scope.prefix + node->name, node->op};
      if (!scope.is_standard) b_.SetOrigins({origin});
      const absl::Status status = ImportNode(ResolveReferences(*node, scope.attributes), scope);
      if (status.ok()) continue;
      return WithContextAndNeeds(status, scope.is_standard
                                             ? absl::StrCat(node->op, " in its definition")
                                             : Describe({Origin{node->name, node->op}}));
    }
    Values outputs;
    for (const OnnxPort& output : graph.outputs) {
      // A function of the standard defines only the outputs that its call asks for.
      const bool absent =
          scope.is_standard && !scope.is_body && !scope.values.contains(output.name);
      ASSIGN_OR_RETURN(outputs.emplace_back(), absent ? kNoValue : Lookup(output.name, scope));
    }
    return outputs;
  }

 private:
  absl::Status ImportNode(const OnnxNode& node, Scope& scope);

  absl::StatusOr<ValueId> Lookup(std::string_view name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) {
        return found->second;
      }
      if (const auto found = scope->initializers.find(name); found != scope->initializers.end()) {
        ASSIGN_OR_RETURN(const ValueId weight,
                         WithContext(Weight(found->second, name, /*reserved=*/scope->depth == 0),
                                     absl::StrCat("initializer '", name, "'")));
        AddName(weight, name, *scope);
        return weight;
      }
    }
    return Invalid("tensor '", name, "' is no input, initializer or output of a node");
  }

  void AddName(ValueId value, std::string_view name, const Scope& scope) {
    if (scope.is_standard) return;
    std::string full = absl::StrCat(scope.prefix, name);
    if (named_.emplace(value, full).second) {
      b_.graph().value(value).names.push_back({std::move(full)});
    }
  }

  // Weights are told apart by name, so all but the main graph's initializers may need a new one.
  absl::StatusOr<ValueId> Weight(const TensorPtr& tensor, std::string_view name, bool reserved) {
    if (const auto found = weights_.find(tensor); found != weights_.end()) return found->second;
    std::string unique(name);
    while (unique.empty() || (!reserved && !weight_names_.insert(unique).second)) {
      absl::StrAppend(&unique, "#", weights_.size());
    }
    ASSIGN_OR_RETURN(Constant constant, tensors_.Weight(*tensor, std::move(unique)));
    return weights_[tensor] = b_.Const(std::move(constant));
  }

  absl::StatusOr<ValueId> ImportConstant(const OnnxNode& node, OnnxCall& call, const Scope& scope) {
    if (node.attributes.size() != 1 || node.outputs.size() != 1 || !node.inputs.empty()) {
      return Invalid("expected no input, one attribute and one output");
    }
    const auto& [name, attribute] = *node.attributes.begin();
    if (name == "value_int") return b_.DimScalar(call.Int(name));
    if (name == "value_ints") return b_.Dims(ToShape(call.IntList(name)));
    if (name == "value_float") return b_.Scalar(DType::kF32, call.Float(name));
    if (name == "value_floats") {
      const std::vector<double> wide = call.FloatList(name);
      const std::vector<float> values(wide.begin(), wide.end());
      return b_.Literal(Tensor::Of<float>({std::ssize(values)}, values));
    }
    const auto* tensor = std::get_if<TensorPtr>(&attribute);
    if (tensor == nullptr) return Unsupported("attribute '", name, "' is not supported");
    const int64_t bytes = (OnnxTypeBits((*tensor)->type) + 7) / 8;
    if (bytes > 0 && ElementCount((*tensor)->shape) > kMaxInlinePayload / bytes) {
      return Weight(*tensor, scope.prefix + node.outputs[0], /*reserved=*/false);
    }
    ASSIGN_OR_RETURN(Tensor value, tensors_.Load(**tensor));
    return b_.Literal(std::move(value));
  }

  absl::StatusOr<Values> InlineBody(const OnnxGraph& body, const Values& inputs,
                                    const OnnxNode& node, const Scope& scope) {
    RETURN_IF_ERROR(CountNode());
    RETURN_IF_ERROR(CheckOpsSupported(model_, body));
    Scope inner = {.outer = &scope,
                   .opset = scope.opset,
                   .depth = scope.depth + 1,
                   .attributes = scope.attributes,
                   .prefix = scope.prefix,
                   .is_standard = scope.is_standard,
                   .is_body = true};
    for (size_t i = 0; i < inputs.size(); ++i) inner.values[body.inputs[i].name] = inputs[i];
    absl::StatusOr<Values> outputs = ImportGraph(body, inner);
    if (!scope.is_standard) b_.SetOrigins({{scope.prefix + node.name, node.op}});
    return outputs;
  }

  absl::Status CountNode() {
    return ++node_count_ <= kMaxNodes ? absl::OkStatus() : TooManyNodes();
  }

  absl::StatusOr<Values> InlineFunction(const OnnxFunction& function, const OnnxNode& node,
                                        const OnnxCall& call, const Scope& scope) {
    const std::vector<OnnxPort>& parameters = function.body.inputs;
    if (node.inputs.size() > parameters.size()) {
      return Invalid("takes at most ", parameters.size(), " inputs, but has ", node.inputs.size());
    }
    Scope inner = {.opset = function.opset != 0 ? function.opset : scope.opset,
                   .depth = scope.depth + 1,
                   .attributes = node.attributes,
                   .prefix = absl::StrCat(scope.prefix, node.name, "/"),
                   .is_standard = scope.is_standard || call.uses_standard_function()};
    inner.attributes.insert(function.defaults.begin(), function.defaults.end());
    for (size_t i = 0; i < parameters.size(); ++i) {
      inner.values[parameters[i].name] = call.Has(i) ? call.inputs()[i] : kNoValue;
    }
    return ImportGraph(function.body, inner);
  }

  absl::StatusOr<Values> InlineStandard(const OnnxNode& node, const OnnxCall& call,
                                        const Scope& scope) {
    std::vector<std::optional<TensorType>> types;
    for (const ValueId input : call.inputs()) {
      types.push_back(input == kNoValue ? std::nullopt : std::optional(b_.type(input)));
    }
    const absl::StatusOr<OnnxFunction> function = StandardFunction(node, scope.opset, types);
    if (function.ok()) return InlineFunction(*function, node, call, scope);
    // Some definitions exist only for fixed sizes.
    for (const std::optional<TensorType>& type : types) {
      if (type && absl::IsUnimplemented(function.status())) {
        RETURN_IF_ERROR(FixedSizes(type->shape).status());
      }
    }
    return function.status();
  }

  absl::StatusOr<Values> Lower(const OnnxNode& node, OnnxCall& call, const Scope& scope) {
    if (const auto found = model_.functions.find(node.op); found != model_.functions.end()) {
      return InlineFunction(found->second, node, call, scope);
    }
    // The ops of other domains have one meaning in all their versions.
    if (node.op.find('.') == std::string::npos) RETURN_IF_ERROR(CheckOpset(scope.opset));
    if (node.op == "Constant") {
      ASSIGN_OR_RETURN(const ValueId value, ImportConstant(node, call, scope));
      return Values{value};
    }
    const OnnxLowering* lowering = FindLowering(node.op);
    if (lowering == nullptr) return Unsupported("unsupported op");
    RETURN_IF_ERROR(RunLowering(*lowering, node, call));
    return call.uses_standard_function() ? InlineStandard(node, call, scope) : call.outputs();
  }

  const OnnxModel& model_;
  RunTime& run_;
  Builder& b_;
  KnownValues& known_;
  OnnxTensorStore tensors_;
  TrainingNotes* training_;
  absl::flat_hash_map<TensorPtr, ValueId> weights_;
  absl::flat_hash_set<std::string> weight_names_;
  absl::flat_hash_set<std::pair<ValueId, std::string>> named_;
  int64_t node_count_ = 0;
};

absl::Status Importer::ImportNode(const OnnxNode& node, Scope& scope) {
  RETURN_IF_ERROR(CountNode());
  Values inputs;
  for (const std::string& name : node.inputs) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), name.empty() ? kNoValue : Lookup(name, scope));
  }
  const DType first = inputs.empty() ? DType::kF32 : b_.dtype(inputs[0]);
  const OnnxLowering* lowering = FindLowering(node.op);
  const bool widens =
      IsNarrowFloat(first) && lowering != nullptr && lowering->intermediates == OnnxLowering::kWide;
  for (ValueId& input : inputs) {
    if (widens && b_.dtype(input) == first) input = b_.Cast(input, DType::kF32);
  }
  const auto inline_body = [&](const OnnxGraph& body, const Values& arguments) {
    return InlineBody(body, arguments, node, scope);
  };
  OnnxCall call(run_, tensors_, node, scope.opset, std::move(inputs), training_, inline_body);
  ASSIGN_OR_RETURN(Values outputs, Lower(node, call, scope));
  for (ValueId& output : outputs) {
    if (widens && output != kNoValue) output = b_.Cast(output, first);
  }
  RETURN_IF_ERROR(b_.status());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    if (i >= outputs.size() || outputs[i] == kNoValue) {
      return Invalid("has no output ", i, " to give tensor '", name, "'");
    }
    const ValueId value = known_.Simplify(outputs[i]);
    RETURN_IF_ERROR(b_.status());
    for (const Dim& size : b_.shape(value)) {
      if (IsUnwieldy(size)) return NeedsFixedSize(size);
    }
    scope.values[name] = value;
    if (run_.IsTensor(value)) AddName(value, name, scope);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ImportNodes(const OnnxModel& model, std::shared_ptr<const ByteSource> source,
                         absl::Span<const ValueId> inputs, RunTime& run, TrainingNotes* training) {
  const OnnxGraph& graph = model.graph;
  absl::flat_hash_map<const OnnxGraph*, int64_t> counted;
  if (LeastNodes(model, graph, 0, counted) > kMaxNodes) return TooManyNodes();
  Scope scope = {.opset = model.opset};
  for (size_t i = 0; i < inputs.size(); ++i) scope.values[graph.inputs[i].name] = inputs[i];
  const absl::StatusOr<Values> imported =
      Importer(model, std::move(source), run, training).ImportGraph(graph, scope);
  // Sizes may clash only because of what was assumed of a symbol before.
  if (absl::IsInvalidArgument(imported.status()) && !NeedsOf(imported.status()) && !run.b.ok() &&
      !run.b.graph().requirements.empty()) {
    return NeedsError({.input_shapes = true}, imported.status().message());
  }
  ASSIGN_OR_RETURN(const Values outputs, imported);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.outputs[i].name;
    if (const SequenceValue* sequence = run.AsSequence(outputs[i])) {
      RETURN_IF_ERROR(WithContextAndNeeds(sequence->unlisted, absl::StrCat("output '", name, "'")));
      for (size_t k = 0; const ValueId x : sequence->elements)
        run.b.Output(ElementName(name, k++), x);
    } else if (run.IsTensor(outputs[i])) {
      run.b.Output(name, outputs[i]);
    }
  }
  return run.b.status();
}

}  // namespace thimble
