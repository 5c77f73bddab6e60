#include "tools/bench/result.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_split.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "nlohmann/json.hpp"
#include "tools/bench/workspace.h"

namespace thimble {
namespace {

using Json = nlohmann::ordered_json;

// Adding a key keeps the schema; removing one, or changing its meaning, does not.
constexpr int kSchema = 1;
constexpr double kMaxMilliseconds = 1e12;
constexpr int kMaxDepth = 32;

// Each calls `visit(key, field)` for the fields of a struct, so that one list reads and writes.
void VisitMachine(auto& machine, const auto& visit) {
  visit("id", machine.id);
  visit("cpu", machine.cpu);
  visit("cores", machine.cores);
  visit("usable_cores", machine.usable_cores);
  visit("instruction_sets", machine.instruction_sets);
  visit("memory_bytes", machine.memory_bytes);
  visit("system", machine.system);
  visit("accelerators", machine.accelerators);
}

void VisitTest(auto& result, const auto& visit) {
  visit("time", result.time);
  visit("name", result.name);
  visit("label", result.label);
  visit("framework", result.framework);
  visit("adapter", result.adapter);
  visit("version", result.version);
  visit("description", result.description);
  visit("channel", result.channel);
  visit("build_type", result.build_type);
  visit("definition", result.definition);
  visit("fingerprint", result.fingerprint);
  visit("device", result.device);
  visit("threads", result.threads);
  visit("batch", result.batch);
  visit("repositories", result.repositories);
}

void VisitSuccess(auto& result, const auto& visit) {
  auto& measurement = result.measurement;
  visit("median_ms", measurement.median_ms);
  visit("p90_ms", measurement.p90_ms);
  visit("mean_ms", measurement.mean_ms);
  visit("stddev_ms", measurement.stddev_ms);
  visit("min_ms", measurement.min_ms);
  visit("max_ms", measurement.max_ms);
  visit("samples", measurement.samples);
  visit("process_medians_ms", measurement.process_medians_ms);
  visit("throughput", measurement.throughput);
  visit("load_ms", measurement.load_ms);
  visit("first_result_ms", measurement.first_result_ms);
  visit("startup_ms", measurement.startup_ms);
  visit("peak_rss_bytes", measurement.peak_rss_bytes);
  visit("added_rss_bytes", measurement.added_rss_bytes);
  visit("largest_batch", result.largest_batch);
  visit("outputs", result.outputs);
  visit("checked_against", result.checked_against);
  visit("output_error", result.output_error);
}

struct Writer {
  template <typename T>
  void operator()(const char* key, const T& value) const {
    (*json)[key] = value;
  }
  template <typename T>
  void operator()(const char* key, const std::optional<T>& value) const {
    if (value) (*json)[key] = *value;
  }
  Json* json;
};

// Throws if a key is missing or of another type.
struct Reader {
  template <typename T>
  void operator()(const char* key, T& value) const {
    json->at(key).get_to(value);
  }
  template <typename T>
  void operator()(const char* key, std::optional<T>& value) const {
    if (json->contains(key) && !json->at(key).is_null()) value = json->at(key).get<T>();
  }
  const Json* json;
};

// Copying a value recurses, so what is nested deeply is dropped.
Json ParseJson(std::string_view text) {
  return Json::parse(
      text, [](int depth, Json::parse_event_t, Json&) { return depth < kMaxDepth; },
      /*allow_exceptions=*/false);
}

std::optional<BenchResult> FromJsonLine(std::string_view line) try {
  const Json json = ParseJson(line);
  if (json.at("schema") != kSchema) return std::nullopt;
  BenchResult result;
  VisitTest(result, Reader{&json});
  VisitMachine(result.machine, Reader{&json.at("machine")});
  if (json.at("status") == "ok") {
    VisitSuccess(result, Reader{&json});
  } else {
    json.at("error").get_to(result.failure);
  }
  const BenchMeasurement& measurement = result.measurement;
  if (result.ok() && (measurement.median_ms <= 0 || measurement.process_medians_ms.empty())) {
    return std::nullopt;
  }
  return result;
} catch (const Json::exception&) {
  return std::nullopt;
}

// Interpolates between neighbours, as NumPy does by default.
double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const double below = std::floor(position);
  return std::lerp(values[static_cast<size_t>(below)],
                   values[static_cast<size_t>(std::ceil(position))], position - below);
}

std::optional<double> MedianOfAny(const std::vector<double>& values) {
  return values.empty() ? std::nullopt : std::optional(Quantile(values, 0.5));
}

absl::Status WrongLine(std::string_view expected, std::string_view line) {
  return Invalid("expected ", expected, " as the last line of stdout, but got '",
                 line.substr(0, 120), "'");
}

absl::StatusOr<ProcessSample> Checked(ProcessSample sample, std::string_view line) {
  const auto is_time = [](double ms) { return ms >= 0 && ms <= kMaxMilliseconds; };
  if (sample.median_ms <= 0 || !is_time(sample.median_ms) || !is_time(sample.load_ms.value_or(0)) ||
      !is_time(sample.first_run_ms.value_or(0)) ||
      !std::ranges::all_of(sample.samples_ms, is_time) ||
      std::ranges::max(sample.samples_ms) == 0) {
    return WrongLine("times above zero", line);
  }
  if (sample.baseline_rss_bytes.value_or(0) < 0) return WrongLine("a baseline of bytes", line);
  return sample;
}

}  // namespace

absl::StatusOr<ProcessSample> ParseProcessSample(std::string_view line) {
  const Json json = ParseJson(line);
  if (!json.is_object() || !json.contains("median_ms")) {
    return WrongLine("a JSON object with 'median_ms'", line);
  }
  ProcessSample sample;
  try {
    const Reader read = {&json};
    read("median_ms", sample.median_ms);
    read("load_ms", sample.load_ms);
    read("first_run_ms", sample.first_run_ms);
    read("baseline_rss_bytes", sample.baseline_rss_bytes);
    if (json.contains("samples_ms")) read("samples_ms", sample.samples_ms);
  } catch (const Json::exception&) {
    return WrongLine("times that are numbers", line);
  }
  if (sample.samples_ms.empty()) sample.samples_ms = {sample.median_ms};
  return Checked(std::move(sample), line);
}

absl::StatusOr<ProcessSample> ParseTrainingSample(std::string_view line) {
  constexpr std::string_view kExpected = "a JSON object with two or more 'losses' and 'step_ms'";
  const Json json = ParseJson(line);
  ProcessSample sample;
  std::vector<double>& times = sample.samples_ms;
  try {
    const Reader read = {&json};
    read("losses", sample.losses);
    read("step_ms", times);
    read("load_ms", sample.load_ms);
    read("baseline_rss_bytes", sample.baseline_rss_bytes);
  } catch (const Json::exception&) {
    return WrongLine(kExpected, line);
  }
  if (times.size() < 2 || sample.losses.size() != times.size()) return WrongLine(kExpected, line);
  sample.first_run_ms = times.front();
  times.erase(times.begin());
  sample.median_ms = Quantile(times, 0.5);
  return Checked(std::move(sample), line);
}

BenchMeasurement SummarizeProcesses(const std::vector<ProcessSample>& processes, int64_t batch) {
  BenchMeasurement summary;
  std::vector<double> all;
  std::vector<double> loads;
  std::vector<double> first_results;
  std::vector<double> startups;
  for (const ProcessSample& process : processes) {
    summary.process_medians_ms.push_back(process.median_ms);
    summary.peak_rss_bytes = std::max(summary.peak_rss_bytes, process.peak_rss_bytes);
    if (process.baseline_rss_bytes) {
      summary.added_rss_bytes = std::max(summary.added_rss_bytes.value_or(0),
                                         process.peak_rss_bytes - *process.baseline_rss_bytes);
    }
    all.insert(all.end(), process.samples_ms.begin(), process.samples_ms.end());
    if (process.load_ms) loads.push_back(*process.load_ms);
    if (process.load_ms && process.first_run_ms) {
      first_results.push_back(*process.load_ms + *process.first_run_ms);
      // Noise can make a first run look faster than a steady one.
      startups.push_back(std::max(first_results.back() - process.median_ms, *process.load_ms));
    }
  }
  const auto count = static_cast<double>(all.size());
  summary.samples = std::ssize(all);
  summary.median_ms = Quantile(summary.process_medians_ms, 0.5);
  summary.p90_ms = Quantile(all, 0.9);
  summary.min_ms = std::ranges::min(all);
  summary.max_ms = std::ranges::max(all);
  summary.mean_ms = std::reduce(all.begin(), all.end()) / count;
  double squares = 0;
  for (const double ms : all) squares += std::pow(ms - summary.mean_ms, 2);
  summary.stddev_ms = count > 1 ? std::sqrt(squares / (count - 1)) : 0;
  summary.throughput = 1e3 * static_cast<double>(std::max<int64_t>(batch, 1)) / summary.mean_ms;
  summary.load_ms = MedianOfAny(loads);
  summary.first_result_ms = MedianOfAny(first_results);
  summary.startup_ms = MedianOfAny(startups);
  return summary;
}

std::string ToJsonLine(const BenchResult& result) {
  Json json = {{"schema", kSchema}, {"status", result.ok() ? "ok" : "failed"}};
  VisitTest(result, Writer{&json});
  if (result.ok()) {
    VisitSuccess(result, Writer{&json});
  } else {
    json["error"] = result.failure;
  }
  VisitMachine(result.machine, Writer{&json["machine"]});
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::StatusOr<std::vector<BenchResult>> ReadBenchResults(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  std::vector<BenchResult> results;
  int unread = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    if (std::optional<BenchResult> result = FromJsonLine(line)) {
      results.push_back(*std::move(result));
    } else {
      ++unread;
    }
  }
  if (unread > 0) {
    BenchNote(absl::StrCat("warning: ", path, ": lines left out as no results of schema ", kSchema,
                           ": ", unread));
  }
  return results;
}

}  // namespace thimble
