// The caller's 2D images, and VA-API surfaces as the test ICD shows them.
#include <numeric>

#include "ir/region_checks.h"
#include "tools/api/opencl_tests/fixture.h"

namespace thimble::opencl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Hands on its inputs, which are u8, as f32.
Graph CastGraph(const std::vector<Shape>& shapes) {
  Graph graph;
  Builder b(graph);
  for (const Shape& shape : shapes) {
    const std::string name = std::to_string(graph.inputs().size());
    b.Output("f" + name, b.Cast(b.Input("u" + name, {DType::kU8, shape}), DType::kF32));
  }
  return graph;
}

class ImageTest : public OpenClTest {
 protected:
  // An image over the first `width` pixels of each row of `memory`, which is [1, rows, pitch,
  // channels].
  RemoteTensor ImageOver(Tensor& memory, size_t width, cl_image_format format) const {
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = width,
                                 .image_height = static_cast<size_t>(memory.shape()[1]),
                                 .image_row_pitch = static_cast<size_t>(memory.byte_strides()[1])};
    const MemoryRef image = MemoryRef::Make("", clCreateImage, app_.context.get(),
                                            CL_MEM_USE_HOST_PTR, &format, &shape, memory.data())
                                .value();
    EXPECT_EQ(Query<size_t>(clGetImageInfo, image.get(), CL_IMAGE_ROW_PITCH).value(),
              shape.image_row_pitch);
    return WrapImage(context_, image.get()).value();
  }
};

TEST_F(ImageTest, BindsAsAnInputWhateverItsRowPitch) {
  const Graph graph = CastGraph({{1, 3, 5, 4}});
  Runner runner = RunnerFor(graph);
  for (const int64_t pitch : {5, 6, 16}) {
    Tensor memory = Counting(DType::kU8, {1, 3, pitch, 4});
    const RemoteTensor image = ImageOver(memory, 5, {CL_RGBA, CL_UNORM_INT8});
    EXPECT_EQ(image.parameters().back(), (RemoteParameter{"SHARED_MEM_TYPE", "OCL_IMAGE2D"}));
    Tensor output = context_.CreateTensor(DType::kF32, {1, 3, 5, 4}).value();
    ForgetCalls();
    ASSERT_OK(runner.Run({image}, {&output, 1}));
    EXPECT_EQ(HostTransfers(), 0);
    EXPECT_TRUE(Holds(output, Expected(graph, memory.Region({0, 0, 0, 0}, {1, 3, 5, 4}).value())));
  }
}

TEST_F(ImageTest, CopiesRegionsBothWays) {
  Tensor memory = Counting(DType::kF32, {1, 4, 8, 1});
  const Tensor expected = memory.Region({0, 0, 0, 0}, {1, 4, 5, 1})->ToPlain().value();
  RemoteTensor image = ImageOver(memory, 5, {CL_R, CL_FLOAT});
  EXPECT_TRUE(Holds(image, expected));
  for (const Tensor& tensor : {expected, Tensor(image)}) {
    ASSERT_OK(tensor.Region({0, 1, 2, 0}, {1, 3, 5, 1})
                  ->CopyFrom(tensor.Region({0, 0, 1, 0}, {1, 2, 4, 1}).value()));
  }
  EXPECT_TRUE(Holds(image, expected));
  const Tensor fresh = Counting(DType::kF32, {1, 4, 5, 1}, 100);
  ASSERT_OK(image.CopyFrom(Upload(fresh)));
  EXPECT_TRUE(Holds(image, fresh));
  EXPECT_THAT(image.SetShape({21}).message(), HasSubstr("cannot grow"));
  EXPECT_THAT(WrapBuffer(context_, MemoryHandle(image), DType::kF32, {1}).status().message(),
              HasSubstr("not a buffer"));
}

class VaTest : public IcdTest {
 protected:
  VaTest() {
    IcdSurface surface = {6, 4, std::vector<uint8_t>(24), std::vector<uint8_t>(12)};
    std::iota(surface.y.begin(), surface.y.end(), 0);
    std::iota(surface.uv.begin(), surface.uv.end(), 100);
    TestIcd().va_surfaces = {surface};
    TestIcd().va_display = &display_;
  }

  // The calls of the extension, and the commands that do work.
  static std::vector<std::string> Sequence() {
    std::vector<std::string> names;
    for (const IcdCall& call : TestIcd().calls) {
      if (call.name.ends_with("INTEL") || call.name == "clCreateContext" ||
          call.name == "clEnqueueCopyImageToBuffer" || call.name == "clEnqueueNDRangeKernel") {
        names.push_back(call.name);
      }
    }
    return names;
  }

  static Runner PlanesRunner(const RemoteContext& context) {
    const Model model = Model::FromGraph(CastGraph({{1, 4, 6, 1}, {1, 2, 3, 2}})).value();
    return Runner::Create(Compile(model, {context.device()}).value()).value();
  }

  int display_ = 0;
};

constexpr const char* kAcquire = "clEnqueueAcquireVA_APIMediaSurfacesINTEL";
constexpr const char* kRelease = "clEnqueueReleaseVA_APIMediaSurfacesINTEL";

TEST_F(VaTest, AcquiresThePlanesAroundEachRun) {
  const RemoteContext context = WrapVaDisplay(&display_).value();
  const auto [y, uv] = WrapNv12Surface(context, 0).value();
  EXPECT_THAT(Sequence(), ElementsAre("clGetDeviceIDsFromVA_APIMediaAdapterINTEL",
                                      "clCreateContext", "clCreateFromVA_APIMediaSurfaceINTEL",
                                      "clCreateFromVA_APIMediaSurfaceINTEL"));
  EXPECT_EQ(context.parameters().front(), (RemoteParameter{"CONTEXT_TYPE", "VA_SHARED"}));
  EXPECT_EQ(uv.parameters().back(), (RemoteParameter{"SHARED_MEM_TYPE", "VA_SURFACE"}));

  Runner runner = PlanesRunner(context);
  for (int run = 0; run < 2; ++run) {
    ForgetCalls();
    const absl::Span<const Tensor> outputs = runner.Run({y, uv}).value();
    EXPECT_THAT(Sequence(), ElementsAre(kAcquire, "clEnqueueCopyImageToBuffer", kAcquire,
                                        "clEnqueueCopyImageToBuffer", "clEnqueueNDRangeKernel",
                                        "clEnqueueNDRangeKernel", kRelease, kRelease));
    EXPECT_TRUE(Holds(outputs[0], Counting(DType::kF32, {1, 4, 6, 1})));
    EXPECT_TRUE(Holds(outputs[1], Counting(DType::kF32, {1, 2, 3, 2}, 100)));
  }
  ForgetCalls();
  EXPECT_TRUE(Holds(y, Counting(DType::kU8, {1, 4, 6, 1})));
  EXPECT_THAT(Sequence(), ElementsAre(kAcquire, "clEnqueueCopyImageToBuffer", kRelease));
  // The caller may also have made such a context by itself.
  EXPECT_EQ(WrapNv12Surface(WrapQueue(QueueHandle(context)).value(), 0).status(), absl::OkStatus());
}

TEST_F(VaTest, ReleasesThePlanesOfARunThatFails) {
  const RemoteContext context = WrapVaDisplay(&display_).value();
  const auto [y, uv] = WrapNv12Surface(context, 0).value();
  Runner runner = PlanesRunner(context);
  for (const char* call : {kAcquire, "clEnqueueNDRangeKernel"}) {
    TestIcd().failure = {.call = call, .skip = 1};
    EXPECT_THAT(runner.Run({y, uv}).status().message(), HasSubstr(call));
    EXPECT_EQ(runner.Run({y, uv}).status(), absl::OkStatus());
  }
}

TEST_F(VaTest, SaysWhatIsMissing) {
  int other = 0;
  EXPECT_THAT(WrapVaDisplay(&other).status().message(),
              HasSubstr("CL_INVALID_VA_API_MEDIA_ADAPTER_INTEL"));
  EXPECT_THAT(WrapNv12Surface(WrapVaDisplay(&display_).value(), 1).status().message(),
              HasSubstr("CL_INVALID_VA_API_MEDIA_SURFACE_INTEL"));
  EXPECT_THAT(WrapNv12Surface(RemoteContext::Default("opencl").value(), 0).status().message(),
              HasSubstr("needs a context made from its display"));
  TestIcd().va_display = nullptr;
  const absl::Status status = WrapVaDisplay(&display_).status();
  EXPECT_TRUE(absl::IsUnimplemented(status));
  EXPECT_THAT(status.message(), HasSubstr("has the extension cl_intel_va_api_media_sharing"));
}

}  // namespace
}  // namespace thimble::opencl
