// The cost model: how long a plan's steps and transfers take.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/footprint.h"
#include "ir/plan.h"

namespace thimble {

// Round figures, since only their ratios steer the planner. The defaults suit two cores and a file
// in the page cache.
struct Machine {
  double flops_per_second = 100e9;
  double memory_bytes_per_second = 15e9;
  // The slower tier, which does one transfer at a time.
  double read_bytes_per_second = 4e9;
  double write_bytes_per_second = 2e9;
  double transfer_latency = 10e-6;
  // The part of a transfer's time that compute loses even when the two overlap.
  double stolen_share = 0.5;

  double ReadSeconds(int64_t bytes) const {
    return transfer_latency + static_cast<double>(bytes) / read_bytes_per_second;
  }
  double WriteSeconds(int64_t bytes) const {
    return transfer_latency + static_cast<double>(bytes) / write_bytes_per_second;
  }
};

// The time in a run whose transfers go on beside its steps, one at a time.
class RunClock {
 public:
  explicit RunClock(const Machine& machine) : machine_(&machine) {}

  double now() const { return now_; }
  void Compute(double seconds) { now_ += seconds; }
  // Gives the time at which it ends.
  double Transfer(int64_t bytes, bool is_store);
  void WaitUntil(double time) { now_ = std::max(now_, time); }

 private:
  const Machine* machine_;
  double now_ = 0;
  double channel_free_ = 0;
};

// These take every symbol at its bound, so each must have one.

// The time for which `step` holds up the next one, leaving transfers aside.
double StepSeconds(const Plan& plan, const Step& step, const Machine& machine);
// The same for a gather, if it reads its rows from the slower tier.
double GatherRowsSeconds(const Plan& plan, const Step& step, const Machine& machine);

struct Forecast {
  std::vector<double> starts;  // Of each step, and then the end of the run.
  int64_t bytes_read = 0;      // From the slower tier.
  int64_t bytes_written = 0;

  double seconds() const { return starts.back(); }
};

Forecast ForecastRun(const Plan& plan, const Machine& machine);

}  // namespace thimble
