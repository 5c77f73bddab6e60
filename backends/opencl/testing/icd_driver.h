// What the parts of the test ICD share.
#pragma once

#include <CL/cl.h>

#include <cstddef>
#include <mutex>
#include <string_view>

#include "backends/opencl/testing/test_icd.h"

namespace thimble::opencl::icd {

IcdState& State();
// Guards State() and the driver's other variables. It is never held across a call into PoCL.
std::mutex& Mutex();

void* PoclFunction(const char* name);
#define THIMBLE_POCL(name) reinterpret_cast<decltype(&(name))>(PoclFunction(#name))

// Records a call, and gives the error with which it is to fail, or CL_SUCCESS.
cl_int Admit(IcdCall call);
void CountReferences(int change);

// These follow the memory objects. Images are not counted.
void CountBuffer(cl_mem buffer, int64_t bytes);
void CountSubBuffer(cl_mem part, cl_mem parent);
void CountHolders(cl_mem memory, int change);
// For a command or a kernel's argument that may name one.
void CountUse(cl_mem memory);

// Answers a clGet...Info call.
cl_int Answer(const void* answer, size_t bytes, size_t room, void* value, size_t* size);

// What stands in for PoCL's function of that name, in order to show VA-API surfaces. Null for most.
void* VaFunction(std::string_view name);

}  // namespace thimble::opencl::icd
