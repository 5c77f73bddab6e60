#include "tools/conformance/device_checks.h"

#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "thimble/compiler.h"

namespace thimble {

void CheckConformance(const std::shared_ptr<const Device>& device, Part part) {
  const auto run = [&](const std::string& path,
                       absl::Span<const Tensor> inputs) -> absl::StatusOr<std::vector<Tensor>> {
    ASSIGN_OR_RETURN(const Model model, Model::Load(path));
    ASSIGN_OR_RETURN(const Session session,
                     Session::Create(model, {.compile = {.device = device}, .threads = 2}));
    return session.Run(inputs);
  };
  RunConformanceSuite(run, part);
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
