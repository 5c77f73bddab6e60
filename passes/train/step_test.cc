#include "passes/train/step.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "passes/train/differences.h"
#include "passes/train/parameters.h"
#include "passes/train/random_model.h"
#include "passes/train/schedule_step.h"
#include "passes/train/testing.h"
#include "passes/views.h"

namespace thimble {
namespace {

// The slope of the model's output as its weights move along `directions`.
std::optional<double> SlopeOfModel(const Graph& model, StepRunner& step,
                                   const std::map<std::string, Tensor>& directions) {
  std::map<std::string, std::string> names;
  for (const auto& [name, direction] : directions) names[name] = name;
  const Graph graph = WithWeightsAsInputs(model, names);
  return Slope([&](double t) {
    std::vector<Tensor> inputs;
    for (const Port& input : graph.inputs()) {
      const auto moves = directions.find(input.name);
      inputs.push_back(moves == directions.end()
                           ? step[input.name]
                           : Moved(step.Parameter(input.name), moves->second, t));
    }
    return Evaluate(graph, inputs)->front().GetAsDouble(0);
  });
}

TEST(Step, DescendsAsFiniteDifferencesSayOnRandomModels) {
  constexpr int kSeeds = 200;
  int checked = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const TrainableModel model = RandomModel(seed, /*in_double=*/true);
    FakeTarget target;
    target.channels_last = seed % 3 != 0;
    for (int op = 0; seed % 4 == 0 && op < kOpCount; ++op)
      target.declined.insert(static_cast<Op>(op));
    const auto built =
        BuildRandomStep(model, {.loss = {.kind = LossSpec::Kind::kModelOutput}}, target);
    ASSERT_EQ(built.status(), absl::OkStatus()) << "seed " << seed << "\n"
                                                << PrintGraph(model.graph);

    StepRunner before(*built, seed);
    StepRunner after = before;
    after[kLearningRateInput] = Tensor::Scalar(DType::kF32, 1);
    ASSERT_EQ(after.Run().status(), absl::OkStatus()) << "seed " << seed;
    std::map<std::string, Tensor> directions;
    double slope = 0;
    for (const auto& [input, weight] : built->initial) {
      const Tensor direction = RandomTensor(DType::kF64, weight.shape(), directions.size());
      directions[weight.name()] = direction;
      slope += Dot(Moved(before[input], after[input], -1), direction);
    }
    const std::optional<double> expected = SlopeOfModel(model.graph, before, directions);
    if (!expected) continue;
    ++checked;
    EXPECT_NEAR(slope, *expected, 1e-6 * (1 + std::abs(*expected))) << "seed " << seed << "\n"
                                                                    << PrintGraph(model.graph);
  }
  EXPECT_GT(checked, kSeeds * 9 / 10);
}

// A conv of 16 channels over `from`, a batch norm as the importer spells it, and a ReLU: %r<i>.
std::string ConvBlock(int i, const std::string& from) {
  return absl::Substitute(R"(
      %a$0 = conv($1, weight w$0 f32[16, 16, 3] random($0))
          {strides=[1], dilations=[1], low=[1], high=[1], groups=1} from [conv$0 Conv]
      %m$0 = reduce(%a$0) {kind=mean, axes=[0, 2]} %c$0 = sub(%a$0, %m$0) %q$0 = mul(%c$0, %c$0)
      %v$0 = reduce(%q$0) {kind=mean, axes=[0, 2]} %e$0 = add(%v$0, f32[] 0.01) %d$0 = sqrt(%e$0)
      %s$0 = div(weight gamma$0 f32[1, 16, 1] 1, %d$0) %u$0 = mul(%m$0, %s$0)
      %t$0 = sub(weight beta$0 f32[1, 16, 1] 0, %u$0)
      %b$0 = mul(%a$0, %s$0) %n$0 = add(%b$0, %t$0) %r$0 = max(%n$0, f32[] 0))",
                          i, from);
}

// Its second output is the next value of the statistic "running".
TrainableModel ConvNet() {
  return {Parse("input %x: f32[n, 16, 8]" + ConvBlock(1, "%x") + ConvBlock(2, "%r1") + R"(
      %pooled = reduce(%r2) {kind=mean, axes=[2]} %rows = reshape(%pooled) {shape=[n, 16]}
      %fc = transpose(weight fc f32[3, 16] random(3)) {perm=[1, 0]} %y = matmul(%rows, %fc)
      %next = add(weight running f32[1, 16, 1] 1, %m1) output y %y output next %next)"),
          {"running"},
          {"running"}};
}

bool IsLarge(const Graph& graph, ValueId x) {
  return ElementCount(graph.shape(x)) == Dim::Symbol("n") * 128;
}

// The ops of `role` that read or write a whole feature map.
std::string Sweeps(const Graph& graph, Role role) {
  Graph large = graph;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    Node& node = large.node(static_cast<NodeId>(i));
    const auto is_large = [&](ValueId x) { return IsLarge(graph, x); };
    if (!is_large(node.output()) && std::ranges::none_of(node.inputs, is_large)) {
      node.role = Role::kUpdate;
    }
  }
  return OpsOf(large, role);
}

TEST(Step, SweepsOverFeatureMapsFewTimesAndKeepsOnlyTheResultsOfConvs) {
  const Graph graph = BuildTrainingStep(ConvNet(), {}, FakeTarget())->graph;
  EXPECT_EQ(Sweeps(graph, Role::kForward),
            "conv reduce map_reduce map conv reduce map_reduce map_reduce");
  EXPECT_EQ(Sweeps(graph, Role::kGradient),
            "map reduce map_reduce map map conv_filter_grad conv_input_grad "
            "reduce map_reduce map conv_filter_grad");
  for (const Node& node : graph.nodes()) {
    for (const ValueId x : node.inputs) {
      const Node* source = graph.producer(SourceOf(graph, x));
      if (!IsLarge(graph, x) || source == nullptr) continue;
      EXPECT_NE(node.op, Op::kTranspose);
      if (source->role != node.role) EXPECT_EQ(source->op, Op::kConv);
    }
  }
}

TEST(Step, SpendsNothingOnFrozenLayersAndKeepsTheirWeightsConstant) {
  const Graph graph = BuildTrainingStep(ConvNet(), {.frozen = {"*1"}}, FakeTarget())->graph;
  EXPECT_EQ(Count(graph, Op::kConvInputGrad), 0);
  EXPECT_EQ(Count(graph, Op::kConvFilterGrad), 1);
  EXPECT_EQ(OriginsOf(Find(graph, Op::kConvFilterGrad)), "conv2");
  EXPECT_TRUE(graph.value(Find(graph, Op::kConv).inputs[1]).is_constant);
}

// The place in the graph's order of the node that computes the next value of a weight.
NodeId UpdateOf(const Graph& graph, const std::string& weight) {
  const std::string name = absl::StrCat("next/", kParameterPrefix, weight);
  return graph.value(std::ranges::find(graph.outputs, name, &Port::name)->value).producer;
}

TEST(Step, UpdatesEachWeightRightAfterItsLastReader) {
  const Graph graph =
      BuildTrainingStep(ConvNet(), {.optimizer = {.momentum = 0.9}}, FakeTarget())->graph;
  const NodeId reader = graph.value(Find(graph, Op::kConvInputGrad).output()).producer;
  const NodeId update = UpdateOf(graph, "w2");
  ASSERT_LT(reader, update);
  EXPECT_LT(UpdateOf(graph, "fc"), reader);
  for (size_t i = Index(reader) + 1; i <= Index(update); ++i) {
    EXPECT_EQ(graph.nodes()[i].role, Role::kUpdate) << PrintGraph(graph);
  }
}

TEST(Step, SumsOverProcessesInBucketsWhileTheBackwardPassGoesOn) {
  const std::string model = R"(input %x: f32[n, 512]
      %a = matmul(%x, weight u f32[512, 512] 0) %b = add(%a, weight b f32[1, 512] 0)
      %c = matmul(%b, weight v f32[512, 512] 0) %d = add(%c, weight c f32[1, 512] 0)
      %e = matmul(%d, weight t f32[512, 512] 0)
      %y = matmul(%e, weight w f32[512, 512] 0) output y %y)";
  Graph graph = StepOf(model, {.processes = 2})->graph;
  // The loss, the biases together, and each matrix.
  EXPECT_EQ(Count(graph, Op::kAllReduce), 6);
  const auto position = [&](Op op, bool last) {
    std::vector<NodeId> found;
    for (const Node& node : graph.nodes()) {
      if (node.op == op && graph.type(node.output()).rank() == 2) {
        found.push_back(graph.value(node.output()).producer);
      }
    }
    return last ? found.back() : found.front();
  };
  EXPECT_LT(position(Op::kAllReduce, false), position(Op::kMatMul, true));
  EXPECT_GT(UpdateOf(graph, "w"), position(Op::kAllReduce, true));

  ScheduleStep(graph, std::ranges::find(graph.inputs(), kLossScaleInput, &Port::name)->value,
               /*bytes_in_flight=*/1);
  EXPECT_LT(UpdateOf(graph, "w"), UpdateOf(graph, "v"));
  EXPECT_LT(UpdateOf(graph, "w"), position(Op::kAllReduce, true));
}

TEST(Step, KeepsStatisticsAsStateAndAveragesThemOverProcesses) {
  const std::string running = absl::StrCat(kStatisticPrefix, "running");
  const TrainableModel model = ConvNet();
  StepRunner alone(*BuildTrainingStep(model, {}, FakeTarget()));
  StepRunner one_of_two(*BuildTrainingStep(model, {.processes = 2}, FakeTarget()));
  const Tensor next = Evaluate(model.graph, {alone["x"]})->back();
  ASSERT_EQ(*alone.Run(), *one_of_two.Run());
  EXPECT_TRUE(AllClose(alone[running], next));
  // The evaluator is alone, so the other process adds nothing.
  EXPECT_FLOAT_EQ(one_of_two[running].GetAsDouble(5), next.GetAsDouble(5) / 2);
}

TEST(Evaluation, ScoresWithTheStepsStateAndChangesNothing) {
  StepRunner step(*BuildTrainingStep(ConvNet(), {.frozen = {"w1"}}, FakeTarget()));
  const double first = *step.Run();
  const Graph graph = *BuildEvaluation(ConvNet(), step.graph().signature(), {}, FakeTarget());
  EXPECT_TRUE(graph.state.empty());
  EXPECT_EQ(OpsOf(graph, Role::kGradient), "");
  std::vector<Tensor> inputs;
  for (const Port& input : graph.inputs()) inputs.push_back(step[input.name]);
  const std::vector<Tensor> scores = *Evaluate(graph, inputs);
  EXPECT_EQ(graph.outputs[1].name, kCorrectOutput);
  EXPECT_LT(scores[0].GetAsDouble(0), first);
  EXPECT_NEAR(scores[0].GetAsDouble(0), *step.Run(), 1e-5);
}

}  // namespace
}  // namespace thimble
