// What the tests of OpenCL's public API share. They use few distinct kernels, as each takes PoCL a
// second to build.
#pragma once

#include <CL/cl.h>

#include <vector>

#include "backends/opencl/handles.h"
#include "backends/opencl/testing/icd_fixture.h"
#include "gmock/gmock.h"
#include "thimble/builder.h"
#include "thimble/compiler.h"
#include "thimble/opencl.h"

#define ASSERT_OK(...) ASSERT_EQ((__VA_ARGS__), absl::OkStatus())

namespace thimble::opencl {

// The handles of an application that uses OpenCL by itself.
struct Application {
  explicit Application(cl_command_queue_properties properties = 0);

  MemoryRef Buffer(const Tensor& contents, cl_mem_flags flags = CL_MEM_READ_WRITE) const;
  EventRef UserEvent() const;

  cl_device_id device;
  ContextRef context;
  QueueRef queue;
};

// Has the caller's queue, in order, and a context over it.
class OpenClTest : public IcdTest {
 protected:
  Runner RunnerFor(const Graph& graph) const;
  RemoteTensor Upload(const Tensor& values) const;

  Application app_;
  RemoteContext context_ = WrapQueue(app_.queue.get()).value();
};

// y[n, 4] = x[n, 4] + w[4], where w is a weight that holds 10, 20, 30 and 40.
Graph AddGraph();
// rows[n, 4] = table[5, 4] at indices[n], where the table is a weight that counts from 0.
Graph GatherGraph();
// What the reference evaluator gives for a graph of one input and one output.
Tensor Expected(const Graph& graph, const Tensor& input);

// Compares the elements, wherever they lie.
testing::AssertionResult Holds(const Tensor& tensor, const Tensor& expected);

}  // namespace thimble::opencl
