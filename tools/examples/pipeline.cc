// An application's kernel, a model, and another of its kernels on the application's own OpenCL
// queue. From the frame to the answer, nothing leaves the device and the host never waits.
#include <array>
#include <cstdio>
#include <exception>
#include <fstream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "thimble/compiler.h"
#include "thimble/npy.h"
#include "thimble/opencl.h"

namespace {

void Check(cl_int code) {
  if (code != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(code));
}

// Calls a clCreate function, and pairs the result with its clRelease function.
template <typename T, typename Create, typename... Arguments>
auto Make(cl_int (*release)(T*), Create create, Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  std::unique_ptr<T, cl_int (*)(T*)> made(create(arguments..., &code), release);
  Check(code);
  return made;
}

void Launch(cl_command_queue queue, cl_kernel kernel, cl_mem from, cl_mem to, size_t items) {
  Check(clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<const void*>(&from)));
  Check(clSetKernelArg(kernel, 1, sizeof(cl_mem), static_cast<const void*>(&to)));
  Check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr, nullptr));
}

// Stands for a camera's frame, of 8 x 8 bytes from 0 to 16.
std::vector<cl_uchar> SampleFrame() {
  const auto sample = thimble::ReadNpy("tools/examples/digit.npy").value();
  std::vector<cl_uchar> frame;
  for (const float value : sample.values<float>())
    frame.push_back(static_cast<cl_uchar>(value * 16));
  return frame;
}

}  // namespace

int main() try {
  // What the application has already.
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  Check(clGetPlatformIDs(1, &platform, nullptr));
  Check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  const auto context =
      Make(clReleaseContext, clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  const auto queue = Make(clReleaseCommandQueue, clCreateCommandQueue, context.get(), device, 0);
  std::ifstream file("tools/examples/pipeline.cl");
  const std::string source(std::istreambuf_iterator<char>(file), {});
  const char* text = source.c_str();
  const auto program =
      Make(clReleaseProgram, clCreateProgramWithSource, context.get(), 1, &text, nullptr);
  Check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr));
  const auto normalize = Make(clReleaseKernel, clCreateKernel, program.get(), "normalize_pixels");
  const auto choose = Make(clReleaseKernel, clCreateKernel, program.get(), "choose_digit");
  const auto buffer = [&](size_t bytes, void* contents = nullptr) {
    return Make(clReleaseMemObject, clCreateBuffer, context.get(),
                contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0, bytes, contents);
  };
  const auto frame = buffer(64, SampleFrame().data());
  const auto image = buffer(64 * sizeof(float));
  const auto probabilities = buffer(10 * sizeof(float));
  const auto answer = buffer(2 * sizeof(float));

  // Thimble joins its queue, and takes two of its buffers as the model's input and output.
  using thimble::DType;
  namespace opencl = thimble::opencl;
  const auto remote = opencl::WrapQueue(queue.get()).value();
  const auto model = thimble::Model::Load("tools/examples/digits.onnx").value();
  const auto executable =
      thimble::Compile(model, {.device = remote.device(), .dims = {{"batch", 1}}}).value();
  auto runner = thimble::Runner::Create(executable).value();
  const thimble::Tensor input =
      opencl::WrapBuffer(remote, image.get(), DType::kF32, {1, 1, 8, 8}).value();
  thimble::Tensor output =
      opencl::WrapBuffer(remote, probabilities.get(), DType::kF32, {1, 10}).value();

  // For each frame. The queue is in order, so the run's event is not needed.
  Launch(queue.get(), normalize.get(), frame.get(), image.get(), 64);
  opencl::Enqueue(runner, {input}, {&output, 1}).value();
  Launch(queue.get(), choose.get(), probabilities.get(), answer.get(), 1);

  std::array<float, 2> result = {};
  Check(clEnqueueReadBuffer(queue.get(), answer.get(), CL_TRUE, 0, sizeof(result), result.data(), 0,
                            nullptr, nullptr));
  if (const absl::Status status = runner.Wait(); !status.ok())
    throw std::runtime_error(status.ToString());
  std::printf("This is a %.0f, with probability %.4f.\n", result[0], result[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
