// The CPU's kernels as the executor sees them: each splits one call into tasks for the pool, which
// run vector kernels. What a task computes never depends on the worker that takes it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "backends/device.h"
#include "ir/rounding.h"

namespace thimble {

struct CpuContext {
  const KernelTable* kernels;
  ThreadPool* pool;
};

using Operands = absl::Span<std::byte* const>;

// Each takes a call as CpuTarget chose it, whose strides are of the access that it declared.
using KernelFactory = std::unique_ptr<Kernel>(const CpuContext&, const KernelCall&);
KernelFactory MakeCopy, MakeMap, MakeFold, MakeDims, MakeIota, MakeGather, MakeScatter, MakeReduce,
    MakeArgReduce, MakeScan, MakeSort, MakeMatMul, MakePackedMatMul, MakeTypedMatMul, MakeConv,
    MakePackedConv, MakeDepthwise, MakePackedDepthwise, MakePool, MakeSoftmax, MakeNorm,
    MakeAttention, MakeMapReduce, MakeConvInputGrad, MakeDepthwiseInputGrad, MakeConvFilterGrad,
    MakeDepthwiseFilterGrad, MakePoolGrad, MakeNormGrad, MakeAttentionGrad;

// A task on this many elements takes a few microseconds, which repays handing it to another core.
inline constexpr int64_t kTaskElements = 8192;
// So that a thread which falls behind loses part of its share to the others.
inline constexpr int64_t kTasksPerThread = 4;

// The size, a multiple of `unit`, that cuts `total` into the fewest and most even parts of at most
// `limit`, itself such a multiple.
constexpr int64_t EvenBlock(int64_t total, int64_t limit, int64_t unit = 1) {
  return total == 0 ? unit : RoundUp(DivideUp(total, DivideUp(total, limit)), unit);
}

// Into how many parts to cut each of `blocks` long sums, at most `limit`, to occupy every thread.
inline int64_t SumSplits(const ThreadPool& pool, int64_t blocks, int64_t limit) {
  const int64_t wanted = pool.threads() == 1 ? 1 : kTasksPerThread * pool.threads();
  return std::max<int64_t>(std::min(DivideUp(wanted, blocks), limit), 1);
}

template <typename T>
T* As(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

// Calls `body(begin, end, worker)` over `count` items that each touch about `elements` elements.
template <typename Body>
void ForRanges(ThreadPool& pool, int64_t count, int64_t elements, const Body& body) {
  const int64_t grain = DivideUp(kTaskElements, std::max<int64_t>(elements, 1));
  pool.Run(DivideUp(count, grain), [&](int64_t task, int worker) {
    body(task * grain, std::min(count, (task + 1) * grain), worker);
  });
}

// A dense tensor seen as [outer, size, inner] around `count` axes from `axis` on.
struct AxisSplit {
  AxisSplit(absl::Span<const int64_t> shape, int64_t axis, int64_t count = 1)
      : outer(ElementCount(shape.subspan(0, axis))),
        size(ElementCount(shape.subspan(axis, count))),
        inner(ElementCount(shape.subspan(axis + count))) {}

  int64_t outer, size, inner;
};

}  // namespace thimble
