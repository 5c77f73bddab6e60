// What stands behind a Model, and the steps that Compile, CompileFor and Session share.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/onnx/import.h"
#include "ir/plan.h"
#include "thimble/compiler.h"

namespace thimble {

struct ModelState {
  static const ModelState& Of(const Model& model) { return *model.state_; }

  // A fresh graph, with the errors of ImportOnnx. A built graph never asks for input values.
  absl::StatusOr<Graph> Import(const ImportOptions& options) const;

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
};

// Optimises and lowers an imported graph.
absl::StatusOr<Plan> MakePlan(Graph graph, const Target& target, const DimValues& max_dims);

// An executable that accepts `inputs`. Beyond `options.dims` and `fixed`, it fixes only what the
// model makes it fix.
absl::StatusOr<Executable> Specialize(const ModelState& model, absl::Span<const Tensor> inputs,
                                      const CompileOptions& options, const DimValues& fixed);

}  // namespace thimble
