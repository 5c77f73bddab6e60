// Times a model's runs with each kind of dump, beside plain ones.
//
//   dump_benchmark MODEL.onnx INPUTS.npz NEW_FOLDER [DEVICE]
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "thimble/dump.h"
#include "thimble/npy.h"

namespace thimble {
namespace {

// The variants take turns, so that a change in the machine's load reaches all of them.
constexpr int kRounds = 5;
constexpr int kRunsInARow = 8;

struct Variant {
  const char* name;
  DumpConfig::Mode mode;
  DumpConfig::SavedData saved_data;
};
constexpr auto kVariants = std::to_array<Variant>({
    {"plain", DumpConfig::Mode::kOff, DumpConfig::SavedData::kTensor},
    {"statistics", DumpConfig::Mode::kSynchronous, DumpConfig::SavedData::kStatistic},
    {"synchronous", DumpConfig::Mode::kSynchronous, DumpConfig::SavedData::kTensor},
    {"asynchronous", DumpConfig::Mode::kAsynchronous, DumpConfig::SavedData::kTensor},
});

// Milliseconds for the first run with its flush, which also dumps the weights; for one later run
// until it returns; and for each of many in a row, with the flush after the last.
using Times = std::array<double, 3>;

absl::StatusOr<Times> Measure(const Executable& executable, RunnerOptions options,
                              absl::Span<const Tensor> inputs, const DumpConfig& config) {
  using Clock = std::chrono::steady_clock;
  ASSIGN_OR_RETURN(options.dump, Dumper::Open(config, [](std::string_view) {}));
  ASSIGN_OR_RETURN(Runner runner, Runner::Create(executable, options));
  const auto time = [&](int runs, bool with_flush) -> absl::StatusOr<double> {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < runs; ++i) RETURN_IF_ERROR(runner.Run(inputs).status());
    const Clock::time_point returned = Clock::now();
    RETURN_IF_ERROR(runner.FlushDump());
    const Clock::time_point end = with_flush ? Clock::now() : returned;
    return std::chrono::duration<double, std::milli>(end - start).count() / runs;
  };
  Times times;
  ASSIGN_OR_RETURN(times[0], time(1, true));
  ASSIGN_OR_RETURN(times[1], time(1, false));
  ASSIGN_OR_RETURN(times[2], time(kRunsInARow, true));
  return times;
}

Times Medians(std::vector<Times> rounds) {
  Times medians;
  for (size_t i = 0; i < medians.size(); ++i) {
    std::ranges::sort(rounds, {}, [i](const Times& times) { return times[i]; });
    medians[i] = rounds[rounds.size() / 2][i];
  }
  return medians;
}

absl::Status Benchmark(const std::vector<std::string>& words) {
  if (words.size() != 3 && words.size() != 4) {
    return Invalid("usage: dump_benchmark MODEL.onnx INPUTS.npz NEW_FOLDER [DEVICE]");
  }
  ASSIGN_OR_RETURN(const auto device, OpenDevice(words.size() == 4 ? words[3] : "cpu"));
  ASSIGN_OR_RETURN(const Model model, Model::Load(words[0]));
  ASSIGN_OR_RETURN(const TensorMap named, ReadNpz(words[1]));
  ASSIGN_OR_RETURN(const Executable executable, CompileFor(model, named, {device}));
  ASSIGN_OR_RETURN(const auto inputs, OrderInputs(executable.inputs(), named));
  const std::string& folder = words[2];
  std::array<std::vector<Times>, kVariants.size()> rounds;
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < kVariants.size(); ++i) {
      std::error_code error;
      if (!std::filesystem::create_directory(folder, error)) {
        return Invalid(folder, ": expected a new folder that can be created");
      }
      const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder, error); };
      const DumpConfig config = {
          .mode = kVariants[i].mode, .path = folder, .saved_data = kVariants[i].saved_data};
      ASSIGN_OR_RETURN(rounds[i].emplace_back(), Measure(executable, {device}, inputs, config));
    }
  }
  std::printf("| Dump | First run and flush | A later run | Each of %d in a row, and flush |\n",
              kRunsInARow);
  std::printf("| --- | --- | --- | --- |\n");
  const Times plain = Medians(rounds[0]);
  for (size_t i = 0; i < kVariants.size(); ++i) {
    const Times times = Medians(rounds[i]);
    std::printf("| %s |", kVariants[i].name);
    for (size_t j = 0; j < times.size(); ++j) {
      std::printf(" %.1f ms (%.2fx) |", times[j], times[j] / plain[j]);
    }
    std::printf("\n");
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  const absl::Status status = thimble::Benchmark({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
