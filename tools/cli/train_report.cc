#include "tools/cli/train_report.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/cli/step_report.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

// The first step is cold, so it counts only if it is the only one.
double MedianStep(std::vector<double> times) {
  if (times.empty()) return 0;
  if (times.size() > 1) times.erase(times.begin());
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

}  // namespace

std::string ToText(const Metrics& metrics) {
  std::string text = absl::StrFormat("loss %.6g", metrics.loss);
  if (metrics.accuracy) absl::StrAppendFormat(&text, ", accuracy %.2f%%", 100 * *metrics.accuracy);
  return absl::StrCat(text, " on ", Count(metrics.examples, "example"));
}

Json FromMetrics(const Metrics& metrics) {
  Json json = {{"examples", metrics.examples}, {"loss", metrics.loss}};
  if (metrics.accuracy) json["accuracy"] = *metrics.accuracy;
  return json;
}

std::string ToText(const TrainReport& report) {
  std::string text;
  if (!report.host_steps.empty()) absl::StrAppend(&text, HostSteps(report.host_steps), "\n");
  if (report.profile) absl::StrAppend(&text, ProfileTables(*report.profile), "\n");
  absl::StrAppend(&text, "device     ", report.device, ", ", Count(report.threads, "thread"));
  if (report.processes > 1) absl::StrAppend(&text, " in each of ", report.processes, " processes");
  absl::StrAppend(&text, "\nweights    ", report.parameters, " trained, ", report.frozen,
                  " frozen\n");
  if (report.losses.empty()) {
    absl::StrAppend(&text, "steps      none after the ", report.resumed_steps, " that were done\n");
  } else {
    absl::StrAppendFormat(
        &text, "steps      %d to %d, the median %.3f ms\n", report.resumed_steps + 1,
        report.resumed_steps + std::ssize(report.losses), MedianStep(report.step_ms));
    absl::StrAppendFormat(&text, "loss       %.6g at the first, %.6g at the last\n",
                          report.losses.front(), report.losses.back());
  }
  if (report.evaluation) absl::StrAppend(&text, "held out   ", ToText(*report.evaluation), "\n");
  return absl::StrCat(text, "memory     ", Bytes(report.planned_bytes), " planned, ",
                      Bytes(report.peak_rss_bytes), " resident at the peak\n");
}

std::string ToJson(const TrainReport& report) {
  Json json = {{"device", report.device},
               {"threads", report.threads},
               {"processes", report.processes},
               {"trained_elements", report.parameters},
               {"frozen_elements", report.frozen},
               {"load_ms", report.load_ms},
               {"resumed_steps", report.resumed_steps},
               {"steps", report.resumed_steps + std::ssize(report.losses)},
               {"interrupted", report.was_interrupted},
               {"losses", report.losses},
               {"step_ms", report.step_ms},
               {"median_step_ms", MedianStep(report.step_ms)},
               {"planned_bytes", report.planned_bytes},
               {"peak_rss_bytes", report.peak_rss_bytes},
               {"host_steps", FromHostSteps(report.host_steps)}};
  if (report.evaluation) json["evaluation"] = FromMetrics(*report.evaluation);
  if (report.profile) json["profile"] = FromProfile(*report.profile);
  return Dump(json);
}

}  // namespace thimble
