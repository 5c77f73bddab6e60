// A memory budget on OpenCL, as the driver sees it.
#include <cstdlib>
#include <set>

#include "ir/region_checks.h"
#include "thimble/memory.h"
#include "tools/api/opencl_tests/fixture.h"
#include "tools/api/train/testing.h"

namespace thimble::opencl {
namespace {

class DeviceBudget : public OpenClTest {
 protected:
  ~DeviceBudget() override { EXPECT_EQ(TestIcd().uses_of_parents, 0); }

  // The most bytes that clCreateBuffer had given at once since the call before.
  static int64_t TakePeak() { return std::exchange(TestIcd().peak_buffer_bytes, 0); }

  static std::set<const void*> QueuesOf(std::string_view name) {
    std::set<const void*> queues;
    for (const IcdCall& call : TestIcd().calls) {
      if (call.name == name) queues.insert(call.object);
    }
    return queues;
  }

  Tensor Infer(const CompileOptions& options) const {
    Runner runner = Runner::Create(Compile(model_, options).value()).value();
    EXPECT_EQ(runner.Run({RandomTensor(DType::kF32, {8, 2}, 7)}).status(), absl::OkStatus());
    return runner.Run({x_}).value()[0].ToPlain().value();
  }

  // The losses, and then that of the held-out examples.
  std::vector<double> Train(const TrainingOptions& options) const {
    Trainer trainer = Trainer::Create(CompileTraining(model_, options).value(),
                                      {.device = options.device, .threads = 1})
                          .value();
    std::vector<double> losses;
    for (const int steps : {2, 3}) {
      const FitOptions fit = {.schedule = {.learning_rate = 1e-3},
                              .held_out = ExamplesOf(Points(40))};
      FitOptions logging = Logging(fit, losses);
      logging.steps = steps;
      const FitResult result = Fit(trainer, ExamplesOf(Points(300)), logging).value();
      losses.push_back(result.evaluation->loss);
    }
    return losses;
  }

  const Model model_ = DeepModel(16, 64);
  const Tensor x_ = RandomTensor(DType::kF32, {8, 2}, 1);
  CompileOptions options_ = {.device = context_.device(), .max_dims = {{"batch", 8}}};
};

TEST_F(DeviceBudget, InfersInAQuarterOfTheMemoryWithTransfersBesideTheKernels) {
  const Tensor expected = Infer(options_);
  const int64_t budget = TakePeak() / 4;
  options_.memory_budget = {{budget}};
  const Application unordered(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  for (const Application* app : {&std::as_const(app_), &unordered}) {
    options_.device = WrapQueue(app->queue.get())->device();
    ForgetCalls();
    EXPECT_TRUE(AllClose(Infer(options_), expected));
    EXPECT_LE(TakePeak(), budget);
    EXPECT_THAT(QueuesOf("clEnqueueNDRangeKernel"), testing::ElementsAre(app->queue.get()));
    // Most of the weights, twice, and on another queue.
    EXPECT_GE(std::ranges::count_if(TestIcd().calls,
                                    [&](const IcdCall& call) {
                                      return call.name == "clEnqueueWriteBuffer" &&
                                             call.object != app->queue.get();
                                    }),
              2 * 10);
  }
}

TEST_F(DeviceBudget, TrainsAndEvaluatesInAQuarterOfTheMemory) {
  TrainingOptions options = {.max_batch = 256,
                             .optimizer = {.kind = OptimizerOptions::Kind::kAdamW}};
  options.device = context_.device();
  const std::vector<double> expected = Train(options);
  const int64_t budget = TakePeak() / 4;
  options.memory_budget = {{budget}};
  EXPECT_GT(PlanTrainingMemory(model_, options)->bytes_written, 0);
  EXPECT_THAT(Train(options), testing::Pointwise(testing::DoubleNear(1e-5), expected));
  EXPECT_LE(TakePeak(), budget);
}

TEST_F(DeviceBudget, TheArenaMayBeLargerThanTheLargestBuffer) {
  const Tensor expected = Infer(options_);
  const int64_t budget = TakePeak() / 4;
  constexpr int64_t kLargest = 20'000;
  setenv("THIMBLE_OPENCL_TEST", absl::StrCat("max_buffer=", kLargest).c_str(), 1);
  options_.device = WrapQueue(app_.queue.get())->device();
  unsetenv("THIMBLE_OPENCL_TEST");
  options_.memory_budget = {{budget}};
  EXPECT_GT(PlanMemory(model_, {options_})->arena_bytes, kLargest + 4096);
  EXPECT_TRUE(AllClose(Infer(options_), expected));
  EXPECT_LE(TakePeak(), budget);
}

TEST_F(DeviceBudget, AFailedTransferIsReportedAndTheNextRunWorks) {
  const Tensor expected = Infer(options_);
  options_.memory_budget = {{TakePeak() / 4}};
  Runner runner = Runner::Create(Compile(model_, options_).value()).value();
  for (const char* call : {"clEnqueueWriteBuffer", "clEnqueueMarkerWithWaitList", "clFlush"}) {
    TestIcd().failure = {.call = call, .skip = 3};
    EXPECT_THAT(runner.Run({x_}).status().message(), testing::HasSubstr(call));
    EXPECT_TRUE(AllClose(runner.Run({x_}).value()[0], expected));
  }
}

TEST_F(DeviceBudget, RegionsOfImagesPassThroughTheHost) {
  Tensor pixels = Counting(DType::kF32, {1, 64, 64, 4});
  const cl_image_format format = {CL_RGBA, CL_FLOAT};
  const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 64, 64};
  const MemoryRef memory = MemoryRef::Make("", clCreateImage, app_.context.get(),
                                           CL_MEM_COPY_HOST_PTR, &format, &shape, pixels.data())
                               .value();
  const RemoteTensor image = WrapImage(context_, memory.get()).value();
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {1, 2, 3, 4}});
  b.Output("y", b.Add(x, x));
  const Model model = Model::FromGraph(graph).value();
  CompileOptions options = {.device = context_.device()};
  options.memory_budget = {{PlanMemory(model, {options})->minimum_budget_bytes}};
  Runner runner = Runner::Create(Compile(model, options).value()).value();

  const Tensor from = image.Region({0, 1, 1, 0}, {1, 3, 4, 4}).value();
  Tensor to = image.Region({0, 8, 8, 0}, {1, 10, 11, 4}).value();
  ASSERT_OK(runner.Run({from}, {&to, 1}));
  EXPECT_LE(TakePeak(), options.memory_budget->bytes);
  EXPECT_LT(options.memory_budget->bytes, pixels.byte_size());
  Tensor changed = pixels.Region({0, 8, 8, 0}, {1, 10, 11, 4}).value();
  ASSERT_OK(changed.CopyFrom(Expected(graph, from)));
  EXPECT_TRUE(Holds(image, pixels));
}

}  // namespace
}  // namespace thimble::opencl
