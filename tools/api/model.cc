#include <algorithm>
#include <set>
#include <type_traits>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/control.h"
#include "ir/io/file.h"
#include "ir/onnx/describe.h"
#include "ir/rules/verify.h"
#include "ir/state.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

template <typename Port>
std::vector<ModelPort> ToPorts(const std::vector<Port>& ports) {
  std::vector<ModelPort> result;
  result.reserve(ports.size());
  for (const Port& port : ports) {
    result.push_back({port.name, port.type});
    if constexpr (std::is_same_v<Port, OnnxPortInfo>) {
      result.back().is_sequence = port.is_sequence;
      result.back().is_optional = port.is_optional;
    }
  }
  return result;
}

absl::StatusOr<std::shared_ptr<const ModelState>> OpenOnnx(
    const std::shared_ptr<const ByteSource>& source) {
  ASSIGN_OR_RETURN(const OnnxModelInfo info, ReadOnnxInfo(source));
  return std::make_shared<const ModelState>(ModelState{.name = source->name(),
                                                       .inputs = ToPorts(info.inputs),
                                                       .outputs = ToPorts(info.outputs),
                                                       .onnx = source});
}

// `graph` with numbers in place of the symbols that `dims` names.
absl::StatusOr<Graph> FixDims(const Graph& graph, const DimValues& dims, bool is_body = false) {
  Graph result;
  result.weights_read = graph.weights_read;
  for (const Requirement& requirement : graph.requirements) {
    const Dim a = requirement.a.Substitute(dims);
    const Dim b = requirement.b.Substitute(dims);
    // A body may never run.
    if (!is_body && a.is_static() && b.is_static())
      RETURN_IF_ERROR(CheckRequirements({requirement}, dims));
    if (a != b) result.requirements.push_back({a, b, requirement.source});
  }
  std::vector<ValueId> mapped(graph.value_count(), kNoValue);
  for (const Port& input : graph.inputs()) {
    TensorType type = graph.type(input.value);
    for (Dim& dim : type.shape) dim = dim.Substitute(dims);
    RETURN_IF_ERROR(WithContext(CheckShape(type.shape), absl::StrCat("input '", input.name, "'")));
    mapped[Index(input.value)] = result.AddInput(input.name, std::move(type));
  }
  for (const Node& original : graph.nodes()) {
    Node node = original;
    node.attributes = node.attributes.Substitute(dims);
    for (const std::string_view key : BodyKeys(node)) {
      ASSIGN_OR_RETURN(Graph body, FixDims(node.attributes.GetBody(key), dims, /*is_body=*/true));
      node.attributes.Set(key, Subgraph(std::move(body)));
    }
    for (ValueId& input : node.inputs) input = mapped[Index(input)];
    for (ValueId& before : node.after) before = mapped[Index(before)];
    ASSIGN_OR_RETURN(const ValueId value,
                     WithContext(result.AddNode(std::move(node)), Describe(original.origins)));
    result.value(value).names = graph.value(original.output()).names;
    mapped[Index(original.output())] = value;
  }
  for (const Port& output : graph.outputs) {
    result.outputs.push_back({output.name, mapped[Index(output.value)]});
  }
  result.state = graph.state;
  return result;
}

absl::Status Link(ModelState& model, const std::string& input, const std::string& output) {
  const auto from = std::ranges::find(model.inputs, input, &ModelPort::name);
  if (from == model.inputs.end()) return Invalid("the model has no input '", input, "'");
  const auto to = std::ranges::find(model.outputs, output, &ModelPort::name);
  if (to == model.outputs.end()) return Invalid("the model has no output '", output, "'");
  const auto is_container = [](const ModelPort& port) {
    return port.is_sequence || port.is_optional;
  };
  if (std::ranges::any_of(model.inputs, is_container) ||
      std::ranges::any_of(model.outputs, is_container)) {
    return Unsupported("a model that takes or gives a sequence or an optional cannot have state");
  }
  if (!from->type) return Invalid("input '", input, "' is no tensor of a declared rank");
  const StateLink link = {static_cast<int>(from - model.inputs.begin()),
                          static_cast<int>(to - model.outputs.begin())};
  for (const StateLink& other : model.state) {
    if (other.input == link.input || other.output == link.output) {
      return Invalid("input '", input, "' or output '", output, "' is linked twice");
    }
  }
  model.state.push_back(link);
  return absl::OkStatus();
}

}  // namespace

Model::Model(std::shared_ptr<const ModelState> state) : state_(std::move(state)) {}

absl::StatusOr<Model> Model::Load(const std::string& path) {
  return NoThrow([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(const auto file, OpenUnchangingFile(path));
    ASSIGN_OR_RETURN(auto state, OpenOnnx(file));
    return Model(std::move(state));
  });
}

absl::StatusOr<Model> Model::FromBytes(std::string bytes, std::string name) {
  return NoThrow([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(auto state, OpenOnnx(MemorySource(std::move(name), std::move(bytes))));
    return Model(std::move(state));
  });
}

absl::StatusOr<Model> Model::FromGraph(Graph graph, std::string name) {
  return NoThrow([&]() -> absl::StatusOr<Model> {
    RETURN_IF_ERROR(WithContext(Verify(graph), name));
    const Signature signature = graph.signature();
    return Model(
        std::make_shared<const ModelState>(ModelState{.name = std::move(name),
                                                      .inputs = ToPorts(signature.inputs),
                                                      .outputs = ToPorts(signature.outputs),
                                                      .graph = std::move(graph),
                                                      .state = signature.state}));
  });
}

absl::Span<const ModelPort> Model::inputs() const { return state_->inputs; }
absl::Span<const ModelPort> Model::outputs() const { return state_->outputs; }

absl::Span<const StateLink> Model::state() const { return state_->state; }

absl::StatusOr<Model> Model::WithState(
    const std::map<std::string, std::string>& output_of_input) const {
  return NoThrow([&]() -> absl::StatusOr<Model> {
    ModelState model = *state_;
    for (const auto& [input, output] : output_of_input) {
      RETURN_IF_ERROR(WithContext(Link(model, input, output), model.name));
    }
    std::ranges::sort(model.state, {}, &StateLink::input);
    return Model(std::make_shared<const ModelState>(std::move(model)));
  });
}

absl::StatusOr<ModelDescription> Model::Describe() const {
  return NoThrow([&]() -> absl::StatusOr<ModelDescription> {
    if (!state_->graph) return DescribeOnnx(*state_->onnx);
    const Signature signature = state_->graph->signature();
    ModelDescription result = {.graph_name = state_->name};
    for (const TensorInfo& port : signature.inputs) result.inputs.push_back(DescribePort(port));
    for (const TensorInfo& port : signature.outputs) result.outputs.push_back(DescribePort(port));
    return result;
  });
}

absl::StatusOr<Graph> ModelState::Import(ImportOptions options) const {
  options.input_counts = input_counts;
  absl::StatusOr<Graph> result =
      graph ? WithContext(FixDims(*graph, options.dims), name) : ImportOnnx(onnx, options);
  // What cannot do with control flow says so better than import can.
  if (std::exchange(options.straight_line, false) && absl::IsUnimplemented(result.status())) {
    return Import(std::move(options));
  }
  if (!result.ok() || state.empty()) return result;
  result->state = state;
  RETURN_IF_ERROR(WithContext(CheckStateLinks(result->signature()), name));
  return result;
}

std::optional<ModelState> ModelState::Spread(const TensorMap& named) const {
  const auto is_tensor = [](const ModelPort& port) {
    return !port.is_sequence && !port.is_optional;
  };
  if (std::ranges::all_of(inputs, is_tensor)) return std::nullopt;
  ModelState spread = *this;
  spread.inputs.clear();
  for (const ModelPort& input : inputs) {
    const size_t before = spread.inputs.size();
    if (input.is_sequence) {
      for (size_t i = 0; named.contains(ElementName(input.name, i)); ++i) {
        spread.inputs.push_back({ElementName(input.name, i)});
      }
    } else if (is_tensor(input) || named.contains(input.name)) {
      spread.inputs.push_back({input.name, input.type});
    }
    spread.input_counts[input.name] = static_cast<int64_t>(spread.inputs.size() - before);
  }
  return spread;
}

absl::Status ModelState::CheckOptions(const CompileOptions& options) const {
  std::set<std::string> symbols;
  for (const ModelPort& input : inputs) {
    if (!input.type) continue;
    for (const Dim& dim : input.type->shape) dim.CollectSymbols(symbols);
  }
  for (const DimValues* values : {&options.dims, &options.max_dims}) {
    for (const auto& [symbol, value] : *values) {
      if (!symbols.contains(symbol)) {
        return Invalid(name, ": there is no dimension '", symbol, "'; the inputs have ",
                       symbols.empty() ? "no symbolic dimension" : absl::StrJoin(symbols, ", "));
      }
      if (value < 0 || value > kMaxSymbolValue) {
        return Invalid(name, ": dimension '", symbol, "' must be from 0 to ", kMaxSymbolValue,
                       ", but got ", value);
      }
    }
  }
  for (const auto& [symbol, value] : options.dims) {
    const auto bound = options.max_dims.find(symbol);
    if (bound != options.max_dims.end() && value > bound->second) {
      return Invalid(name, ": dimension '", symbol, "' is fixed at ", value,
                     ", which is past its bound of ", bound->second);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> ModelState::Order(const TensorMap& named) const {
  std::vector<Tensor> ordered;
  std::vector<std::string> faults;
  for (const auto& [input, type, is_sequence, is_optional] : inputs) {
    if (const auto found = named.find(input); found != named.end()) {
      ordered.push_back(found->second);
    } else {
      faults.push_back(absl::StrCat("input '", input, "' ",
                                    type ? absl::StrCat("(", *type, ") ") : "", "is missing"));
    }
  }
  for (const auto& [input, tensor] : named) {
    if (std::ranges::count(inputs, input, &ModelPort::name) == 0) {
      faults.push_back(absl::StrCat("the model has no input '", input, "'"));
    }
  }
  if (!faults.empty()) return Invalid(name, ": ", absl::StrJoin(faults, "; "));
  return ordered;
}

absl::StatusOr<DimValues> ModelState::Bind(absl::Span<const Tensor> given,
                                           const CompileOptions& options) const {
  Signature declared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType any = i < given.size() ? given[i].type() : TensorType{};
    declared.inputs.push_back({inputs[i].name, inputs[i].type.value_or(any)});
  }
  ASSIGN_OR_RETURN(DimValues values, WithContext(BindSymbols(declared, given), name));
  for (const auto& [symbol, value] : values) {
    if (const auto fixed = options.dims.find(symbol);
        fixed != options.dims.end() && value != fixed->second) {
      return Invalid(name, ": dimension '", symbol, "' is fixed at ", fixed->second,
                     ", but the inputs make it ", value);
    }
    if (const auto bound = options.max_dims.find(symbol);
        bound != options.max_dims.end() && value > bound->second) {
      return Invalid(name, ": dimension '", symbol, "' has a bound of ", bound->second,
                     ", but the inputs make it ", value);
    }
  }
  return values;
}

}  // namespace thimble
