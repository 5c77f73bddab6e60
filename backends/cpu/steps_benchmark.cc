// Times the CPU's steps at the shapes of real models, and the two limits that they run against. The
// weights of a product come from memory, as in a model, and its input from the cache.
//
//   steps_benchmark [--benchmark_filter=REGEX] [THREADS [INSTRUCTION_SET]]
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/packing.h"
#include "backends/memory.h"
#include "benchmark/benchmark.h"

namespace thimble {
namespace {

// More than a last-level cache.
constexpr int64_t kColdFloats = 32 << 20;

struct Workload {
  KernelCall call;
  double flops = 0;
  int64_t weight_floats = 0;  // Of the second input, if it is packed and cold.
};

Operand Dense(const Ints& shape) { return {DType::kF32, shape, DenseStrides(shape)}; }

std::shared_ptr<HostBlock> Filled(int64_t floats) {
  auto block = HostBlock::Allocate(ByteSize(DType::kF32, floats), nullptr).value();
  for (int64_t i = 0; i < floats; ++i)
    As<float>(block->data())[i] = static_cast<float>(i % 61 - 30) / 512;
  return block;
}

void Time(benchmark::State& state, HostQueue& queue, const Workload& work) {
  const std::unique_ptr<Kernel> kernel = queue.Prepare(work.call).value();
  std::vector<std::shared_ptr<HostBlock>> blocks;
  std::vector<std::byte*> operands;
  for (const std::vector<Operand>* side : {&work.call.inputs, &work.call.outputs}) {
    for (const Operand& operand : *side) {
      const bool is_cold = blocks.size() == 1 && work.weight_floats > 0;
      blocks.push_back(
          Filled(is_cold ? kColdFloats + work.weight_floats : ElementCount(operand.shape) + 1024));
      operands.push_back(blocks.back()->data());
    }
  }
  const auto scratch = Filled(kernel->scratch_bytes() / 4 + 1);
  const int64_t stride = RoundUp(work.weight_floats, kPanelWidth);
  int64_t offset = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    offset = offset + stride > kColdFloats ? 0 : offset + stride;
    operands[1] = blocks[1]->data() + ByteSize(DType::kF32, offset);
    CHECK_OK(kernel->Run(operands, scratch->data()));
  }
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["flops"] = {work.flops, kRate};
  state.counters["weight_bytes"] = {4.0 * static_cast<double>(work.weight_floats), kRate};
}

Workload MatMul(int64_t rows, int64_t depth, int64_t columns) {
  return {{.kernel = "matmul_packed",
           .inputs = {Dense({rows, depth}), Dense({depth, columns})},
           .outputs = {Dense({rows, columns})}},
          2.0 * static_cast<double>(rows * depth * columns),
          PackedFloats(depth, columns)};
}

// Of a square image, with padding that keeps its size but for the stride. No filters means
// depthwise. The count of operations is that of the direct method.
Workload Conv(int64_t size, int64_t channels, int64_t filters, int64_t window, int64_t stride) {
  const int64_t groups = filters == 0 ? channels : 1;
  const Ints weights = {filters == 0 ? channels : filters, channels / groups, window, window};
  const int64_t out = size / stride;
  const Shape padding = {window / 2, window / 2};
  return {{.kernel = filters == 0 ? "depthwise_packed" : "conv_packed",
           .attributes = {{"strides", Ints{stride, stride}},
                          {"dilations", Ints{1, 1}},
                          {"low", padding},
                          {"high", padding},
                          {"groups", groups},
                          {"channels_last", int64_t{1}}},
           .inputs = {Dense({1, size, size, channels}), Dense(weights)},
           .outputs = {Dense({1, out, out, weights[0]})}},
          2.0 * static_cast<double>(out * out * ElementCount(weights)),
          PackedFloats(ElementCount(weights) / weights[0], weights[0])};
}

Workload Attention(int64_t queries, int64_t keys, int64_t heads, int64_t depth) {
  const Operand q = Dense({1, queries, heads, depth});
  const Operand k = Dense({1, keys, heads, depth});
  return {{.kernel = "attention",
           .attributes = {{"scale", 0.125}},
           .inputs = {q, k, k},
           .outputs = {q}},
          4.0 * static_cast<double>(queries * keys * heads * depth)};
}

void RegisterAll(HostQueue& queue) {
  const auto add = [&](const std::string& name, Workload work) {
    benchmark::RegisterBenchmark(name, [&queue, work = std::move(work)](
                                           benchmark::State& state) { Time(state, queue, work); })
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  };
  Workload cached = MatMul(384, 256, 128);
  cached.weight_floats = 0;
  add("limit/flops", cached);
  add("limit/bandwidth", MatMul(1, 1024, 16384));
  for (const auto& [m, k, n] : std::vector<std::array<int64_t, 3>>{
           {1, 768, 768},    {1, 768, 3072},   {1, 3072, 768},   {4, 768, 3072},   {8, 768, 3072},
           {16, 768, 3072},  {128, 384, 384},  {128, 384, 1536}, {128, 1536, 384}, {128, 768, 768},
           {128, 768, 3072}, {128, 3072, 768}, {197, 768, 2304}, {197, 3072, 768}, {512, 768, 3072},
           {12544, 16, 96},  {3136, 24, 144},  {3136, 144, 24},  {3136, 64, 256},  {3136, 256, 64},
           {784, 128, 512},  {196, 1024, 256}, {196, 96, 576},   {49, 960, 160},   {49, 512, 2048},
           {49, 2048, 512}}) {
    add(absl::StrCat("matmul/", m, "x", k, "x", n), MatMul(m, k, n));
  }
  for (const auto& [size, c, m, window, stride] :
       std::vector<std::array<int64_t, 5>>{{224, 3, 64, 7, 2},
                                           {224, 3, 32, 3, 2},
                                           {56, 64, 64, 3, 1},
                                           {28, 128, 128, 3, 1},
                                           {14, 256, 256, 3, 1},
                                           {7, 512, 512, 3, 1},
                                           {56, 64, 128, 3, 2},
                                           {14, 256, 512, 3, 2},
                                           {112, 32, 0, 3, 1},
                                           {112, 96, 0, 3, 2},
                                           {56, 144, 0, 3, 1},
                                           {28, 240, 0, 5, 1},
                                           {14, 384, 0, 3, 1},
                                           {14, 672, 0, 5, 1},
                                           {7, 960, 0, 3, 1},
                                           {7, 1152, 0, 5, 1}}) {
    add(absl::StrCat(m == 0 ? "depthwise/" : "conv/", size, "x", size, "x", c, "/filters:", m,
                     "/window:", window, "/stride:", stride),
        Conv(size, c, m, window, stride));
  }
  for (const auto& [queries, keys, heads, depth] : std::vector<std::array<int64_t, 4>>{
           {1, 129, 12, 64}, {128, 128, 12, 32}, {197, 197, 12, 64}, {512, 512, 12, 64}}) {
    add(absl::StrCat("attention/", queries, "x", keys, "/heads:", heads, "/depth:", depth),
        Attention(queries, keys, heads, depth));
  }
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  int threads = 2;
  QCHECK(argc < 2 || absl::SimpleAtoi(argv[1], &threads)) << "expected a number of threads";
  const auto device = thimble::OpenCpuDevice(argc > 2 ? argv[2] : "");
  QCHECK_OK(device);
  const auto queue = (*device)->CreateQueue(threads);
  QCHECK_OK(queue);
  thimble::RegisterAll(**queue);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
