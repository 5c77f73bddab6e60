#include "thimble/runtime.h"

#include <cstdlib>
#include <latch>
#include <thread>

#include "gmock/gmock.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "thimble/builder.h"
#include "thimble/compiler.h"
#include "tools/testing/allocations.h"

namespace thimble {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Image patches and embedded tokens meet in attention. It is large enough to be split over threads.
Graph MixedGraph() {
  Graph graph;
  Builder b(graph);
  const Dim batch = Dim::Symbol("batch");
  const Dim seq = Dim::Symbol("seq");
  const auto weight = [&](const std::string& name, Ints shape) {
    const Tensor value = RandomTensor(DType::kF32, std::move(shape), graph.value_count());
    return b.Const(Constant::Weight(name, value));
  };
  const ValueId image = b.Input("image", {DType::kF32, {batch, 8, 18, 18}});
  const ValueId tokens = b.Input("tokens", {DType::kI64, {batch, seq}});

  b.SetOrigins({{"patches", "Conv"}});
  ValueId patches = b.Conv(image, weight("filters", {64, 8, 3, 3}), Window::Of({3, 3}));
  b.SetOrigins({});
  patches = b.Transpose(b.Reshape(patches, {batch, 64, 256}), {0, 2, 1});
  const ValueId memory = b.Reshape(b.Norm(patches, 1e-5, true), {batch, 256, 4, 16});
  b.SetOrigins({{"embed", "Gather"}});
  const ValueId embedded = b.Gather(weight("table", {20, 64}), {tokens}, 0);
  b.SetOrigins({});
  const ValueId attended =
      b.Attention(b.Reshape(embedded, {batch, seq, 4, 16}), memory, memory, kNoValue, 0.25);
  const ValueId mixed = b.Add(b.Reshape(attended, {batch, seq, 64}), embedded);
  b.Output("scores", b.Softmax(b.MatMul(mixed, weight("head", {64, 33})), 2));
  b.Output("patches", patches);
  EXPECT_EQ(b.status(), absl::OkStatus());
  return graph;
}

class RunnerTest : public testing::Test {
 protected:
  std::vector<Tensor> Inputs(int64_t batch, int64_t seq, uint64_t seed = 1) const {
    return RandomInputs(graph_, seed, {{"batch", batch}, {"seq", seq}});
  }

  Runner MakeRunner(const CompileOptions& options = {}) const {
    return Runner::Create(Compile(model_, options).value(), {.threads = 2}).value();
  }

  void ExpectRight(Runner& runner, const std::vector<Tensor>& inputs) const {
    EXPECT_TRUE(AllClose(runner.Run(inputs).value(), Evaluate(graph_, inputs).value(), 1e-4));
  }

  Graph graph_ = MixedGraph();
  Model model_ = Model::FromGraph(graph_).value();
};

TEST(AllocationCount, SeesEachKindOfAllocationOnAnyThread) {
  // Volatile, or the compiler would remove the allocations.
  const int64_t before = AllocationCount();
  void* volatile block = std::malloc(8);
  std::free(block);
  const int* volatile number = new int;
  delete number;
  block = operator new(256, std::align_val_t{256});
  operator delete(block, std::align_val_t{256});
  EXPECT_EQ(AllocationCount() - before, 3);

  std::latch start(1);
  std::thread other([&] {
    start.wait();
    block = std::calloc(1, 8);
    std::free(block);
  });
  const int64_t started = AllocationCount();
  start.count_down();
  other.join();
  EXPECT_GT(AllocationCount(), started);
}

TEST_F(RunnerTest, RepeatedRunAllocatesNothing) {
  for (const DimValues& dims : {DimValues{}, DimValues{{"batch", 2}, {"seq", 70}}}) {
    Runner runner = MakeRunner({.dims = dims});
    ExpectRight(runner, Inputs(2, 70));
    const std::vector<Tensor> inputs = Inputs(2, 70, 2);
    bool ok = true;
    const int64_t before = AllocationCount();
    for (int run = 0; run < 6; ++run) {
      runner.SetProfiling(run >= 3);
      ok &= runner.Run(inputs).ok();
    }
    EXPECT_EQ(AllocationCount() - before, 0);
    EXPECT_TRUE(ok);
  }
}

TEST_F(RunnerTest, EightRunnersOnOneExecutableGiveIdenticalBits) {
  const Executable executable = Compile(model_).value();
  // They take turns with two sets of inputs, so that memory shared by mistake would show.
  std::vector<TensorMap> inputs;
  std::vector<TensorMap> expected;
  for (const auto& ordered : {Inputs(2, 70, 1), Inputs(2, 70, 2)}) {
    inputs.push_back({{"image", ordered[0]}, {"tokens", ordered[1]}});
    expected.push_back(Runner::Create(executable, {.threads = 2})->Run(inputs.back()).value());
  }
  ASSERT_NE(expected[0], expected[1]);

  std::latch start(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Runner runner = Runner::Create(executable, {.threads = 2}).value();
      start.arrive_and_wait();
      for (int run = thread; run < thread + 6; ++run) {
        EXPECT_TRUE(runner.Run(inputs[run % 2]).value() == expected[run % 2]);
      }
    });
  }
}

TEST_F(RunnerTest, OneExecutableServesGrowingAndShrinkingSizes) {
  Runner runner = MakeRunner();
  ExpectRight(runner, Inputs(1, 1));
  const int64_t small = runner.planned_bytes();
  for (const auto& [batch, seq] : {std::pair{2, 9}, {3, 65}, {1, 4}, {0, 4}, {2, 0}, {1, 130}}) {
    ExpectRight(runner, Inputs(batch, seq));
  }
  EXPECT_GT(runner.planned_bytes(), small);
}

TEST_F(RunnerTest, BoundsSettleTheMemoryAndAreRefusedByName) {
  Runner runner = MakeRunner({.max_dims = {{"batch", 2}, {"seq", 16}}});
  const int64_t planned = runner.planned_bytes();
  ExpectRight(runner, Inputs(1, 3));
  EXPECT_THAT(runner.Run(Inputs(1, 17)).status().message(),
              AllOf(HasSubstr("'seq' is 17"), HasSubstr("at most 16")));
  ExpectRight(runner, Inputs(2, 16));
  EXPECT_EQ(runner.planned_bytes(), planned);
}

TEST_F(RunnerTest, RefusesBadInputsAndStaysUsable) {
  Runner runner = MakeRunner();
  const std::vector<Tensor> good = Inputs(1, 2);
  const auto error = [&](const TensorMap& inputs) {
    return std::string(runner.Run(inputs).status().message());
  };
  EXPECT_THAT(error({{"image", good[0]}, {"token", good[1]}}),
              AllOf(HasSubstr("'tokens' (i64[batch, seq]) is missing"), HasSubstr("'token'")));
  EXPECT_THAT(error({{"image", good[0]}, {"tokens", Tensor::Of<int32_t>({1, 2}, {1, 2})}}),
              HasSubstr("'tokens' is i32[1, 2], but the model expects i64[batch, seq]"));
  EXPECT_THAT(error({{"image", good[0]}, {"tokens", Inputs(2, 2)[1]}}), HasSubstr("batch=1"));
  EXPECT_THAT(error({{"image", good[0]}, {"tokens", Tensor::Of<int64_t>({1, 2}, {1, 777})}}),
              AllOf(HasSubstr("'embed'"), HasSubstr("777")));
  EXPECT_THAT(runner.Run({good[0]}).status().message(), HasSubstr("takes 2 inputs"));
  ExpectRight(runner, good);
}

TEST_F(RunnerTest, NamedOutputsOutliveLaterRunsAndTheRunner) {
  const std::vector<Tensor> inputs = Inputs(1, 5);
  TensorMap outputs;
  {
    Runner runner = MakeRunner();
    outputs = runner.Run({{"image", inputs[0]}, {"tokens", inputs[1]}}).value();
    ExpectRight(runner, Inputs(1, 5, 2));
  }
  EXPECT_TRUE(AllClose(outputs.at("scores"), Evaluate(graph_, inputs).value()[0], 1e-4));
}

TEST_F(RunnerTest, ProfileNamesNodesAndCountsTheirWork) {
  Runner runner = MakeRunner();
  runner.SetProfiling(true);
  EXPECT_TRUE(runner.Profile().empty());
  for (int run = 0; run < 2; ++run) ASSERT_TRUE(runner.Run(Inputs(3, 5)).ok());
  const std::vector<StepProfile> profile = runner.Profile();
  const auto conv = std::ranges::find(profile, 2.0 * 3 * 256 * 64 * 72, &StepProfile::flops);
  ASSERT_NE(conv, profile.end());
  EXPECT_THAT(conv->nodes, testing::Contains(Origin{"patches", "Conv"}));
  EXPECT_EQ(ElementCount(conv->result.shape), 3 * 256 * 64);
  EXPECT_GT(conv->gflops_per_second(), 0);
}

TEST_F(RunnerTest, RefusesBadOptions) {
  EXPECT_THAT(Runner::Create(Compile(model_).value(), {.threads = -1}).status().message(),
              HasSubstr("threads"));
  EXPECT_THAT(OpenDevice("abacus").status().message(), HasSubstr("no device 'abacus'"));
  EXPECT_TRUE(OpenDevice(ListDevices().at(0).name).ok());
}

}  // namespace
}  // namespace thimble
