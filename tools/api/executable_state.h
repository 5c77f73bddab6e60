// What stands behind an Executable, for the libraries that make one and run one.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/program.h"
#include "thimble/runtime.h"

namespace thimble {

struct ExecutableState {
  static Executable Wrap(ExecutableState state) {
    return Executable(std::make_shared<const ExecutableState>(std::move(state)));
  }
  static const ExecutableState& Of(const Executable& executable) { return *executable.state_; }

  // Refuses inputs that differ from `fixed_inputs`. Allocates nothing if they are plain and agree.
  absl::Status CheckFixedInputs(absl::Span<const Tensor> inputs) const;

  std::shared_ptr<const Program> program;
  // The inputs, by position, whose values were compiled in. The plan itself ignores them.
  std::map<size_t, Tensor> fixed_inputs;
  DimValues dims;
  // Set if only this device has the weights.
  std::shared_ptr<const Device> device;
  // Whether it was exported without the budget that it has.
  bool is_placed_at_load = false;
};

// `device`, or the CPU if it is null.
absl::StatusOr<std::shared_ptr<const Device>> DeviceOrCpu(std::shared_ptr<const Device> device);

// Refuses a count that RunnerOptions::threads does not allow.
absl::Status CheckThreadCount(int threads);
// `threads`, or for 0 the cores that this process may use.
int ThreadsOrCores(int threads);

// Plain copies that own their elements. Unlike Tensor::Clone, it reports a lack of memory.
absl::StatusOr<std::vector<Tensor>> CopyTensors(absl::Span<const Tensor> tensors);

}  // namespace thimble
