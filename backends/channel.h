// Transfers between the two tiers of memory.
#pragma once

#include <memory>

#include "backends/device.h"

namespace thimble {

// Each is used only while `queue` lives.

// For the CPU, with a thread of its own, which the queue's threads help when they have to wait for
// it. An address that is not the host's lies in a FileBlock.
std::unique_ptr<Channel> MakeFileChannel(Queue& queue);

// Between the host and any memory of a device. Transfers take their turn among the queue's work.
std::unique_ptr<Channel> MakeQueueChannel(Queue& queue);

}  // namespace thimble
