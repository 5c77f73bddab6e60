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

double StepSeconds(const Plan& plan, const Step& step, const Machine& machine) {
  if (step.kernel == kTransferKernel || step.kernel == kWaitKernel) return 0;
  const int64_t result = TouchedBytes(plan, step.outputs[0]);
  if (step.kernel == kGatherRowsKernel) {
    return static_cast<double>(CountOf(plan, step.inputs[1])) * machine.transfer_latency +
           machine.ReadSeconds(result);
  }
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
  double now = 0;
  double channel_free = 0;
  for (const Step& step : plan.steps) {
    forecast.starts.push_back(now);
    const int written = step.outputs[0].buffer;
    if (step.kernel == kTransferKernel) {
      const int64_t bytes = TouchedBytes(plan, step.outputs[0]);
      const bool is_store = plan.buffers[written].is_slow;
      const double seconds = is_store ? machine.WriteSeconds(bytes) : machine.ReadSeconds(bytes);
      (is_store ? forecast.bytes_written : forecast.bytes_read) += bytes;
      arrivals[written] = channel_free = std::max(channel_free, now) + seconds;
      now += seconds * machine.stolen_share;
    } else if (step.kernel == kWaitKernel) {
      now = std::max(now, arrivals[written]);
    } else {
      if (step.kernel == kGatherRowsKernel)
        forecast.bytes_read += TouchedBytes(plan, step.outputs[0]);
      now += StepSeconds(plan, step, machine);
    }
  }
  forecast.starts.push_back(now);
  return forecast;
}

}  // namespace thimble
