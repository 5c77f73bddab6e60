#include "ir/eval/evaluator.h"

#include "gtest/gtest.h"
#include "ir/control.h"
#include "ir/onnx/import.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "passes/train/differences.h"
#include "tools/conformance/suite.h"

namespace thimble {
namespace {

// Imports with no more fixed than the model asks for.
absl::StatusOr<Graph> ImportFor(const std::string& path, const TensorMap& named) {
  ASSIGN_OR_RETURN(const OnnxModelInfo info, ReadOnnxInfo(path));
  ImportOptions options;
  for (const OnnxPortInfo& input : info.inputs) {
    int64_t& count = options.input_counts[input.name] = named.count(input.name);
    while (named.contains(ElementName(input.name, count))) ++count;
  }
  while (true) {
    absl::StatusOr<Graph> graph = ImportOnnx(path, options);
    const std::optional<ImportNeeds> needs = NeedsOf(graph.status());
    if (!needs) return graph;
    const size_t fixed = options.input_shapes.size() + options.input_values.size();
    for (const std::string& name : needs->input_values) options.input_values[name] = named.at(name);
    if (needs->input_shapes) {
      for (const auto& [name, tensor] : named) options.input_shapes[name] = tensor.shape();
    }
    if (options.input_shapes.size() + options.input_values.size() == fixed) return graph;
  }
}

// An op may be spelled so that its values are right and its gradient is not. Returns how many
// gradients it checked, which is none for a large case.
int CheckGradientsOf(const Graph& graph, absl::Span<const Tensor> inputs) {
  constexpr int64_t kLargest = 200;
  if (!IsFloat(graph.type(graph.outputs[0].value).dtype)) return 0;
  std::vector<Tensor> wide;
  for (const Tensor& input : inputs) {
    if (input.size() > kLargest) return 0;
    wide.push_back(InDouble(input));
  }
  return CheckGradients(InDouble(graph), wide, 1).made;
}

TEST(Conformance, EvaluatorAndGradientsStraightAfterImport) {
  int gradients = 0;
  const auto run = [&](const std::string& path,
                       const TensorMap& named) -> absl::StatusOr<TensorMap> {
    SCOPED_TRACE(path);
    ASSIGN_OR_RETURN(const Graph graph, ImportFor(path, named));
    RETURN_IF_ERROR(Verify(graph));
    ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                     OrderInputs(graph.signature().inputs, named));
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, Evaluate(graph, inputs));
    if (!results.empty() && !HasControl(graph)) gradients += CheckGradientsOf(graph, inputs);
    TensorMap outputs;
    for (size_t i = 0; i < results.size(); ++i) outputs[graph.outputs[i].name] = results[i];
    return outputs;
  };
  ExpectAsListed(RunCases(run));
  EXPECT_GT(gradients, 1000);
}

}  // namespace
}  // namespace thimble
