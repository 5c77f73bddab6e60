// Joins the processes that run one plan together, on any kind of device.
#pragma once

#include <memory>

#include "backends/communicator.h"
#include "backends/device.h"

namespace thimble {

// `device`, except that its all_reduce steps sum over `communicator` while later steps run. It
// shares the memory of `device`. One thread at a time may use its queues and the communicator.
std::shared_ptr<const Device> WithCollectives(std::shared_ptr<const Device> device,
                                              std::shared_ptr<Communicator> communicator);

}  // namespace thimble
