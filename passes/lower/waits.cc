#include "passes/lower/waits.h"

#include <map>
#include <utility>
#include <vector>

namespace thimble {

void AddWaits(Plan& plan) {
  std::vector<Step> steps;
  std::map<int, Step> pending;  // The waits still to come, by buffer.
  for (Step& step : plan.steps) {
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        if (auto wait = pending.extract(view.buffer)) steps.push_back(std::move(wait.mapped()));
      }
    }
    if (step.kernel == kAllReduceKernel) {
      pending.emplace(step.outputs[0].buffer, step).first->second.kernel = kWaitKernel;
    }
    steps.push_back(std::move(step));
  }
  for (auto& [buffer, wait] : pending) steps.push_back(std::move(wait));
  plan.steps = std::move(steps);
}

}  // namespace thimble
