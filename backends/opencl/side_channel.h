// Transfers between the host and sub-buffers on a queue of their own, so that they overlap with
// kernels. OpenCL defines that only while no command uses the parent buffer, or writes to a
// sub-buffer that overlaps.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/handles.h"
#include "backends/opencl/stream.h"

namespace thimble::opencl {

class SideChannel final : public Channel {
 public:
  // `stream`, which has the kernels, must outlive it.
  explicit SideChannel(Stream& stream) : stream_(&stream) {}

  absl::StatusOr<int> Start(Address from, Address to, int64_t bytes) override;
  absl::Status Join(int ticket) override;
  absl::Status EndRun() override;

  // Returns when no transfer is under way, even if the stream failed to join one.
  absl::Status Wait();

 private:
  Stream* stream_;
  QueueRef queue_;              // In order. It is made for the first transfer.
  std::vector<EventRef> done_;  // By ticket.
  bool is_busy_ = false;
};

}  // namespace thimble::opencl
