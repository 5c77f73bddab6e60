// Runs on a context: tensors in place, queues, events, state and profiles.
#include <thread>

#include "ir/io/scratch_folder.h"
#include "ir/region_checks.h"
#include "tools/api/opencl_tests/fixture.h"

namespace thimble::opencl {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class RunTest : public OpenClTest {
 protected:
  Graph graph_ = AddGraph();
  Model model_ = Model::FromGraph(graph_).value();
  Tensor x_ = Counting(DType::kF32, {3, 4});
  Tensor y_ = Expected(graph_, x_);
};

bool IsComplete(const Event& event) {
  return Query<cl_int>(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS).value() ==
         CL_COMPLETE;
}

TEST_F(RunTest, TakesHostTensorsOfAnySize) {
  Runner runner = RunnerFor(graph_);
  for (const int64_t n : {3, 0, 7, 1}) {
    const Tensor x = Counting(DType::kF32, {n, 4});
    const Tensor y = runner.Run({x}).value()[0];
    EXPECT_TRUE(y.is_plain());
    EXPECT_TRUE(Holds(y, Expected(graph_, x)));
  }
}

TEST_F(RunTest, ARepeatedRunOnRemoteTensorsOnlyEnqueuesKernelsAndWaitsOnce) {
  Runner runner = RunnerFor(graph_);
  const MemoryRef buffer = app_.Buffer(x_, CL_MEM_READ_ONLY);
  const Tensor x = WrapBuffer(context_, buffer.get(), DType::kF32, {3, 4}).value();
  Tensor y = context_.CreateTensor(DType::kF32, {0}).value();
  ASSERT_OK(runner.Run({x}, {&y, 1}));
  ForgetCalls();
  ASSERT_OK(runner.Run({x}, {&y, 1}));
  std::vector<std::string> names;
  for (const IcdCall& call : TestIcd().calls) {
    names.push_back(call.name);
    EXPECT_TRUE(call.object == app_.queue.get() || call.name == "clWaitForEvents");
  }
  EXPECT_THAT(names, testing::ElementsAre("clEnqueueNDRangeKernel", "clEnqueueMarkerWithWaitList",
                                          "clFlush", "clWaitForEvents"));
  EXPECT_TRUE(y.is_remote());
  EXPECT_TRUE(Holds(y, y_));
}

TEST_F(RunTest, FollowsTensorsThatChangeFromRunToRun) {
  Runner runner = RunnerFor(graph_);
  for (int i = 0; i < 4; ++i) {
    const Tensor x = Counting(DType::kF32, {3, 4}, i);
    Tensor y = context_.CreateTensor(DType::kF32, {3, 4}).value();
    ASSERT_OK(runner.Run({Upload(x)}, {&y, 1}));
    EXPECT_TRUE(Holds(y, Expected(graph_, x)));
  }
}

TEST_F(RunTest, TakesViewsOnEitherDevice) {
  Runner on_device = RunnerFor(graph_);
  Runner on_cpu = Runner::Create(Compile(model_).value()).value();
  for (const auto& [runner, is_remote] :
       {std::pair(&on_device, true), {&on_device, false}, {&on_cpu, false}}) {
    for (const int64_t width : {4, 6}) {
      const Tensor values = Counting(DType::kF32, {5, width});
      const Tensor input =
          (is_remote ? Upload(values) : values).Region({1, width - 4}, {4, width}).value();
      const Tensor parent = is_remote ? Upload(values) : values.Clone();
      Tensor output = parent.Region({2, 0}, {5, 4}).value();
      ASSERT_OK(runner->Run({input}, {&output, 1}));
      const Tensor expected = values.Clone();
      ASSERT_OK(expected.Region({2, 0}, {5, 4})->CopyFrom(Expected(graph_, input)));
      EXPECT_TRUE(Holds(parent, expected));
    }
  }
}

TEST_F(RunTest, CopiesWhereTheFlagsOfABufferForbidAKernel) {
  const Tensor x =
      WrapBuffer(context_, app_.Buffer(x_, CL_MEM_WRITE_ONLY).get(), DType::kF32, {3, 4}).value();
  Tensor y =
      WrapBuffer(context_, app_.Buffer(x_, CL_MEM_READ_ONLY).get(), DType::kF32, {3, 4}).value();
  ASSERT_OK(RunnerFor(graph_).Run({x}, {&y, 1}));
  EXPECT_EQ(Calls("clEnqueueCopyBuffer"), 2);
  EXPECT_TRUE(Holds(y, y_));
}

TEST_F(RunTest, RefusesWhatBelongsElsewhere) {
  const RemoteContext other = RemoteContext::Default("opencl").value();
  const Executable bound = Compile(model_, {context_.device()}).value();
  EXPECT_EQ(bound.device(), context_.device());
  EXPECT_THAT(Runner::Create(bound, {other.device()}).status().message(),
              HasSubstr("bound to another context"));
  EXPECT_THAT(Runner::Create(bound, {thimble::OpenDevice("cpu").value()}).status().message(),
              HasSubstr("cannot run on cpu"));

  Runner runner = Runner::Create(bound).value();
  Tensor foreign = other.CreateTensor(DType::kF32, {3, 4}).value();
  EXPECT_EQ(runner.Run({foreign}).status().message(),
            "input 'x': it is a remote tensor of another context");
  EXPECT_EQ(runner.Run({x_}, {&foreign, 1}).message(),
            "output 'y': it is a remote tensor of another context");
  Tensor both = Upload(x_);
  EXPECT_THAT(runner.Run({both}, {&both, 1}).message(), HasSubstr("shares memory with"));
  EXPECT_THAT(
      Enqueue(runner, {x_}, {&both, 1}, {Application().UserEvent().get()}).status().message(),
      HasSubstr("belongs to another context"));
  EXPECT_TRUE(Holds(runner.Run({both}).value()[0], y_));

  Runner cpu = Runner::Create(Compile(model_).value()).value();
  EXPECT_THAT(cpu.Run({both}).status().message(), HasSubstr("the CPU cannot reach"));
  EXPECT_THAT(Enqueue(cpu, {x_}, {&both, 1}).status().message(),
              HasSubstr("not on an OpenCL device"));
}

TEST_F(RunTest, LoadsAnOfflineExportWithOrWithoutAContext) {
  const ScratchFolder folder;
  ForgetCalls();
  ASSERT_OK(
      CompileAndExport(model_, folder.path(), folder.path(), {OfflineDevice("opencl").value()})
          .status());
  EXPECT_THAT(TestIcd().calls, testing::IsEmpty());

  const Executable bound = Executable::Load(folder.path(), {.device = context_.device()}).value();
  const Executable free = Executable::Load(folder.path()).value();
  EXPECT_EQ(HostTransfers(), 1);
  EXPECT_EQ(free.device(), nullptr);
  std::vector<Runner> runners;
  for (int i = 0; i < 2; ++i) {
    runners.push_back(Runner::Create(bound).value());
    runners.push_back(Runner::Create(free, {context_.device()}).value());
  }
  EXPECT_EQ(HostTransfers(), 2) << "the weights go up once for each executable";
  runners.push_back(Runner::Create(free, {thimble::OpenDevice("opencl").value()}).value());
  for (Runner& runner : runners) EXPECT_TRUE(Holds(runner.Run({x_}).value()[0], y_));
  EXPECT_THAT(Runner::Create(free).status().message(), HasSubstr("choose the device 'opencl'"));
}

TEST_F(RunTest, RunsBetweenEventsOnEachKindOfQueue) {
  for (const cl_command_queue_properties kind :
       {0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE}) {
    for (const bool profiles : {false, true}) {
      const Application app(kind);
      const RemoteContext context = WrapQueue(app.queue.get()).value();
      Runner runner = Runner::Create(Compile(model_, {context.device()}).value()).value();
      runner.SetProfiling(profiles);
      const RemoteTensor x = context.CreateTensor(DType::kF32, {3, 4}).value();
      Tensor middle = context.CreateTensor(DType::kF32, {3, 4}).value();
      Tensor last = Counting(DType::kF32, {3, 4});

      // The input arrives over another queue, and only once both runs are enqueued.
      const EventRef gate = app.UserEvent();
      const Event first = Enqueue(runner, {x}, {&middle, 1}, {gate.get()}).value();
      const Event second = Enqueue(runner, {middle}, {&last, 1}).value();
      EXPECT_FALSE(IsComplete(first) || IsComplete(second));
      ASSERT_OK(
          WrapBuffer(WrapContext(app.context.get()).value(), MemoryHandle(x), DType::kF32, {3, 4})
              ->CopyFrom(x_));
      ASSERT_EQ(clSetUserEventStatus(gate.get(), CL_COMPLETE), CL_SUCCESS);
      ASSERT_OK(second.Wait());
      EXPECT_TRUE(IsComplete(first));
      EXPECT_TRUE(Holds(last, Expected(graph_, y_)));

      ASSERT_OK(runner.Wait());
      ASSERT_EQ(runner.Profile().size(), profiles ? 1 : 0);
      if (profiles) EXPECT_GT(runner.Profile()[0].seconds, 0);
    }
  }
}

TEST_F(RunTest, StartsAfterEarlierWorkOnAnOutOfOrderQueue) {
  const Application app(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const RemoteContext context = WrapQueue(app.queue.get()).value();
  Runner runner = Runner::Create(Compile(model_, {context.device()}).value()).value();
  const RemoteTensor x = context.CreateTensor(DType::kF32, {3, 4}).value();
  const EventRef gate = app.UserEvent();
  cl_event raw = gate.get();
  ASSERT_EQ(clEnqueueWriteBuffer(app.queue.get(), MemoryHandle(x), CL_FALSE, 0, x_.byte_size(),
                                 x_.data(), 1, &raw, nullptr),
            CL_SUCCESS);
  Tensor y;
  const Event done = Enqueue(runner, {x}, {&y, 1}).value();
  clSetUserEventStatus(raw, CL_COMPLETE);
  ASSERT_OK(done.Wait());
  EXPECT_TRUE(Holds(y, y_));
}

TEST_F(RunTest, KeepsTheHostTensorsOfARunAlive) {
  Runner runner = RunnerFor(graph_);
  const EventRef gate = app_.UserEvent();
  auto owner = std::make_shared<Tensor>(x_.Clone());
  const std::weak_ptr<Tensor> watch = owner;
  Tensor y;
  ASSERT_OK(Enqueue(runner, {Tensor::Borrow(DType::kF32, {3, 4}, owner->data(), owner)}, {&y, 1},
                    {gate.get()})
                .status());
  owner.reset();
  EXPECT_FALSE(watch.expired());
  clSetUserEventStatus(gate.get(), CL_COMPLETE);
  ASSERT_OK(runner.Wait());
  EXPECT_TRUE(watch.expired());
  EXPECT_TRUE(Holds(y, y_));
}

TEST_F(RunTest, ReportsAnIndexOutOfRangeOnce) {
  const Graph graph = GatherGraph();
  Runner runner = RunnerFor(graph);
  const Tensor good = Tensor::Of<int64_t>({2}, {4, 0});
  const Tensor bad = Tensor::Of<int64_t>({2}, {4, 5});
  const auto names_the_fault = AllOf(HasSubstr("'embed'"), HasSubstr("index"));
  EXPECT_THAT(runner.Run({bad}).status().message(), names_the_fault);
  EXPECT_TRUE(Holds(runner.Run({good}).value()[0], Expected(graph, good)));

  const Tensor indices = Upload(bad);
  Tensor rows = context_.CreateTensor(DType::kF32, {2, 4}).value();
  ForgetCalls();
  ASSERT_OK(Enqueue(runner, {indices}, {&rows, 1})->Wait());
  EXPECT_EQ(HostTransfers(), 0);
  EXPECT_THAT(runner.Wait().message(), names_the_fault);
  EXPECT_EQ(runner.Wait(), absl::OkStatus());
}

TEST_F(RunTest, UpdatesStateInPlace) {
  graph_.state = {{0, 0}};
  Runner on_device = RunnerFor(graph_);
  Runner on_cpu = Runner::Create(Compile(Model::FromGraph(graph_).value()).value()).value();
  const Tensor twice = Expected(AddGraph(), y_);
  for (const auto& [runner, state] : {std::pair<Runner*, Tensor>(&on_device, Upload(x_)),
                                      {&on_device, x_.Clone()},
                                      {&on_cpu, x_.Clone()}}) {
    const absl::Span<const Tensor> next = runner->Run({state}).value();
    EXPECT_EQ(next[0].storage(), state.storage());
    ASSERT_OK(runner->Run(next).status());
    EXPECT_TRUE(Holds(state, twice));
  }
}

TEST_F(RunTest, ASessionServesThreadsWithRemoteInputs) {
  const Session session = Session::Create(model_, {.compile = {context_.device()}}).value();
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 10; ++i) {
        const Tensor x = Counting(DType::kF32, {3 + i % 2, 4}, thread + i);
        EXPECT_TRUE(Holds(session.Run({Upload(x)}).value()[0], Expected(graph_, x)));
      }
    });
  }
}

}  // namespace
}  // namespace thimble::opencl
