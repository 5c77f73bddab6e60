#include "tools/cli/run_report.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/json_values.h"
#include "tools/cli/step_report.h"
#include "tools/cli/summary.h"
#include "tools/cli/wording.h"

namespace thimble {

std::string ToText(const RunReport& report) {
  std::vector<std::string> sections;
  if (!report.outputs_saved) {
    if (report.items)
      sections.push_back(absl::StrCat("The last of ", Count(*report.items, "item"), ":\n"));
    for (const auto& [name, tensor] : report.outputs) sections.push_back(Summarize(name, tensor));
  }
  if (!report.host_steps.empty()) sections.push_back(HostSteps(report.host_steps));
  if (report.profile) sections.push_back(ProfileTables(*report.profile));
  if (report.repeats > 0 || report.profile) {
    std::string text = absl::StrFormat(
        "device     %s, %s\nload       %.3f ms\nfirst run  %.3f ms\n", report.device,
        report.device_description.empty() ? Count(report.threads, "thread")
                                          : report.device_description,
        report.load_ms, report.first_run_ms);
    if (report.later_runs > 0) {
      absl::StrAppendFormat(&text, "median     %.3f ms over %s, the fastest %.3f ms\n",
                            report.median_ms, Count(report.later_runs, "run"), report.min_ms);
    }
    absl::StrAppend(&text, "memory     ", Bytes(report.planned_bytes), " planned, ",
                    Bytes(report.peak_rss_bytes), " resident at the peak\n");
    sections.push_back(std::move(text));
  }
  return absl::StrJoin(sections, "\n");
}

std::string ToJson(const RunReport& report) {
  Json json = {{"device", report.device},
               {"threads", report.threads},
               {"load_ms", report.load_ms},
               {"first_run_ms", report.first_run_ms},
               {"repeat", report.repeats},
               {"median_ms", report.median_ms},
               {"min_ms", report.min_ms},
               {"planned_bytes", report.planned_bytes},
               {"peak_rss_bytes", report.peak_rss_bytes},
               {"outputs", Json::array()}};
  for (const auto& [name, tensor] : report.outputs) {
    json["outputs"].push_back(FromTensor(name, tensor.type()));
  }
  if (!report.samples_ms.empty()) json["samples_ms"] = report.samples_ms;
  if (!report.device_description.empty()) {
    json["device_description"] = report.device_description;
    json["host_steps"] = FromHostSteps(report.host_steps);
  }
  if (report.items) json["items"] = *report.items;
  if (report.profile) json["profile"] = FromProfile(*report.profile);
  return Dump(json);
}

}  // namespace thimble
