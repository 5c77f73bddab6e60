// What `train` prints when it ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "thimble/trainer.h"
#include "tools/cli/json_values.h"

namespace thimble {

struct TrainReport {
  std::string device;
  int threads = 0;
  int processes = 1;
  int64_t parameters = 0;  // Elements.
  int64_t frozen = 0;
  double load_ms = 0;
  int64_t resumed_steps = 0;  // Those before this run, of which the next two say nothing.
  std::vector<double> losses;
  std::vector<double> step_ms;
  std::optional<Metrics> evaluation;
  bool was_interrupted = false;
  int64_t planned_bytes = 0;
  int64_t peak_rss_bytes = 0;
  std::vector<HostStep> host_steps;
  std::optional<std::vector<StepProfile>> profile;
};

std::string ToText(const Metrics& metrics);
Json FromMetrics(const Metrics& metrics);

std::string ToText(const TrainReport& report);
// One object on one line.
std::string ToJson(const TrainReport& report);

}  // namespace thimble
