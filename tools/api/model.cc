#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/io/file.h"
#include "ir/rules/verify.h"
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
  for (const Port& port : ports) result.push_back({port.name, port.type});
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
absl::StatusOr<Graph> FixDims(const Graph& graph, const DimValues& dims) {
  Graph result;
  result.weights_read = graph.weights_read;
  for (const Requirement& requirement : graph.requirements) {
    const Dim a = requirement.a.Substitute(dims);
    const Dim b = requirement.b.Substitute(dims);
    if (a.is_static() && b.is_static()) RETURN_IF_ERROR(CheckRequirements({requirement}, dims));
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

}  // namespace

Model::Model(std::shared_ptr<const ModelState> state) : state_(std::move(state)) {}

absl::StatusOr<Model> Model::Load(const std::string& path) {
  return NoThrow([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(const auto file, OpenFile(path));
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
                                                      .graph = std::move(graph)}));
  });
}

absl::Span<const ModelPort> Model::inputs() const { return state_->inputs; }
absl::Span<const ModelPort> Model::outputs() const { return state_->outputs; }

absl::StatusOr<Graph> ModelState::Import(const ImportOptions& options) const {
  if (!graph) return ImportOnnx(onnx, options);
  return WithContext(FixDims(*graph, options.dims), name);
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
  for (const auto& [input, type] : inputs) {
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
