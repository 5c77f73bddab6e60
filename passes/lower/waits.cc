#include "passes/lower/waits.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

namespace thimble {
namespace {

bool MustPrecede(const Step& wait, const Step& step) {
  const int written = step.outputs[0].buffer;
  return written == wait.inputs[0].buffer || written == wait.outputs[0].buffer ||
         std::ranges::count(step.inputs, wait.outputs[0].buffer, &View::buffer) > 0;
}

}  // namespace

void AddWaits(Plan& plan) {
  std::vector<Step> steps;
  std::vector<Step> pending;
  const auto add_waits = [&](const auto& is_due) {
    const auto due = std::ranges::stable_partition(pending, std::not_fn(is_due));
    std::ranges::move(due, std::back_inserter(steps));
    pending.erase(due.begin(), due.end());
  };
  for (Step& step : plan.steps) {
    add_waits([&](const Step& wait) { return MustPrecede(wait, step); });
    steps.push_back(std::move(step));
    if (steps.back().kernel == kAllReduceKernel || steps.back().kernel == kTransferKernel) {
      pending.emplace_back(steps.back()).kernel = kWaitKernel;
    } else {
      add_waits([&](const Step& wait) { return plan.buffers[wait.outputs[0].buffer].is_slow; });
    }
  }
  add_waits([](const Step&) { return true; });
  plan.steps = std::move(steps);
}

}  // namespace thimble
