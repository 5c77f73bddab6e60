#include "passes/memory/forecast.h"

#include <algorithm>

namespace thimble {
namespace {

constexpr double kStepLatency = 2e-6;

int64_t CountOf(const Plan& plan, const View& view) {
  return ElementCount(Evaluate(view.type.shape, plan.bounds));
}

// A broadcast or an unfold is larger than the memory behind it.
int64_t TouchedBytes(const Plan& plan, const View& view) {
  return std::min(ByteSize(view.type.dtype, CountOf(plan, view)), BufferBytes(plan, view.buffer));
}

}  // namespace

double RunClock::Transfer(int64_t bytes, bool is_store) {
  const double seconds = is_store ? machine_->WriteSeconds(bytes) : machine_->ReadSeconds(bytes);
  channel_free_ = std::max(channel_free_, now_) + seconds;
  now_ += seconds * machine_->stolen_share;
  return channel_free_;
}

double GatherRowsSeconds(const Plan& plan, const Step& step, const Machine& machine) {
  return static_cast<double>(CountOf(plan, step.inputs[1])) * machine.transfer_latency +
         machine.ReadSeconds(TouchedBytes(plan, step.outputs[0]));
}

double StepSeconds(const Plan& plan, const Step& step, const Machine& machine) {
  if (step.is_transfer_or_wait()) return 0;
  if (step.kernel == kGatherRowsKernel) return GatherRowsSeconds(plan, step, machine);
  const int64_t result = TouchedBytes(plan, step.outputs[0]);
  int64_t bytes = result;
  for (const View& view : step.inputs) bytes += TouchedBytes(plan, view);
  if (step.kernel == Name(Op::kGather)) bytes = 2 * result;
  const auto flops = static_cast<double>(step.flops.Substitute(plan.bounds).value());
  return kStepLatency + std::max(flops / machine.flops_per_second,
                                 static_cast<double>(bytes) / machine.memory_bytes_per_second);
}

Forecast ForecastRun(const Plan& plan, const Machine& machine) {
  Forecast forecast;
  std::vector<double> arrivals(plan.buffers.size());
  RunClock clock(machine);
  for (const Step& step : plan.steps) {
    forecast.starts.push_back(clock.now());
    const int written = step.outputs[0].buffer;
    if (step.kernel == kTransferKernel) {
      const int64_t bytes = TouchedBytes(plan, step.outputs[0]);
      const bool is_store = plan.buffers[written].is_slow;
      (is_store ? forecast.bytes_written : forecast.bytes_read) += bytes;
      arrivals[written] = clock.Transfer(bytes, is_store);
    } else if (step.kernel == kWaitKernel) {
      clock.WaitUntil(arrivals[written]);
    } else {
      if (step.kernel == kGatherRowsKernel)
        forecast.bytes_read += TouchedBytes(plan, step.outputs[0]);
      clock.Compute(StepSeconds(plan, step, machine));
    }
  }
  forecast.starts.push_back(clock.now());
  return forecast;
}

}  // namespace thimble
