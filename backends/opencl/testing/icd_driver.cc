// PoCL and the loader both speak version 2 of cl_khr_icd, in which the loader asks the driver for
// each function by name. So this driver needs no objects of its own: it only answers with wrappers.
#include "backends/opencl/testing/icd_driver.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "pocl_paths.h"

namespace thimble::opencl::icd {
namespace {

void* PoclExtension(const char* name) {
  static void* const kFind = [] {
    void* library = dlopen(THIMBLE_POCL_LIBRARY, RTLD_NOW);
    if (library == nullptr) {
      std::fprintf(stderr, "the test ICD needs PoCL: %s\n", dlerror());
      std::abort();
    }
    return dlsym(library, "clGetExtensionFunctionAddress");
  }();
  return reinterpret_cast<void* (*)(const char*)>(kFind)(name);
}

template <typename T, typename... Arguments>
T FirstOfType(Arguments... arguments) {
  T found = nullptr;
  const auto look = [&]<typename Argument>(Argument argument) {
    if constexpr (std::is_same_v<Argument, T>) found = found != nullptr ? found : argument;
  };
  (look(arguments), ...);
  return found;
}

// One for each `kTag`, which stands for a function of OpenCL.
template <int kTag, typename Function>
struct Wrapper;

template <int kTag, typename Result, typename... Arguments>
struct Wrapper<kTag, Result(Arguments...)> {
  static inline const char* name = nullptr;
  static inline Result (*next)(Arguments...) = nullptr;

  static std::pair<const std::string_view, void*> For(const char* function) {
    name = function;
    void* const stand_in = VaFunction(name);
    next = reinterpret_cast<decltype(next)>(stand_in != nullptr ? stand_in : PoclFunction(name));
    return {name, reinterpret_cast<void*>(&Call)};
  }

  static Result Call(Arguments... arguments) {
    const std::string_view call = name;
    if (call.starts_with("clRetain") || call.starts_with("clRelease")) {
      const int change = call.starts_with("clRetain") ? 1 : -1;
      CountReferences(change);
      CountHolders(FirstOfType<cl_mem>(arguments...), change);
      return next(arguments...);
    }
    const std::tuple all = {arguments...};
    IcdCall record = {.name = name, .memory = FirstOfType<cl_mem>(arguments...)};
    if constexpr (std::is_pointer_v<std::tuple_element_t<0, decltype(all)>>) {
      record.object = std::get<0>(all);
    }
    if (call.starts_with("clEnqueue")) CountUse(FirstOfType<cl_mem>(arguments...));
    if constexpr (std::is_same_v<Result(Arguments...), decltype(clSetKernelArg)>) {
      const auto [kernel, index, size, value] = all;
      cl_mem named = nullptr;
      if (size == sizeof(cl_mem) && value != nullptr) {
        std::memcpy(static_cast<void*>(&named), value, size);
      }
      CountUse(named);
    }
    const cl_int failure = Admit(std::move(record));
    Result result = {};
    if (failure == CL_SUCCESS) result = next(arguments...);
    bool succeeded = failure == CL_SUCCESS;
    if constexpr (std::is_pointer_v<Result>) {
      cl_int* const code = std::get<sizeof...(Arguments) - 1>(all);
      if (failure != CL_SUCCESS && code != nullptr) *code = failure;
      succeeded = result != nullptr;
      if (succeeded && call.starts_with("clCreate")) CountReferences(1);
      if constexpr (std::is_same_v<Result(Arguments...), decltype(clCreateBuffer)>) {
        if (succeeded) CountBuffer(result, std::get<2>(all));
      } else if constexpr (std::is_same_v<Result(Arguments...), decltype(clCreateSubBuffer)>) {
        if (succeeded) CountSubBuffer(result, std::get<0>(all));
      }
    } else {
      if (failure != CL_SUCCESS) result = failure;
      succeeded = result == CL_SUCCESS;
    }
    if (succeeded && FirstOfType<cl_event*>(arguments...) != nullptr) CountReferences(1);
    return result;
  }
};

cl_int AnswerText(const std::string& text, size_t room, void* value, size_t* size) {
  return Answer(text.c_str(), text.size() + 1, room, value, size);
}

cl_int GetDeviceInfo(cl_device_id device, cl_device_info key, size_t room, void* value,
                     size_t* size) {
  if (const std::scoped_lock lock(Mutex());
      key == CL_DRIVER_VERSION && !State().driver_version.empty()) {
    return AnswerText(State().driver_version, room, value, size);
  } else if (key == CL_DEVICE_EXTENSIONS && State().va_display != nullptr) {
    return AnswerText("cl_khr_icd cl_intel_va_api_media_sharing", room, value, size);
  }
  return THIMBLE_POCL(clGetDeviceInfo)(device, key, room, value, size);
}

cl_int GetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info key,
                           size_t room, void* value, size_t* size) {
  const auto get = THIMBLE_POCL(clGetProgramBuildInfo);
  cl_build_status status = CL_BUILD_NONE;
  get(program, device, CL_PROGRAM_BUILD_STATUS, sizeof(status), &status, nullptr);
  if (key == CL_PROGRAM_BUILD_LOG && status == CL_BUILD_NONE) {
    return AnswerText("injected build log", room, value, size);
  }
  return get(program, device, key, room, value, size);
}

cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info key,
                              size_t room, void* value, size_t* size) {
  if (const std::scoped_lock lock(Mutex());
      key == CL_KERNEL_WORK_GROUP_SIZE && State().kernel_group_limit) {
    return Answer(&*State().kernel_group_limit, sizeof(size_t), room, value, size);
  }
  return THIMBLE_POCL(clGetKernelWorkGroupInfo)(kernel, device, key, room, value, size);
}

void* FunctionFor(cl_platform_id, const char* name) {
#define THIMBLE_WRAP(function) Wrapper<__LINE__, decltype(function)>::For(#function)
  static const auto& kOurs = *new std::map<std::string_view, void*>{
      {"clGetDeviceInfo", reinterpret_cast<void*>(&GetDeviceInfo)},
      {"clGetKernelWorkGroupInfo", reinterpret_cast<void*>(&GetKernelWorkGroupInfo)},
      {"clGetProgramBuildInfo", reinterpret_cast<void*>(&GetProgramBuildInfo)},
      THIMBLE_WRAP(clBuildProgram),
      THIMBLE_WRAP(clCreateBuffer),
      THIMBLE_WRAP(clCreateCommandQueue),
      THIMBLE_WRAP(clCreateContext),
      THIMBLE_WRAP(clCreateImage),
      THIMBLE_WRAP(clCreateKernel),
      THIMBLE_WRAP(clCreateProgramWithBinary),
      THIMBLE_WRAP(clCreateProgramWithSource),
      THIMBLE_WRAP(clCreateSubBuffer),
      THIMBLE_WRAP(clCreateUserEvent),
      THIMBLE_WRAP(clEnqueueBarrierWithWaitList),
      THIMBLE_WRAP(clEnqueueCopyBuffer),
      THIMBLE_WRAP(clEnqueueCopyBufferRect),
      THIMBLE_WRAP(clEnqueueCopyBufferToImage),
      THIMBLE_WRAP(clEnqueueCopyImageToBuffer),
      THIMBLE_WRAP(clEnqueueFillBuffer),
      THIMBLE_WRAP(clEnqueueMapBuffer),
      THIMBLE_WRAP(clEnqueueMapImage),
      THIMBLE_WRAP(clEnqueueMarkerWithWaitList),
      THIMBLE_WRAP(clEnqueueNDRangeKernel),
      THIMBLE_WRAP(clEnqueueReadBuffer),
      THIMBLE_WRAP(clEnqueueReadBufferRect),
      THIMBLE_WRAP(clEnqueueReadImage),
      THIMBLE_WRAP(clEnqueueWriteBuffer),
      THIMBLE_WRAP(clEnqueueWriteBufferRect),
      THIMBLE_WRAP(clEnqueueWriteImage),
      THIMBLE_WRAP(clFinish),
      THIMBLE_WRAP(clFlush),
      THIMBLE_WRAP(clReleaseCommandQueue),
      THIMBLE_WRAP(clReleaseContext),
      THIMBLE_WRAP(clReleaseEvent),
      THIMBLE_WRAP(clReleaseKernel),
      THIMBLE_WRAP(clReleaseMemObject),
      THIMBLE_WRAP(clReleaseProgram),
      THIMBLE_WRAP(clRetainCommandQueue),
      THIMBLE_WRAP(clRetainContext),
      THIMBLE_WRAP(clRetainEvent),
      THIMBLE_WRAP(clRetainKernel),
      THIMBLE_WRAP(clRetainMemObject),
      THIMBLE_WRAP(clRetainProgram),
      THIMBLE_WRAP(clSetKernelArg),
      THIMBLE_WRAP(clWaitForEvents),
  };
#undef THIMBLE_WRAP
  if (const auto found = kOurs.find(name); found != kOurs.end()) return found->second;
  void* const stand_in = VaFunction(name);
  return stand_in != nullptr ? stand_in : PoclFunction(name);
}

}  // namespace

IcdState& State() {
  static IcdState& state = *new IcdState();
  return state;
}

std::mutex& Mutex() {
  static std::mutex mutex;
  return mutex;
}

void* PoclFunction(const char* name) {
  static cl_platform_id platform = [] {
    cl_platform_id only = nullptr;
    reinterpret_cast<decltype(&clGetPlatformIDs)>(PoclExtension("clIcdGetPlatformIDsKHR"))(1, &only,
                                                                                           nullptr);
    return only;
  }();
  return reinterpret_cast<decltype(&FunctionFor)>(
      PoclExtension("clIcdGetFunctionAddressForPlatformKHR"))(platform, name);
}

cl_int Admit(IcdCall call) {
  const std::scoped_lock lock(Mutex());
  if (const char* log = std::getenv("THIMBLE_TEST_ICD_LOG")) {
    std::ofstream(log, std::ios::app) << call.name << ' ' << call.object << '\n';
  }
  std::optional<IcdState::Failure>& failure = State().failure;
  const bool is_meant = failure && (failure->call.empty() || failure->call == call.name);
  State().calls.push_back(std::move(call));
  if (!is_meant || failure->skip-- > 0) return CL_SUCCESS;
  return std::exchange(failure, std::nullopt)->code;
}

void CountReferences(int change) {
  const std::scoped_lock lock(Mutex());
  State().references += change;
}

cl_int Answer(const void* answer, size_t bytes, size_t room, void* value, size_t* size) {
  if (size != nullptr) *size = bytes;
  if (value == nullptr) return CL_SUCCESS;
  if (room < bytes) return CL_INVALID_VALUE;
  std::memcpy(value, answer, bytes);
  return CL_SUCCESS;
}

extern "C" IcdState* ThimbleTestIcdState() { return &State(); }

// Where the loader starts.
extern "C" void* clGetExtensionFunctionAddress(const char* name) {
  if (std::string_view(name) == "clIcdGetFunctionAddressForPlatformKHR") {
    return reinterpret_cast<void*>(&FunctionFor);
  }
  return PoclExtension(name);
}

}  // namespace thimble::opencl::icd
