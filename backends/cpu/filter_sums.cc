#include "backends/cpu/filter_sums.h"

#include "backends/cpu/denormals.h"
#include "backends/cpu/geometry.h"

namespace thimble {

FilterSums::FilterSums(const CpuContext& context, const Operand& result, const Blocking& blocking)
    : context_(context),
      blocking_(blocking),
      channels_(result.shape[1]),
      filters_(result.shape[0] / blocking.groups),
      taps_(ElementCount(WindowOf(result))),
      block_floats_(blocking.channels * taps_ * blocking.filters),
      blocks_(blocking.groups * DivideUp(channels_, blocking.channels) *
              DivideUp(filters_, blocking.filters)),
      splits_(SumSplits(*context.pool, blocks_, blocking.steps / blocking.min_steps)) {}

int64_t FilterSums::scratch_bytes() const {
  const int64_t threads = context_.pool->threads();
  const int64_t kept = splits_ == 1 ? threads : splits_ * blocks_;
  return ByteSize(DType::kF32, threads * blocking_.spare_floats + kept * block_floats_);
}

FilterSums::Task FilterSums::BlockAt(int64_t block) const {
  const int64_t across = DivideUp(filters_, blocking_.filters);
  const int64_t down = DivideUp(channels_, blocking_.channels);
  const int64_t channel = block / across % down * blocking_.channels;
  const int64_t filter = block % across * blocking_.filters;
  return {.group = block / across / down,
          .channel = channel,
          .channels = std::min(blocking_.channels, channels_ - channel),
          .filter = filter,
          .filters = std::min(blocking_.filters, filters_ - filter)};
}

void FilterSums::Store(const Task& task, float* result) const {
  result += ((task.group * filters_ + task.filter) * channels_ + task.channel) * taps_;
  context_.kernels->copy(sizeof(float), task.filters, task.channels * taps_,
                         {task.sums, 1, blocking_.filters}, {result, channels_ * taps_});
}

void FilterSums::Run(float* result, std::byte* scratch,
                     absl::FunctionRef<void(const Task&)> sum) const {
  if (blocking_.steps == 0) {
    std::fill_n(result, blocking_.groups * filters_ * channels_ * taps_, 0.0f);
    return;
  }
  ThreadPool& pool = *context_.pool;
  float* sums = As<float>(scratch) + pool.threads() * blocking_.spare_floats;
  pool.Run(splits_ * blocks_, [&](int64_t index, int worker) {
    const ScopedFlushDenormals flush;
    Task task = BlockAt(index % blocks_);
    task.begin = blocking_.steps * (index / blocks_) / splits_;
    task.end = blocking_.steps * (index / blocks_ + 1) / splits_;
    task.sums = sums + (splits_ == 1 ? worker : index) * block_floats_;
    task.spare = As<float>(scratch) + worker * blocking_.spare_floats;
    sum(task);
    if (splits_ == 1) Store(task, result);
  });
  if (splits_ == 1) return;

  const ElementwiseFn add =
      context_.kernels->find_elementwise(ScalarOp::kAdd, DType::kF32, DType::kF32);
  ForRanges(pool, blocks_, splits_ * block_floats_, [&](int64_t begin, int64_t end, int) {
    const ScopedFlushDenormals flush;
    for (int64_t block = begin; block < end; ++block) {
      Task task = BlockAt(block);
      task.sums = sums + block * block_floats_;
      for (int64_t split = 1; split < splits_; ++split) {
        add(task.sums, task.sums + split * blocks_ * block_floats_, nullptr, task.sums,
            task.channels * taps_ * blocking_.filters);
      }
      Store(task, result);
    }
  });
}

}  // namespace thimble
