#include "tools/conformance/device_checks.h"

#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "thimble/compiler.h"
#include "tools/conformance/random_control.h"

namespace thimble {

absl::StatusOr<SuiteResults> RunCasesOn(const std::shared_ptr<const Device>& device, Part part) {
  const auto run = [&](const std::string& path,
                       const TensorMap& inputs) -> absl::StatusOr<TensorMap> {
    ASSIGN_OR_RETURN(const Model model, Model::Load(path));
    ASSIGN_OR_RETURN(const Session session,
                     Session::Create(model, {.compile = {.device = device}, .threads = 2}));
    return session.Run(inputs);
  };
  return RunCases(run, part);
}

void CheckRandomControl(const std::shared_ptr<const Device>& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const Graph graph = RandomControlGraph(seed);
  const auto model = Model::FromGraph(graph);
  ASSERT_EQ(model.status(), absl::OkStatus());
  const DimValues fixed = {{"n", RandomControlInputs(seed)[0].shape()[0]}};
  const bool is_fixed = seed % 3 == 0;
  const auto executable =
      Compile(*model, {.device = device, .dims = is_fixed ? fixed : DimValues()});
  ASSERT_EQ(executable.status(), absl::OkStatus());
  Runner runner = Runner::Create(*executable, {.device = device, .threads = 1}).value();
  for (const int step : {0, 1, 2, 0}) {
    const std::vector<Tensor> inputs = RandomControlInputs(seed + (is_fixed ? 0 : step));
    const auto outputs = runner.Run(inputs);
    ASSERT_EQ(outputs.status(), absl::OkStatus());
    EXPECT_TRUE(AllClose(*outputs, Evaluate(graph, inputs).value(), 0));
  }
}

void CheckRandomGraph(const std::shared_ptr<const Device>& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const Graph graph = RandomGraph(seed);
  const Model model = Model::FromGraph(graph).value();
  const std::vector<Tensor> first = RandomInputs(graph, seed);
  const DimValues dims = BindSymbols(graph.signature(), first).value();
  for (const bool fixed : {false, true}) {
    if (fixed && dims.empty()) continue;
    const auto executable = Compile(model, {.device = device, .dims = fixed ? dims : DimValues{}});
    ASSERT_EQ(executable.status(), absl::OkStatus());
    auto runner = Runner::Create(*executable, {.device = device, .threads = 1 + seed % 3});
    ASSERT_EQ(runner.status(), absl::OkStatus());
    // The second run finds the first one's values in its memory.
    for (const auto& inputs : {first, RandomInputs(graph, seed + 1, fixed ? dims : DimValues{})}) {
      const auto outputs = runner->Run(inputs);
      ASSERT_EQ(outputs.status(), absl::OkStatus());
      EXPECT_TRUE(AllClose(*outputs, Evaluate(graph, inputs).value(), 1e-4));
    }
  }
}

}  // namespace thimble
