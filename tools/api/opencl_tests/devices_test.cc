// Drivers that fail, and devices that can do less than PoCL's.
#include <set>

#include "backends/opencl/opencl_device.h"
#include "ir/eval/evaluator.h"
#include "ir/region_checks.h"
#include "ir/testing/tensors.h"
#include "tools/api/opencl_tests/fixture.h"

namespace thimble::opencl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using DevicesTest = IcdTest;

Runner RunnerOn(DeviceOptions options, const Graph& graph) {
  const auto device = OpenDevice(0, std::move(options)).value();
  return Runner::Create(Compile(Model::FromGraph(graph).value(), {device}).value()).value();
}

// From opening a device to the result, through remote, pinned and ordinary tensors.
absl::StatusOr<Tensor> GatherFromScratch(const Tensor& indices) {
  ASSIGN_OR_RETURN(const RemoteContext context, RemoteContext::Default("opencl"));
  ASSIGN_OR_RETURN(const Executable executable,
                   Compile(Model::FromGraph(GatherGraph()).value(), {context.device()}));
  ASSIGN_OR_RETURN(Runner runner, Runner::Create(executable));
  ASSIGN_OR_RETURN(Tensor pinned, context.CreateHostTensor(DType::kI64, indices.shape()));
  RETURN_IF_ERROR(pinned.CopyFrom(indices));
  ASSIGN_OR_RETURN(Tensor rows, context.CreateTensor(DType::kF32, {0}));
  RETURN_IF_ERROR(runner.Run({pinned}, {&rows, 1}));
  return rows.ToPlain();
}

TEST_F(DevicesTest, AnyCallMayFailWithoutALeak) {
  const Tensor indices = Tensor::Of<int64_t>({2}, {4, 0});
  ASSERT_TRUE(Holds(GatherFromScratch(indices).value(), Expected(GatherGraph(), indices)));
  const std::vector<IcdCall> calls = TestIcd().calls;
  std::set<std::string> failed;
  for (int i = 0; i < std::ssize(calls); ++i) {
    const std::string& name = calls[i].name;
    // A destructor has nobody to tell, and one argument stands for all.
    if (name == "clFinish" ||
        (name == "clSetKernelArg" && calls[i - 1].name == name && calls[i + 1].name == name))
      continue;
    TestIcd().failure = {.code = CL_OUT_OF_HOST_MEMORY, .skip = i};
    const absl::Status status = GatherFromScratch(indices).status();
    EXPECT_TRUE(absl::IsResourceExhausted(status)) << i << ": " << status;
    EXPECT_THAT(status.message(), HasSubstr(name + " failed with CL_OUT_OF_HOST_MEMORY"));
    ASSERT_EQ(TestIcd().references, 0) << i << ": " << name;
    failed.insert(name);
  }
  EXPECT_THAT(failed, testing::IsSupersetOf(
                          {"clCreateBuffer", "clBuildProgram", "clEnqueueNDRangeKernel"}));
}

TEST_F(DevicesTest, ARunnerWorksAgainAfterEachKindOfFailure) {
  const Graph graph = AddGraph();
  Runner runner = RunnerOn({}, graph);
  int64_t n = 3;
  for (const auto& [call, code, message] :
       std::vector<std::tuple<std::string, cl_int, std::string>>{
           {"clBuildProgram", CL_BUILD_PROGRAM_FAILURE,
            "CL_BUILD_PROGRAM_FAILURE; the build log:\ninjected build log"},
           {"clCreateBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE, "CL_MEM_OBJECT_ALLOCATION_FAILURE"},
           {"clSetKernelArg", CL_INVALID_ARG_SIZE, "CL_INVALID_ARG_SIZE"},
           {"clEnqueueNDRangeKernel", CL_OUT_OF_RESOURCES,
            "node 'shift' (Add): OpenCL: clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES"},
           {"clEnqueueMarkerWithWaitList", -9999, "error -9999"}}) {
    const Tensor x = Counting(DType::kF32, {n++, 4});
    TestIcd().failure = {call, code};
    EXPECT_THAT(runner.Run({x}).status().message(), HasSubstr(message));
    EXPECT_TRUE(Holds(runner.Run({x}).value()[0], Expected(graph, x)));
  }
}

TEST_F(DevicesTest, PlansAgainForAKernelThatNeedsSmallerGroups) {
  std::vector<int64_t> limits;
  const auto plan = [&](const KernelCall& call, const DeviceTraits& traits) {
    limits.push_back(traits.max_work_group_size);
    return PlanLaunches(call, traits);
  };
  TestIcd().kernel_group_limit = 8;
  const Graph graph = AddGraph();
  const Tensor x = Counting(DType::kF32, {300, 4});
  Runner runner = RunnerOn(
      {.adjust_traits = [](DeviceTraits& traits) { traits = {}; }, .plan_launches = plan}, graph);
  EXPECT_TRUE(Holds(runner.Run({x}).value()[0], Expected(graph, x)));
  EXPECT_THAT(limits, testing::ElementsAre(256, 8));
  EXPECT_THAT(runner.host_steps(), testing::IsEmpty());
}

TEST_F(DevicesTest, RunsDoublesOnTheHostAndSaysSo) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF64, {4, 6}});
  b.SetOrigins({{"product", "Mul"}});
  b.Output("y", b.Mul(b.Slice(x, {3, 5}, {4, 3}, {-1, -2}), b.SliceAxis(x, 1, 1, 3)));
  Runner runner =
      RunnerOn({.adjust_traits = [](DeviceTraits& traits) { traits.has_doubles = false; }}, graph);
  runner.SetProfiling(true);
  const Tensor input = RandomTensor(DType::kF64, {4, 6}, 1);
  EXPECT_TRUE(Holds(runner.Run({input}).value()[0], Expected(graph, input)));
  const std::vector<HostStep> steps = runner.host_steps();
  ASSERT_EQ(steps.size(), 1);
  EXPECT_EQ(Describe(steps[0].nodes), "node 'product' (Mul)");
  EXPECT_THAT(steps[0].reason, HasSubstr("double"));
  EXPECT_EQ(runner.Profile().back().host_reason, steps[0].reason);
  EXPECT_GT(runner.Profile().back().seconds, 0);
}

TEST_F(DevicesTest, AHostStepLeavesTheGapsOfItsResult) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {3, 2}});
  b.Output("y", b.Concat({x, b.Slice(x, {2, 0}, {3, 2}, {-1, 1})}, 1));
  Runner runner = RunnerOn(
      {.plan_launches = [](auto&, auto&) { return Unsupported("it can do nothing"); }}, graph);
  const Tensor input = Counting(DType::kF32, {3, 2}, 1);
  EXPECT_TRUE(Holds(runner.Run({input}).value()[0], Expected(graph, input)));
  EXPECT_EQ(runner.host_steps().size(), 2);
}

TEST_F(DevicesTest, SpreadsWeightsAndActivationsOverSmallBuffers) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {64, 4}});
  for (int i = 0; i < 5; ++i) {
    const std::string name = std::to_string(i);
    b.Output(name,
             b.Add(x, b.Const(Constant::Weight(name, RandomTensor(DType::kF32, {64, 4}, i)))));
  }
  const Tensor input = Counting(DType::kF32, {64, 4});
  const auto buffers = [&](DeviceOptions options) {
    ForgetCalls();
    Runner runner = RunnerOn(std::move(options), graph);
    EXPECT_TRUE(AllClose(runner.Run({input}).value(), Evaluate(graph, {input}).value()));
    return Calls("clCreateBuffer");
  };
  // Those of the weights, of the outputs, and of the input.
  EXPECT_EQ(buffers({}), 1 + 1 + 1);
  EXPECT_EQ(buffers({.max_block_bytes = 2500}), 3 + 3 + 1);
  EXPECT_EQ(buffers({.block_per_tensor = true}), 5 + 5 + 1);
  const auto tiny = OpenDevice(0, {.max_block_bytes = 1000}).value();
  EXPECT_THAT(Compile(Model::FromGraph(graph).value(), {tiny}).status().message(),
              AllOf(HasSubstr("1024 bytes"), HasSubstr("at most 1000")));
}

}  // namespace
}  // namespace thimble::opencl
