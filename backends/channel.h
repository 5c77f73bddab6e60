// Transfers between the two tiers of memory.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "backends/device.h"

namespace thimble {

// Serves one queue. Its transfers are done in the order in which they start.
class Channel {
 public:
  virtual ~Channel() = default;

  // Begins after all that was enqueued so far, and gives a ticket that is good for this run.
  virtual absl::StatusOr<int> Start(Address from, Address to, int64_t bytes) = 0;
  // What is enqueued from now on begins after that transfer.
  virtual absl::Status Join(int ticket) = 0;
  // Joins them all, also after a failure.
  virtual absl::Status EndRun() = 0;
};

// For the CPU, with a thread of its own. An address that is not the host's lies in a FileBlock.
std::unique_ptr<Channel> MakeFileChannel();

// Between the host and the device of `queue`, which must outlive it.
std::unique_ptr<Channel> MakeQueueChannel(Queue& queue);

}  // namespace thimble
