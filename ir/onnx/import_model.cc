#include "ir/onnx/import_model.h"

#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/onnx/importer.h"
#include "ir/onnx/needs.h"
#include "ir/onnx/unsupported.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::StatusOr<DType> ElementTypeOf(const OnnxPort& port) {
  if (port.kind != "tensor")
    return Unsupported("its type is ", port.kind, ", and only tensors are supported");
  return FromOnnxType(port.type);
}

// The tensors that an input stands for.
absl::StatusOr<std::vector<OnnxPort>> TensorsOfInput(const OnnxPort& port,
                                                     const ImportOptions& options) {
  if (!port.is_sequence && !port.is_optional) return std::vector{port};
  const auto count = options.input_counts.find(port.name);
  if (count == options.input_counts.end()) {
    return Unsupported("input '", port.name, "' is ",
                       port.is_optional ? "an optional" : "a sequence",
                       ", so the model must be compiled for given inputs, passed by name");
  }
  std::vector<OnnxPort> tensors;
  tensors.reserve(count->second);
  for (int64_t i = 0; i < count->second; ++i) {
    tensors.push_back(
        {port.is_sequence ? ElementName(port.name, i) : port.name, "tensor", port.type});
  }
  return tensors;
}

absl::Status CheckOptionNames(const OnnxGraph& graph, const ImportOptions& options) {
  std::set<std::string_view> inputs;
  std::set<std::string> symbols;
  for (const OnnxPort& input : graph.inputs) {
    inputs.insert(input.name);
    for (const Dim& size : input.shape.value_or(Shape())) size.CollectSymbols(symbols);
  }
  for (const auto& [name, value] : options.dims) {
    if (!symbols.contains(name)) {
      return Invalid("the model has no dimension '", name, "'; it has ",
                     symbols.empty() ? "none" : absl::StrJoin(symbols, ", "));
    }
    if (value < 0 || value > kMaxSymbolValue) {
      return Invalid("dimension '", name, "' must be from 0 to ", kMaxSymbolValue);
    }
  }
  for (const auto& [name, shape] : options.input_shapes) {
    if (!inputs.contains(name)) return Invalid("the model has no input '", name, "'");
  }
  for (const auto& [name, value] : options.input_values) {
    if (!inputs.contains(name)) return Invalid("the model has no input '", name, "'");
  }
  return absl::OkStatus();
}

// Checks `given` against the declared type, and adds the symbols that it fixes to `dims`.
absl::Status Bind(const OnnxPort& input, DType declared, const TensorType& given, DimValues& dims) {
  const Shape shape = input.shape.value_or(given.shape);
  bool fits = given.dtype == declared && given.shape.size() == shape.size();
  DimValues fixed_before;
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    if (const std::optional<std::string_view> symbol = shape[i].symbol()) {
      const auto [entry, is_new] = dims.emplace(*symbol, given.shape[i].value());
      if (!is_new) fixed_before.insert(*entry);
    }
    fits = shape[i].Substitute(dims) == given.shape[i];
  }
  if (fits) return absl::OkStatus();
  return Invalid("input '", input.name, "' is ", given, ", but the model expects ", Describe(input),
                 fixed_before.empty() ? "" : " with ", ToString(fixed_before));
}

absl::StatusOr<std::vector<TensorType>> InputTypes(const OnnxGraph& graph,
                                                   const ImportOptions& options) {
  RETURN_IF_ERROR(CheckOptionNames(graph, options));
  DimValues dims = options.dims;
  std::vector<TensorType> types;
  for (const OnnxPort& input : graph.inputs) {
    const std::string context = absl::StrCat("input '", input.name, "'");
    ASSIGN_OR_RETURN(const DType dtype, WithContext(ElementTypeOf(input), context));
    std::optional<TensorType> given;
    if (const auto value = options.input_values.find(input.name);
        value != options.input_values.end()) {
      given = value->second.type();
    } else if (const auto shape = options.input_shapes.find(input.name);
               shape != options.input_shapes.end()) {
      given = {dtype, ToShape(shape->second)};
    }
    if (given) {
      RETURN_IF_ERROR(Bind(input, dtype, *given, dims));
      types.push_back(*given);
    } else if (input.shape) {
      types.push_back({dtype, *input.shape});
    } else {
      return NeedsError({.input_shapes = true}, context + " has no declared rank; fix its shape");
    }
  }
  for (TensorType& type : types) {
    for (Dim& size : type.shape) size = size.Substitute(dims);
  }
  return types;
}

}  // namespace

absl::StatusOr<Graph> ImportModel(const OnnxModel& model,
                                  const std::shared_ptr<const ByteSource>& source,
                                  const ImportOptions& options, TrainingNotes* training) {
  RETURN_IF_ERROR(CheckOpsSupported(model, model.graph));
  if (model.graph.outputs.empty()) return Invalid("the graph has no outputs");
  std::set<std::string_view> output_names;
  for (const OnnxPort& output : model.graph.outputs) {
    if (!output_names.insert(output.name).second)
      return Invalid("the graph lists output '", output.name, "' twice");
  }
  OnnxGraph spread;
  std::vector<size_t> counts;
  for (const OnnxPort& input : model.graph.inputs) {
    ASSIGN_OR_RETURN(const std::vector<OnnxPort> tensors, TensorsOfInput(input, options));
    spread.inputs.insert(spread.inputs.end(), tensors.begin(), tensors.end());
    counts.push_back(tensors.size());
  }
  ASSIGN_OR_RETURN(const std::vector<TensorType> types, InputTypes(spread, options));

  Graph graph;
  Builder builder(graph);
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < types.size(); ++i) {
    const std::string& name = spread.inputs[i].name;
    inputs.push_back(builder.Input(name, types[i]));
    if (const auto value = options.input_values.find(name); value != options.input_values.end()) {
      inputs.back() = builder.Literal(value->second.Clone());
    }
  }
  RETURN_IF_ERROR(builder.status());
  KnownValues known(builder);
  RunTime run(builder, known, !options.straight_line && training == nullptr);
  ValueList arguments;
  auto next = inputs.begin();
  for (size_t i = 0; i < counts.size(); ++i) {
    const OnnxPort& port = model.graph.inputs[i];
    const ValueList held(next, next + static_cast<int64_t>(counts[i]));
    next += std::ssize(held);
    if (held.empty() && port.is_optional) {
      arguments.push_back(run.None());
    } else {
      arguments.push_back(port.is_sequence ? run.Sequence({held}) : held[0]);
    }
  }
  RETURN_IF_ERROR(ImportNodes(model, source, arguments, run, training));
  return graph;
}

std::vector<OnnxPortInfo> PortInfos(const std::vector<OnnxPort>& ports) {
  std::vector<OnnxPortInfo> infos;
  for (const OnnxPort& port : ports) {
    infos.push_back({port.name, Describe(port), std::nullopt, port.is_sequence, port.is_optional});
    const absl::StatusOr<DType> dtype = ElementTypeOf(port);
    if (dtype.ok() && port.shape) infos.back().type = {*dtype, *port.shape};
  }
  return infos;
}

}  // namespace thimble
