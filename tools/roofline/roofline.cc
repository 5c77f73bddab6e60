// Prints how near each step of a model comes to the CPU's limits, which are measured between runs.
//
//   roofline MODEL.onnx INPUTS.npz [THREADS [SECONDS]]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "thimble/npy.h"
#include "tools/roofline/limits.h"

namespace thimble {
namespace {

using Clock = std::chrono::steady_clock;

// Several times a last-level cache.
constexpr size_t kColdFloats = size_t{64} << 20;
constexpr double kProbeSeconds = 0.005;

struct Round {
  double flops_per_second = 0;
  double bytes_per_second = 0;
  std::vector<StepProfile> steps;
};

absl::StatusOr<Round> Measure(Runner& runner, absl::Span<const Tensor> inputs,
                              const std::vector<float>& cold) {
  Round round = {.bytes_per_second = BytesPerSecond(runner.threads(), cold)};
  const auto run_then_probe = [&]() -> absl::StatusOr<double> {
    runner.SetProfiling(true);
    RETURN_IF_ERROR(runner.Run(inputs).status());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // Until its workers stop spinning.
    return FlopsPerSecond(runner.threads(), kProbeSeconds);
  };
  // The first run brings back what reading has pushed out of the caches.
  ASSIGN_OR_RETURN(const double before, run_then_probe());
  ASSIGN_OR_RETURN(const double after, run_then_probe());
  round.flops_per_second = (before + after) / 2;
  round.steps = runner.Profile();
  return round;
}

// The longer of its arithmetic and of reading its weights. A product uses each f32 weight for one
// multiply-add in each row of its result.
double LeastSeconds(const StepProfile& step, const Round& round) {
  double weight_bytes = 0;
  if (step.kernel.ends_with("_packed")) {
    const Shape& shape = step.result.shape;
    const Dim rows = ElementCount(Shape(shape.begin(), shape.end() - 1));
    weight_bytes = step.flops / 2 * sizeof(float) / std::max<double>(rows.value(), 1);
  }
  return std::max(step.flops / round.flops_per_second, weight_bytes / round.bytes_per_second);
}

template <typename Function>
double Median(const std::vector<Round>& rounds, const Function& of) {
  std::vector<double> values(rounds.size());
  std::ranges::transform(rounds, values.begin(), of);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// One row, for these steps together.
void PrintRow(const std::vector<Round>& rounds, const std::vector<size_t>& steps,
              const std::string& name) {
  const auto seconds = [&](const Round& round) {
    double sum = 0;
    for (const size_t step : steps) sum += round.steps[step].seconds;
    return sum;
  };
  const auto share_of_limit = [&](const Round& round) {
    double sum = 0;
    for (const size_t step : steps) sum += LeastSeconds(round.steps[step], round);
    return sum / seconds(round);
  };
  absl::PrintF("%9.3f %8.0f%%  %s\n", 1e3 * Median(rounds, seconds),
               100 * Median(rounds, share_of_limit), name);
}

void Print(const std::vector<Round>& rounds) {
  std::map<std::string, std::vector<size_t>> by_kernel;
  std::vector<size_t> all;
  absl::PrintF("%9s %9s  step\n", "ms", "of limit");
  for (const StepProfile& step : rounds.front().steps) {
    const size_t index = all.emplace_back(all.size());
    by_kernel[step.kernel].push_back(index);
    PrintRow(rounds, {index},
             absl::StrCat(step.kernel, " ", step.result.ToString(), " ",
                          step.nodes.empty() ? "" : step.nodes.front().name));
  }
  absl::PrintF("\n%9s %9s  kernel\n", "ms", "of limit");
  for (const auto& [kernel, steps] : by_kernel) PrintRow(rounds, steps, kernel);
  PrintRow(rounds, all, "all");
  absl::PrintF("\nMedians of %d rounds. The limits were %.0f GFLOP/s and %.1f GB/s.\n",
               rounds.size(),
               Median(rounds, [](const Round& round) { return round.flops_per_second; }) / 1e9,
               Median(rounds, [](const Round& round) { return round.bytes_per_second; }) / 1e9);
}

absl::Status Roofline(const std::vector<std::string>& words) {
  int threads = 0;
  int seconds = 5;
  if (words.size() < 2 || words.size() > 4 ||
      (words.size() > 2 && !absl::SimpleAtoi(words[2], &threads)) ||
      (words.size() > 3 && !absl::SimpleAtoi(words[3], &seconds))) {
    return Invalid("usage: roofline MODEL.onnx INPUTS.npz [THREADS [SECONDS]]");
  }
  ASSIGN_OR_RETURN(const Model model, Model::Load(words[0]));
  ASSIGN_OR_RETURN(const TensorMap named, ReadNpz(words[1]));
  ASSIGN_OR_RETURN(const Executable executable, CompileFor(model, named));
  ASSIGN_OR_RETURN(const auto inputs, OrderInputs(executable.inputs(), named));
  ASSIGN_OR_RETURN(Runner runner, Runner::Create(executable, {.threads = threads}));
  const std::vector<float> cold(kColdFloats, 1.0f);
  std::vector<Round> rounds;
  const Clock::time_point end = Clock::now() + std::chrono::seconds(seconds);
  do {
    ASSIGN_OR_RETURN(rounds.emplace_back(), Measure(runner, inputs, cold));
  } while (Clock::now() < end);
  Print(rounds);
  return absl::OkStatus();
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  const absl::Status status = thimble::Roofline({argv + 1, argv + argc});
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
