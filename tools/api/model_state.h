// What stands behind a Model, and the steps that Compile, CompileFor and Session share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "exporter/export_writer.h"
#include "ir/graph.h"
#include "ir/onnx/import.h"
#include "ir/plan.h"
#include "thimble/compiler.h"
#include "tools/api/executable_state.h"

namespace thimble {

struct ModelState {
  static const ModelState& Of(const Model& model) { return *model.state_; }

  // A fresh graph, with the errors of ImportOnnx. A built graph never asks for input values.
  absl::StatusOr<Graph> Import(ImportOptions options) const;

  // The model whose inputs are the tensors that `named` has for its sequences and optionals.
  // Nothing if it has no such input.
  std::optional<ModelState> Spread(const TensorMap& named) const;

  // Refuses unknown dimensions, and values that are out of range or past their own bound.
  absl::Status CheckOptions(const CompileOptions& options) const;
  // The tensors of `named` in the order of `inputs`. The error lists every missing or unknown name.
  absl::StatusOr<std::vector<Tensor>> Order(const TensorMap& named) const;
  // The value of each declared symbol, if `given` fits the declared types and `options`.
  absl::StatusOr<DimValues> Bind(absl::Span<const Tensor> given,
                                 const CompileOptions& options) const;

  std::string name;
  std::vector<ModelPort> inputs;
  std::vector<ModelPort> outputs;
  // One of these two is set.
  std::shared_ptr<const ByteSource> onnx;
  std::optional<Graph> graph;
  std::vector<StateLink> state;
  std::map<std::string, int64_t, std::less<>> input_counts;  // Set by Spread.
};

// What compiling with `options` asks of import.
ImportOptions ImportOptionsFor(const CompileOptions& options);

// The entries of `max_dims` for the symbols that were not fixed.
DimValues RemainingBounds(const Signature& signature, DimValues max_dims);

// Lowers an optimised graph, with the swaps and within the budget that `options` ask for. Their
// `max_dims` are the bounds.
absl::StatusOr<Plan> LowerWithin(Graph graph, const Device& device, const CompileOptions& options);
// Optimises an imported graph first.
absl::StatusOr<Plan> MakePlan(Graph graph, const Device& device, const CompileOptions& options);

// Packs the weights of a plan that was made for the target of `device`. `threads` is as in
// CompileOptions.
absl::StatusOr<ExecutableState> PackPlan(Plan plan, const std::shared_ptr<const Device>& device,
                                         const std::string& spill_dir = "", int threads = 1);

// Refuses `outputs` that would replace a file of the model, which has these weights.
absl::Status CheckSourcesSurvive(const ModelState& model,
                                 const std::map<std::string, Constant, std::less<>>& weights,
                                 const std::vector<std::string>& outputs);
// Adds the plan that was made from `imported`, and its weights. Gives the executable's id.
absl::StatusOr<uint64_t> AddPlan(ExportWriter& writer, const ModelState& model,
                                 const Graph& imported, const DimValues& dims, const Plan& plan,
                                 const Target& target);

struct SpecialGraph {
  Graph graph;
  TensorMap fixed_inputs;  // Whose values went into it.
};

// The graph behind CompileFor.
absl::StatusOr<SpecialGraph> ImportFor(const ModelState& model, const TensorMap& inputs,
                                       const CompileOptions& options);

// An executable that accepts `inputs`. Beyond `options.dims` and `fixed`, it fixes only what the
// model makes it fix.
absl::StatusOr<Executable> Specialize(const ModelState& model, absl::Span<const Tensor> inputs,
                                      const CompileOptions& options, const DimValues& fixed);

}  // namespace thimble
