#include "passes/lower/blocks.h"

#include <map>

#include "passes/lower/views.h"

namespace thimble {
namespace {

// The buffers of the steps from `open` to `end` that live beyond them, each with a type that it
// has.
std::map<int, DType> SharedBuffers(const Plan& plan, int open, int end) {
  std::map<int, DType> shared;
  for (int i = open; i < end; ++i) {
    for (const auto* views : {&plan.steps[i].inputs, &plan.steps[i].outputs}) {
      for (const View& view : *views) {
        const Buffer& buffer = plan.buffers[view.buffer];
        if (buffer.kind != Buffer::Kind::kWeight &&
            (buffer.first_step <= open || buffer.last_step > end)) {
          shared.emplace(view.buffer, view.type.dtype);
        }
      }
    }
  }
  return shared;
}

}  // namespace

View EmptyView(int buffer, DType dtype) { return DenseView(buffer, {dtype, {0}}); }

void ExtendAcrossBlocks(Plan& plan, Overwrites& may_overwrite) {
  SetLifetimes(plan);
  std::vector<int> open;
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const std::string& kernel = plan.steps[i].kernel;
    if (kernel == kIfKernel || kernel == kWhileKernel) open.push_back(i);
    if (kernel != kEndKernel) continue;
    for (const auto& [buffer, dtype] : SharedBuffers(plan, open.back(), i)) {
      for (const int step : {open.back(), i}) {
        plan.steps[step].inputs.push_back(EmptyView(buffer, dtype));
        may_overwrite[step].push_back(false);
      }
    }
    open.pop_back();
  }
}

}  // namespace thimble
