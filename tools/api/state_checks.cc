#include "tools/api/state_checks.h"

#include <algorithm>
#include <utility>

#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/io/scratch_folder.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "thimble/builder.h"

namespace thimble {
namespace {

Graph RandomGrowingGraph(Random& random) {
  Graph graph;
  Builder b(graph);
  const int rank = static_cast<int>(random.Int(1, 4));
  const int axis = static_cast<int>(random.Int(0, rank - 1));
  Shape shape;
  for (int i = 0; i < rank; ++i) shape.push_back(random.Pick<Dim>({1, 2, 3, Dim::Symbol("batch")}));
  const auto with_length = [&](const Dim& length) {
    TensorType type = {DType::kF32, shape};
    type.shape[axis] = length;
    return type;
  };
  const ValueId cache = b.Input("cache", with_length(Dim::Symbol("past")));
  const ValueId x = b.Input("x", with_length(Dim::Symbol("seq")));
  const ValueId sum = b.Input("sum", with_length(1));
  const ValueId stack = b.Input("stack", with_length(Dim::Symbol("depth")));

  std::vector<ValueId> parts = {cache};
  for (int64_t count = random.Int(1, 2); count > 0; --count) {
    parts.push_back(random.Pick({x, b.Map(ScalarOp::kSin, {b.Add(x, x)}), sum, cache}));
  }
  Ints perm = Axes(rank);
  if (random.Int(0, 1) == 1) std::rotate(perm.begin(), perm.begin() + 1, perm.end());
  for (ValueId& part : parts) part = b.Transpose(part, perm);
  const Ints back = InversePermutation(perm);
  const ValueId longer = b.Transpose(b.Concat(parts, back[axis]), back);

  b.Output("y", random.Pick({longer, cache, b.Softmax(longer, rank - 1), b.Add(longer, longer),
                             b.Reshape(longer, {ElementCount(graph.shape(longer))})}));
  b.Output("next_stack", b.Concat({b.Map(ScalarOp::kCos, {x}), stack}, axis));
  b.Output("next_cache", longer);
  b.Output("next_sum", b.Reduce("sum", random.Pick({longer, x, cache}), {axis}));
  EXPECT_EQ(b.status(), absl::OkStatus());
  return graph;
}

}  // namespace

Graph DecoderGraph() {
  Graph graph;
  Builder b(graph);
  const Dim batch = Dim::Symbol("batch");
  const ValueId x = b.Input("x", {DType::kF32, {batch, Dim::Symbol("seq"), 2, 8}});
  const ValueId keys = b.Input("keys", {DType::kF32, {batch, 2, Dim::Symbol("past"), 8}});
  const ValueId count = b.Input("count", {DType::kF32, {batch}});
  const ValueId all_keys = b.Concat({keys, b.Transpose(x, {0, 2, 1, 3})}, 2);
  const ValueId memory = b.Transpose(all_keys, {0, 2, 1, 3});
  b.Output("all_keys", all_keys);
  b.Output("y", b.Attention(x, memory, memory, kNoValue, 0.25));
  b.Output("next_count", b.Add(count, b.Broadcast(b.Scalar(DType::kF32, 1), {batch})));
  EXPECT_EQ(b.status(), absl::OkStatus());
  return graph;
}

Model DecoderModel() {
  return Model::FromGraph(DecoderGraph())
      ->WithState({{"keys", "all_keys"}, {"count", "next_count"}})
      .value();
}

void CheckSteps(const Graph& graph, const Model& model, StatefulRun run, State& state,
                const std::vector<DimValues>& steps) {
  std::vector<Tensor> expected;
  for (size_t step = 0; step < steps.size(); ++step) {
    SCOPED_TRACE(testing::Message() << "step " << step << " with " << ToString(steps[step]));
    DimValues dims = steps[step];
    dims.insert({{"past", 0}, {"depth", 0}});
    std::vector<Tensor> inputs = RandomInputs(graph, step + 1, dims);
    TensorMap given;
    for (size_t i = 0; i < inputs.size(); ++i) given[graph.inputs()[i].name] = inputs[i];
    for (const auto& [input, output] : model.state()) {
      given.erase(graph.inputs()[input].name);
      inputs[input] =
          step > 0 ? expected[output] : Tensor::Zeros(DType::kF32, inputs[input].shape()).value();
    }
    expected = Evaluate(graph, inputs).value();

    absl::StatusOr<TensorMap> actual = run(given, state);
    ASSERT_EQ(actual.status(), absl::OkStatus());
    ASSERT_EQ(actual->size(), expected.size() - model.state().size());
    for (const auto& [input, output] : model.state()) {
      (*actual)[graph.outputs[output].name] = state.Get(graph.inputs()[input].name).value();
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string& name = graph.outputs[i].name;
      ASSERT_TRUE(AllClose(actual->at(name), expected[i], 1e-4)) << name;
    }
  }
}

void CheckSteps(const Graph& graph, const Model& model, Runner& runner, State& state,
                const std::vector<DimValues>& steps) {
  const auto run = [&](const TensorMap& inputs, State& held) { return runner.Run(inputs, held); };
  CheckSteps(graph, model, run, state, steps);
}

void CheckRandomGrowingState(const std::shared_ptr<const Device>& device, uint64_t seed) {
  Random random(seed);
  const Graph graph = RandomGrowingGraph(random);
  SCOPED_TRACE(testing::Message() << "seed " << seed << "\n" << PrintGraph(graph));
  const Model model =
      Model::FromGraph(graph)
          ->WithState({{"cache", "next_cache"}, {"sum", "next_sum"}, {"stack", "next_stack"}})
          .value();
  // Through an export at times, whose plan is checked as a stranger's.
  absl::StatusOr<Executable> executable = Compile(model, {.device = device});
  const ScratchFolder folder;
  if (seed % 2 == 1) {
    ASSERT_EQ(CompileAndExport(model, folder.path(), folder.path(), {.device = device}).status(),
              absl::OkStatus());
    executable = Executable::Load(folder.path(), {.device = device});
  }
  ASSERT_EQ(executable.status(), absl::OkStatus());
  Runner runner = Runner::Create(*executable, {.threads = 1}).value();
  State state = runner.CreateState().value();
  for (int round = 0; round < 2; ++round) {
    const int64_t batch = random.Int(1, 3);
    std::vector<DimValues> steps(4);
    for (DimValues& dims : steps) dims = {{"batch", batch}, {"seq", random.Pick({0, 1, 2, 90})}};
    CheckSteps(graph, model, runner, state, steps);
    state.Reset();
  }
}

}  // namespace thimble
