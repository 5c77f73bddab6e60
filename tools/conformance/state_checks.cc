#include "tools/conformance/state_checks.h"

#include <memory>
#include <utility>
#include <vector>

#include "backends/executor.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "passes/lower/lower.h"
#include "passes/lower/pack_weights.h"
#include "passes/pipeline.h"
#include "passes/train/random_model.h"
#include "passes/train/step.h"

namespace thimble {
namespace {

// The elements of `x` and a 1, as a gradient that is 0 but for rounding has no scale of its own.
Tensor WithOne(const Tensor& x) {
  std::vector<double> numbers(x.size() + 1, 1);
  for (int64_t i = 0; i < x.size(); ++i) numbers[i] = x.GetAsDouble(i);
  return Tensor::Of<double>({std::ssize(numbers)}, numbers);
}

// Runs the plan of `compiled` three times. Each run starts from the state that the one before left,
// and must give what `reference` does from there.
void CheckRuns(const Device& device, const Graph& reference, const Graph& compiled,
               std::vector<Tensor> inputs, int threads) {
  absl::StatusOr<Plan> plan = Lower(compiled, device.target());
  ASSERT_EQ(plan.status(), absl::OkStatus());
  Program program = {.plan = *std::move(plan), .account = std::make_shared<MemoryAccount>()};
  const auto weights = *HostBlock::Allocate(program.plan.weight_bytes, program.account);
  ASSERT_EQ(PackWeights(program.plan, device.target(), weights->data()), absl::OkStatus());
  program.weights = {weights, weights->data()};
  const auto executor =
      Executor::Create(std::make_shared<const Program>(std::move(program)), device, threads);
  ASSERT_EQ(executor.status(), absl::OkStatus());
  for (int run = 0; run < 3; ++run) {
    std::vector<Tensor> expected = *Evaluate(reference, inputs);
    for (Tensor& tensor : expected) tensor = tensor.Clone();
    const auto outputs = (*executor)->Run(inputs);
    ASSERT_EQ(outputs.status(), absl::OkStatus());
    std::vector<Tensor> actual(outputs->begin(), outputs->end());
    for (const auto& [input, output] : reference.state) actual[output] = inputs[input];
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_TRUE(AllClose(WithOne(actual[i]), WithOne(expected[i]), 1e-3))
          << reference.outputs[i].name << " in run " << run << " of\n"
          << PrintGraph(compiled);
    }
  }
}

// Square matrices that are read and replaced in any order, through views or not.
Graph RandomStatefulGraph(uint64_t seed) {
  Random random(seed);
  Graph graph;
  Builder b(graph);
  const int states = static_cast<int>(random.Int(1, 4));
  std::vector<ValueId> values;
  for (int i = 0; i <= states; ++i) {
    values.push_back(b.Input("x" + std::to_string(i), {DType::kF32, {4, 4}}));
  }
  values.push_back(b.Broadcast(b.Scalar(DType::kF32, 0.5), {4, 4}));
  for (int64_t steps = random.Int(0, 8); steps > 0; --steps) {
    const ValueId x = random.Pick(values);
    const ValueId y = random.Pick(values);
    const ValueId halves = b.Concat({b.SliceAxis(x, 0, 2, 2), b.SliceAxis(y, 0, 1, 2, -1)}, 0);
    const ValueId rows = b.Literal(Tensor::Of<int64_t>({4}, {3, 0, 3, 1}));
    values.push_back(random.Pick(
        {b.Map(ScalarOp::kSin, {b.Sub(x, y)}), b.Map(ScalarOp::kTanh, {b.MatMul(x, y)}),
         b.Transpose(x, {1, 0}), halves, b.Scatter(x, y, {rows}, 0, "replace"), b.Softmax(x, 1),
         b.Broadcast(b.Reduce("mean", x, {0}), {4, 4}), b.Emit(Op::kAllReduce, {x})}));
  }
  for (int i = 0; i <= states; ++i) {
    b.Output("y" + std::to_string(i), random.Pick(values));
    if (i < states) graph.state.push_back({i, i});
  }
  return graph;
}

}  // namespace

void CheckRandomState(const Device& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const Graph graph = RandomStatefulGraph(seed);
  Graph compiled = graph;
  ASSERT_EQ(seed % 2 == 0 ? Optimize(compiled, device.target())
                          : RunPasses(compiled, device.target(), {"dead-code", "legalize"}),
            absl::OkStatus());
  CheckRuns(device, graph, compiled, RandomInputs(graph, seed), 1);
}

void CheckRandomTrainingStep(const Device& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const auto step = BuildRandomStep(RandomModel(seed, /*in_double=*/false), RandomStepSpec(seed),
                                    device.target());
  ASSERT_EQ(step.status(), absl::OkStatus());
  CheckRuns(device, step->graph, step->graph, FirstInputs(*step, seed), 1 + seed % 3);
}

}  // namespace thimble
