// The slower memory of one executor, and the steps that reach it. For a device in the host's memory
// it is a file, and for any other it is the host's memory.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/arena.h"
#include "backends/channel.h"
#include "backends/device.h"
#include "backends/program.h"

namespace thimble {

class SlowTier {
 public:
  // The arguments must outlive its commands. The queue must be idle, or gone, when the tier goes.
  SlowTier(const Program& program, const Device& device, Queue& queue, Arena& arena);

  // Where transfers reach a tensor that is a slow input.
  static absl::StatusOr<Address> Locate(const Device& device, const Tensor& tensor);

  // Makes room for the slow temporaries at these sizes, and sets their entries of `addresses`,
  // which has one for each buffer.
  absl::Status Reserve(const DimValues& dims, std::vector<Address>& addresses);

  // Whether `step` touches a slow buffer.
  bool Owns(const Step& step) const;
  // For such a step. The tier must outlive the command.
  std::unique_ptr<Command> CreateCommand(const Step& step, const KernelCall& call);

  // Follows the last step of a run, whether it failed or not.
  absl::Status EndRun();

 private:
  class TransferCommand;
  class JoinCommand;

  struct Ticket {
    Channel* channel = nullptr;
    int number = 0;
  };

  // For transfers of `fast`, a buffer that is not slow, as the arena is now.
  Channel& ChannelFor(const Buffer& fast) const;

  const Program* program_;
  const Device* device_;
  Queue* queue_;
  const Arena* arena_;
  Block block_;
  std::unique_ptr<Channel> channel_;
  std::vector<Ticket> tickets_;  // For each buffer, that of the last transfer into it.
};

// Zeroed tensors for the plan's state, in the order of its links, each in the tier where the plan
// wants it. Their sizes may not be symbolic.
absl::StatusOr<std::vector<Tensor>> AllocateState(const Program& program, const Device& device);

}  // namespace thimble
