#include "thimble/compiler.h"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/device.h"
#include "ir/control.h"
#include "ir/status.h"
#include "passes/lower/lower.h"
#include "passes/memory/swap/swap.h"
#include "passes/pipeline.h"
#include "tools/api/budget/planner.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

absl::StatusOr<Executable> CompileGraph(Graph graph, const CompileOptions& options,
                                        const TensorMap& fixed_inputs) {
  ASSIGN_OR_RETURN(const auto device, DeviceOrCpu(options.device));
  ASSIGN_OR_RETURN(Plan plan, MakePlan(std::move(graph), *device, options));
  ASSIGN_OR_RETURN(ExecutableState state,
                   PackPlan(std::move(plan), device, options.spill_dir, options.threads));
  state.dims = options.dims;
  const std::vector<TensorInfo>& inputs = state.program->plan.signature.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto fixed = fixed_inputs.find(inputs[i].name);
    if (fixed != fixed_inputs.end()) state.fixed_inputs.emplace(i, fixed->second);
  }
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
      if (std::ranges::count(model.state, static_cast<int>(i), &StateLink::input) > 0) {
        return Invalid(model.name, ": input '", name,
                       "' decides a shape or an axis, so it cannot be state");
      }
      // A copy, since the caller may write other values into its tensor for the next run.
      ASSIGN_OR_RETURN(const auto copy, CopyTensors(inputs.subspan(i, 1)));
      import.input_values.emplace(name, copy.front());
      added = true;
    }
  }
  return added;
}

absl::StatusOr<SpecialGraph> ImportFixing(const ModelState& model, absl::Span<const Tensor> inputs,
                                          const CompileOptions& options, const DimValues& fixed) {
  ImportOptions import = ImportOptionsFor(options);
  import.dims.insert(fixed.begin(), fixed.end());
  while (true) {
    absl::StatusOr<Graph> graph = model.Import(import);
    absl::Status error = graph.status();
    ImportNeeds needs = NeedsOf(error).value_or(ImportNeeds{});
    if (graph.ok()) {
      error = WithContext(BindSymbols(graph->signature(), inputs).status(), model.name);
      if (error.ok()) {
        return SpecialGraph{*std::move(graph), std::move(import.input_values)};
      }
      // Import assumed something of the symbols, such as that one which broadcasts is not 1. With
      // numbers it assumes nothing.
      needs.input_shapes = model.onnx != nullptr && absl::IsFailedPrecondition(error);
    }
    ASSIGN_OR_RETURN(const bool added, Supply(needs, model, inputs, import));
    if (!added) return error;
  }
}

}  // namespace

ImportOptions ImportOptionsFor(const CompileOptions& options) {
  return {.dims = options.dims, .straight_line = options.memory_budget || options.swap};
}

DimValues RemainingBounds(const Signature& signature, DimValues max_dims) {
  std::set<std::string> symbols;
  for (const TensorInfo& input : signature.inputs) {
    for (const Dim& dim : input.type.shape) dim.CollectSymbols(symbols);
  }
  std::erase_if(max_dims, [&](const auto& bound) { return !symbols.contains(bound.first); });
  return max_dims;
}

absl::StatusOr<Plan> LowerWithin(Graph graph, const Device& device, const CompileOptions& options) {
  if (options.memory_budget) {
    ASSIGN_OR_RETURN(BudgetPlanner planner, PlannerFor(std::move(graph), device, options));
    ASSIGN_OR_RETURN(FittedPlan fitted, planner.Fit(options.memory_budget->bytes));
    return std::move(fitted.plan);
  }
  if (options.swap) {
    RETURN_IF_ERROR(RefuseControl(graph, "swapping"));
    RETURN_IF_ERROR(InsertSwaps(graph, *options.swap).status());
  }
  ASSIGN_OR_RETURN(Plan plan, Lower(graph, device.target()));
  plan.bounds = RemainingBounds(plan.signature, options.max_dims);
  return plan;
}

absl::StatusOr<Plan> MakePlan(Graph graph, const Device& device, const CompileOptions& options) {
  RETURN_IF_ERROR(Optimize(graph, device.target()));
  return LowerWithin(std::move(graph), device, options);
}

absl::StatusOr<SpecialGraph> ImportFor(const ModelState& model, const TensorMap& inputs,
                                       const CompileOptions& options) {
  if (const auto spread = model.Spread(inputs)) return ImportFor(*spread, inputs, options);
  RETURN_IF_ERROR(model.CheckOptions(options));
  ASSIGN_OR_RETURN(const auto ordered, model.Order(inputs));
  ASSIGN_OR_RETURN(DimValues fixed, model.Bind(ordered, options));
  std::erase_if(fixed, [&](const auto& dim) { return options.max_dims.contains(dim.first); });
  return ImportFixing(model, ordered, options, fixed);
}

absl::StatusOr<Executable> Specialize(const ModelState& model, absl::Span<const Tensor> inputs,
                                      const CompileOptions& options, const DimValues& fixed) {
  ASSIGN_OR_RETURN(SpecialGraph special, ImportFixing(model, inputs, options, fixed));
  return WithContext(CompileGraph(std::move(special.graph), options, special.fixed_inputs),
                     model.name);
}

absl::StatusOr<Executable> Compile(const Model& model, const CompileOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Executable> {
    const ModelState& state = ModelState::Of(model);
    RETURN_IF_ERROR(state.CheckOptions(options));
    ASSIGN_OR_RETURN(Graph graph, state.Import(ImportOptionsFor(options)));
    return WithContext(CompileGraph(std::move(graph), options, {}), state.name);
  });
}

absl::StatusOr<Executable> CompileFor(const Model& model, const TensorMap& inputs,
                                      const CompileOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Executable> {
    const ModelState& state = ModelState::Of(model);
    ASSIGN_OR_RETURN(SpecialGraph special, ImportFor(state, inputs, options));
    return WithContext(CompileGraph(std::move(special.graph), options, special.fixed_inputs),
                       state.name);
  });
}

}  // namespace thimble
