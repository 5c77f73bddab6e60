// Remote contexts and tensors.
#include "thimble/remote.h"

#include <type_traits>

#include "ir/io/scratch_folder.h"
#include "ir/region_checks.h"
#include "thimble/npy.h"
#include "tools/api/opencl_tests/fixture.h"

namespace thimble::opencl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using RemoteTest = OpenClTest;

static_assert(!std::is_default_constructible_v<RemoteTensor> &&
              !std::is_constructible_v<RemoteTensor, Tensor>);

RemoteParameter Parameter(const char* name, void* handle) { return {name, handle}; }
RemoteParameter Parameter(const char* name, const char* text) { return {name, std::string(text)}; }

TEST_F(RemoteTest, TheCpuHasNoContext) {
  EXPECT_EQ(RemoteContext::Default("cpu").status(),
            absl::UnimplementedError(
                "Not Implemented: remote contexts are not supported by the CPU backend"));
}

TEST_F(RemoteTest, TheDefaultContextHasTwoNames) {
  const RemoteContext gpu = RemoteContext::Default("GPU").value();
  EXPECT_EQ(gpu.device_name(), "GPU:0");
  EXPECT_EQ(gpu.CreateTensor(DType::kF32, {1})->device_name(), "GPU:0");
  EXPECT_THAT(gpu.parameters(), ElementsAre(Parameter("CONTEXT_TYPE", "OCL"),
                                            Parameter("OCL_CONTEXT", ContextHandle(gpu)),
                                            Parameter("OCL_QUEUE", QueueHandle(gpu))));
  EXPECT_EQ(Query<cl_context>(clGetCommandQueueInfo, QueueHandle(gpu), CL_QUEUE_CONTEXT).value(),
            ContextHandle(gpu));
  const RemoteContext same = RemoteContext::Of(thimble::OpenDevice("opencl").value()).value();
  EXPECT_EQ(same.device_name(), "opencl:0");
  EXPECT_EQ(same.parameters(), gpu.parameters());
  EXPECT_THAT(RemoteContext::Default("opencl:9").status().message(),
              HasSubstr("the last is 'opencl:0'"));
  for (const char* name : {"opencl:", "opencl:-1", "opencl:0x", "opencl:99999999999", "gpu"}) {
    EXPECT_THAT(RemoteContext::Default(name).status().message(), HasSubstr("expected 'cpu'"))
        << name;
  }
}

TEST_F(RemoteTest, RefusesNullHandles) {
  const absl::Status null = absl::InvalidArgumentError("user handle is nullptr!");
  EXPECT_EQ(WrapContext(nullptr).status(), null);
  EXPECT_EQ(WrapQueue(nullptr).status(), null);
  EXPECT_EQ(WrapVaDisplay(nullptr).status(), null);
  EXPECT_EQ(WrapBuffer(context_, nullptr, DType::kF32, {1}).status(), null);
  EXPECT_EQ(WrapImage(context_, nullptr).status(), null);
  EXPECT_EQ(Event(nullptr).Wait(), null);
}

TEST_F(RemoteTest, OutlivesTheCallersReferencesAndItsOwnContext) {
  const Tensor values = Counting(DType::kF32, {2, 3});
  for (const bool from_queue : {false, true}) {
    Tensor view;
    {
      const Application app;
      const RemoteContext context =
          (from_queue ? WrapQueue(app.queue.get()) : WrapContext(app.context.get())).value();
      EXPECT_EQ(ContextHandle(context), app.context.get());
      EXPECT_EQ(QueueHandle(context) == app.queue.get(), from_queue);
      view = WrapBuffer(context, app.Buffer(values).get(), DType::kF32, {2, 3})
                 ->Region({0, 1}, {2, 2})
                 .value();
    }
    EXPECT_THAT(view.ToPlain()->values<float>(), ElementsAre(1, 4));
  }
}

TEST_F(RemoteTest, AHostTensorIsOrdinary) {
  Tensor pinned = context_.CreateHostTensor(DType::kF32, {1, 2, 3}).value();
  EXPECT_TRUE(pinned.is_plain());
  EXPECT_FALSE(RemoteTensor::From(pinned).ok());
  EXPECT_THAT(pinned.values<float>(), testing::Each(0));
  const Tensor values = Counting(DType::kF32, {3, 4});
  ForgetCalls();
  ASSERT_OK(Upload(values).CopyTo(pinned));
  EXPECT_EQ(Calls("clEnqueueMapBuffer"), 1) << "it grows into pinned memory";
  EXPECT_TRUE(pinned == values);
}

TEST_F(RemoteTest, DescribesOwnAndWrappedTensorsAlike) {
  const MemoryRef buffer = app_.Buffer(Tensor::Zeros(DType::kF32, {6}).value());
  const RemoteTensor wrapped = WrapBuffer(context_, buffer.get(), DType::kF32, {1, 2, 3}).value();
  EXPECT_EQ(MemoryHandle(wrapped), buffer.get());
  for (RemoteTensor tensor : {context_.CreateTensor(DType::kF32, {1, 2, 3}).value(), wrapped}) {
    cl_mem memory = MemoryHandle(tensor);
    EXPECT_TRUE(tensor.is_remote());
    EXPECT_EQ(tensor.device_name(), "opencl:0");
    EXPECT_THAT(tensor.parameters(), ElementsAre(Parameter("MEM_HANDLE", memory),
                                                 Parameter("OCL_CONTEXT", app_.context.get()),
                                                 Parameter("SHARED_MEM_TYPE", "OCL_BUFFER")));
    EXPECT_EQ(tensor.size(), 6);
    EXPECT_EQ(tensor.byte_size(), 24);
    EXPECT_THAT(tensor.byte_strides(), ElementsAre(24, 12, 4));
    EXPECT_EQ(tensor.HostData().status(),
              absl::UnimplementedError("This function is not implemented."));
    EXPECT_THAT(tensor.ToPlain()->values<float>(), testing::Each(0));

    ASSERT_OK(tensor.SetShape({1, 1, 1}));
    EXPECT_EQ(tensor.size(), 1);
    EXPECT_EQ(tensor.byte_size(), 4);
    EXPECT_THAT(tensor.byte_strides(), ElementsAre(4, 4, 4));
    ASSERT_OK(tensor.SetShape({6}));
    EXPECT_EQ(MemoryHandle(tensor), memory);
  }
}

TEST_F(RemoteTest, GrowsOnlyItsOwnMemory) {
  const RemoteTensor small = context_.CreateTensor(DType::kF32, {2}).value();
  RemoteTensor grown = small;
  ASSERT_OK(grown.SetShape({3}));
  EXPECT_NE(MemoryHandle(grown), MemoryHandle(small));
  EXPECT_FALSE(grown.Region({0}, {1})->SetShape({2}).ok());
  const MemoryRef buffer = app_.Buffer(Counting(DType::kF32, {8}));
  EXPECT_THAT(WrapBuffer(context_, buffer.get(), DType::kF32, {2})->SetShape({3}).message(),
              HasSubstr("the caller's memory cannot grow"));
}

TEST_F(RemoteTest, RefusesMemoryThatDoesNotFit) {
  const MemoryRef buffer = app_.Buffer(Counting(DType::kF32, {8}));
  EXPECT_THAT(WrapBuffer(context_, buffer.get(), DType::kF32, {9}).status().message(),
              HasSubstr("takes 36 bytes, but the cl_mem holds 32"));
  EXPECT_FALSE(WrapBuffer(context_, buffer.get(), DType::kF32, {-1}).ok());
  EXPECT_THAT(WrapImage(context_, buffer.get()).status().message(), HasSubstr("not a 2D image"));
  EXPECT_THAT(WrapBuffer(RemoteContext::Default("opencl").value(), buffer.get(), DType::kF32, {8})
                  .status()
                  .message(),
              HasSubstr("another context"));
  EXPECT_TRUE(
      absl::IsResourceExhausted(context_.CreateTensor(DType::kF64, {kMaxElements}).status()));
}

TEST_F(RemoteTest, CopiesEachWayFromEitherSide) {
  const Tensor values = Counting(DType::kF32, {1, 2, 3}, 1);
  const RemoteContext other = RemoteContext::Default("opencl").value();
  const RemoteContext sibling = WrapContext(app_.context.get()).value();
  const auto each_kind = [&](DType dtype) {
    return std::vector<Tensor>{Counting(dtype, {1, 1, 1}),
                               context_.CreateHostTensor(dtype, {1, 1, 1}).value(),
                               context_.CreateTensor(dtype, {1, 1, 1}).value(),
                               other.CreateTensor(dtype, {1, 1, 1}).value(),
                               sibling.CreateTensor(dtype, {1, 1, 1}).value()};
  };
  for (Tensor& source : each_kind(DType::kF32)) {
    ASSERT_OK(source.CopyFrom(values));
    for (const bool pushes : {false, true}) {
      for (Tensor& destination : each_kind(DType::kF32)) {
        const bool was_remote = destination.is_remote();
        ASSERT_OK(pushes ? source.CopyTo(destination) : destination.CopyFrom(source));
        EXPECT_TRUE(Holds(destination, values));
        EXPECT_EQ(destination.is_remote(), was_remote);
      }
    }
    for (Tensor& integers : each_kind(DType::kI32)) {
      EXPECT_EQ(source.CopyTo(integers).message(), "cannot copy a tensor of f32 into one of i32");
    }
  }
}

TEST_F(RemoteTest, CopiesTheTwoNamedRegionsOnTheDeviceAlone) {
  for (const Ints& begin : {Ints{0, 0, 0}, Ints{1, 2, 1}}) {
    const RemoteTensor source = Upload(Counting(DType::kF32, {4, 4, 4}, 1));
    const RemoteTensor destination = context_.CreateTensor(DType::kF32, {4, 4, 4}).value();
    RemoteTensor view = RemoteTensor::From(destination.Region(begin, {3, 4, 4}).value()).value();
    EXPECT_EQ(view.parameters(), destination.parameters());
    ForgetCalls();
    ASSERT_OK(view.CopyFrom(source.Region(begin, {3, 4, 4}).value()));
    EXPECT_EQ(HostTransfers(), 0);
    const Tensor result = destination.ToPlain().value();
    for (int i = 0; i < 64; ++i) {
      const bool is_inside =
          i / 16 >= begin[0] && i / 16 < 3 && i / 4 % 4 >= begin[1] && i % 4 >= begin[2];
      EXPECT_EQ(result.GetAsDouble(i), is_inside ? i + 1 : 0) << i;
    }
  }
}

TEST_F(RemoteTest, CopiesRandomRegions) {
  const auto host = [](const Tensor& values) { return values; };
  const auto device = [&](const Tensor& values) { return Upload(values); };
  CheckRandomRegionCopies(host, device, 150);
  CheckRandomRegionCopies(device, host, 150);
  CheckRandomRegionCopies(device, device, 150);
  CheckRandomCopiesWithin(device, 150);
}

TEST_F(RemoteTest, FilesTakeRemoteViews) {
  const ScratchFolder folder;
  const Tensor view = Upload(Counting(DType::kF32, {2, 6})).Region({0, 1}, {2, 5}).value();
  ASSERT_OK(WriteNpy(folder / "x.npy", view));
  EXPECT_TRUE(Holds(ReadNpy(folder / "x.npy").value(), view));
  ASSERT_OK(WriteNpz(folder / "x.npz", {{"x", view}}));
  EXPECT_TRUE(Holds(ReadNpz(folder / "x.npz")->at("x"), view));
  ASSERT_OK(ExportDataset(Model::FromGraph(AddGraph()).value(), {{"x", Items(&view, &view + 1)}}, 1,
                          folder / "x.bin"));
  EXPECT_TRUE(Holds(DatasetReader::Open(folder / "x.bin")->Next().value()->at("x"), view));
}

}  // namespace
}  // namespace thimble::opencl
