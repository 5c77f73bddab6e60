// Times the whole of planning, import and passes included, for graphs of 10,000 nodes and more.
#include <algorithm>
#include <chrono>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "thimble/memory.h"
#include "tools/api/train/testing.h"

namespace thimble {
namespace {

// Each activation is then 1 MiB.
constexpr int kWidth = 16;
constexpr int64_t kBatch = 16384;

void Time(std::string_view name,
          absl::FunctionRef<absl::StatusOr<MemoryPlan>(int64_t bytes, int points)> plan_within) {
  const auto timed = [&](std::string_view what, int64_t bytes, int points) {
    const auto start = std::chrono::steady_clock::now();
    MemoryPlan plan = plan_within(bytes, points).value();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    absl::PrintF("%s, %s: %.2f s for %d steps and %d transfers\n", name, what, time.count(),
                 plan.steps, plan.transfers.size());
    return plan;
  };
  const MemoryPlan whole = timed("no budget", 0, 0);
  const int64_t least = whole.minimum_budget_bytes;
  const int64_t bytes = least + std::max<int64_t>(whole.peak_bytes() - least, 0) / 8;
  timed("a budget", bytes, 0);
  timed("a budget and the curve of --html", bytes, 12);
}

void TimeBoth() {
  Time("5,000 layers of MatMul and Tanh", [model = DeepModel(5000, kWidth)](int64_t bytes,
                                                                            int points) {
    const CompileOptions options = {.max_dims = {{"batch", kBatch}}, .memory_budget = {{bytes}}};
    return PlanMemory(model, {options, points});
  });
  Time("Training 2,000 such layers", [model = DeepModel(2000, kWidth)](int64_t bytes, int points) {
    TrainingOptions options = {.max_batch = kBatch};
    options.memory_budget = {{bytes}};
    return PlanTrainingMemory(model, options, points);
  });
}

}  // namespace
}  // namespace thimble

int main() { thimble::TimeBoth(); }
