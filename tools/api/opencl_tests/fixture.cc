#include "tools/api/opencl_tests/fixture.h"

#include "backends/opencl/discovery.h"
#include "ir/eval/evaluator.h"
#include "ir/region_checks.h"
#include "ir/testing/tensors.h"

namespace thimble::opencl {

Application::Application(cl_command_queue_properties properties)
    : device(FindDevice(0).value()),
      context(ContextRef::Make("", clCreateContext, nullptr, 1, &device, nullptr, nullptr).value()),
      queue(QueueRef::Make("", clCreateCommandQueue, context.get(), device, properties).value()) {}

MemoryRef Application::Buffer(const Tensor& contents, cl_mem_flags flags) const {
  return MemoryRef::Make("", clCreateBuffer, context.get(), flags | CL_MEM_COPY_HOST_PTR,
                         contents.byte_size(), contents.HostData().value())
      .value();
}

EventRef Application::UserEvent() const {
  return EventRef::Make("", clCreateUserEvent, context.get()).value();
}

Runner OpenClTest::RunnerFor(const Graph& graph) const {
  return Runner::Create(Compile(Model::FromGraph(graph).value(), {context_.device()}).value())
      .value();
}

RemoteTensor OpenClTest::Upload(const Tensor& values) const {
  RemoteTensor tensor = context_.CreateTensor(values.dtype(), values.shape()).value();
  EXPECT_EQ(tensor.CopyFrom(values), absl::OkStatus());
  return tensor;
}

Graph AddGraph() {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {Dim::Symbol("n"), 4}});
  b.SetOrigins({{"shift", "Add"}});
  b.Output("y", b.Add(x, b.Const(Constant::Weight("w", Tensor::Of<float>({4}, {10, 20, 30, 40})))));
  return graph;
}

Graph GatherGraph() {
  Graph graph;
  Builder b(graph);
  const ValueId indices = b.Input("indices", {DType::kI64, {Dim::Symbol("n")}});
  b.SetOrigins({{"embed", "Gather"}});
  const ValueId table = b.Const(Constant::Weight("table", Counting(DType::kF32, {5, 4})));
  b.Output("rows", b.Gather(table, {indices}, 0));
  return graph;
}

Tensor Expected(const Graph& graph, const Tensor& input) {
  return Evaluate(graph, {input.ToPlain().value()}).value().front();
}

testing::AssertionResult Holds(const Tensor& tensor, const Tensor& expected) {
  return AllClose(tensor.ToPlain().value(), expected.ToPlain().value(), 0);
}

}  // namespace thimble::opencl
