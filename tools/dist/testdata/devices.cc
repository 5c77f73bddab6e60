// devices: calls OpenCL by itself and through Thimble, with the SDK's headers and loader.
#define CL_TARGET_OPENCL_VERSION 300

#include <iostream>

#include "thimble/opencl.h"

int main() {
  cl_uint platforms = 0;
  clGetPlatformIDs(0, nullptr, &platforms);
  const auto context = thimble::RemoteContext::Default("opencl");
  std::cout << platforms << " platforms; "
            << (context.ok() ? context->description() : context.status().message()) << '\n';
}
