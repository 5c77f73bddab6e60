#include "thimble/compiler.h"

#include <set>
#include <utility>

#include "backends/device.h"
#include "backends/memory.h"
#include "ir/status.h"
#include "passes/lower/lower.h"
#include "passes/lower/pack_weights.h"
#include "passes/pipeline.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

// The entries of `max_dims` for the symbols that were not fixed.
DimValues RemainingBounds(const Signature& signature, DimValues max_dims) {
  std::set<std::string> symbols;
  for (const TensorInfo& input : signature.inputs) {
    for (const Dim& dim : input.type.shape) dim.CollectSymbols(symbols);
  }
  std::erase_if(max_dims, [&](const auto& bound) { return !symbols.contains(bound.first); });
  return max_dims;
}

absl::StatusOr<Executable> CompileGraph(Graph graph, const CompileOptions& options,
                                        const TensorMap& fixed_inputs) {
  ASSIGN_OR_RETURN(const auto device, DeviceOrCpu(options.device));
  const Target& target = device->target();
  ASSIGN_OR_RETURN(Plan plan, MakePlan(std::move(graph), target, options.max_dims));

  ExecutableState state = {.dims = options.dims};
  for (size_t i = 0; i < plan.signature.inputs.size(); ++i) {
    const auto fixed = fixed_inputs.find(plan.signature.inputs[i].name);
    if (fixed != fixed_inputs.end()) state.fixed_inputs.emplace(i, fixed->second);
  }
  Program program = {.plan = std::move(plan), .account = std::make_shared<MemoryAccount>()};
  if (device->memory().is_host()) {
    ASSIGN_OR_RETURN(const auto weights,
                     HostBlock::Allocate(program.plan.weight_bytes, program.account));
    RETURN_IF_ERROR(PackWeights(program.plan, target, weights->data()));
    program.weights = {weights, weights->data()};
  } else {
    RETURN_IF_ERROR(program.PackOnto(*device, [&](const PlanWeight& weight, std::byte* to) {
      return PackWeight(program.plan, weight, target, to);
    }));
    state.device = device;
  }
  state.program = std::make_shared<const Program>(std::move(program));
  return ExecutableState::Wrap(std::move(state));
}

// Adds what `needs` asks for to `import`. False if all of it was there already.
absl::StatusOr<bool> Supply(const ImportNeeds& needs, const ModelState& model,
                            absl::Span<const Tensor> inputs, ImportOptions& import) {
  const std::set<std::string> wanted(needs.input_values.begin(), needs.input_values.end());
  bool added = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = model.inputs[i].name;
    if (needs.input_shapes) added |= import.input_shapes.emplace(name, inputs[i].shape()).second;
    if (wanted.contains(name) && !import.input_values.contains(name)) {
      // A copy, since the caller may write other values into its tensor for the next run.
      ASSIGN_OR_RETURN(const auto copy, CopyTensors(inputs.subspan(i, 1)));
      import.input_values.emplace(name, copy.front());
      added = true;
    }
  }
  return added;
}

}  // namespace

absl::StatusOr<Plan> MakePlan(Graph graph, const Target& target, const DimValues& max_dims) {
  RETURN_IF_ERROR(Optimize(graph, target));
  ASSIGN_OR_RETURN(Plan plan, Lower(graph, target));
  plan.bounds = RemainingBounds(plan.signature, max_dims);
  return plan;
}

absl::StatusOr<Executable> Specialize(const ModelState& model, absl::Span<const Tensor> inputs,
                                      const CompileOptions& options, const DimValues& fixed) {
  ImportOptions import = {.dims = options.dims};
  import.dims.insert(fixed.begin(), fixed.end());
  while (true) {
    absl::StatusOr<Graph> graph = model.Import(import);
    absl::Status error = graph.status();
    ImportNeeds needs = NeedsOf(error).value_or(ImportNeeds{});
    if (graph.ok()) {
      error = WithContext(BindSymbols(graph->signature(), inputs).status(), model.name);
      if (error.ok()) {
        return WithContext(CompileGraph(*std::move(graph), options, import.input_values),
                           model.name);
      }
      // Import assumed something of the symbols, such as that one which broadcasts is not 1. With
      // numbers it assumes nothing.
      needs.input_shapes = model.onnx != nullptr && absl::IsFailedPrecondition(error);
    }
    ASSIGN_OR_RETURN(const bool added, Supply(needs, model, inputs, import));
    if (!added) return error;
  }
}

absl::StatusOr<Executable> Compile(const Model& model, const CompileOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Executable> {
    const ModelState& state = ModelState::Of(model);
    RETURN_IF_ERROR(state.CheckOptions(options));
    ASSIGN_OR_RETURN(Graph graph, state.Import({.dims = options.dims}));
    return WithContext(CompileGraph(std::move(graph), options, {}), state.name);
  });
}

absl::StatusOr<Executable> CompileFor(const Model& model, const TensorMap& inputs,
                                      const CompileOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Executable> {
    const ModelState& state = ModelState::Of(model);
    RETURN_IF_ERROR(state.CheckOptions(options));
    ASSIGN_OR_RETURN(const auto ordered, state.Order(inputs));
    ASSIGN_OR_RETURN(DimValues fixed, state.Bind(ordered, options));
    std::erase_if(fixed, [&](const auto& dim) { return options.max_dims.contains(dim.first); });
    return Specialize(state, ordered, options, fixed);
  });
}

}  // namespace thimble
