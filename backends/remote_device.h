// What a device with memory of its own shows to callers who share that memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/remote_parameters.h"
#include "ir/tensor.h"

namespace thimble {

class RemoteStorage : public Storage {
 public:
  virtual const std::string& device_name() const = 0;
  virtual RemoteParameters parameters() const = 0;

  std::byte* host_data() const final { return nullptr; }
};

// Its Allocate gives a RemoteStorage.
class RemoteDevice : public Device {
 public:
  virtual const std::string& name() const = 0;
  virtual RemoteParameters parameters() const = 0;
  // Zeroed host memory that the device can copy from and to at full speed.
  virtual absl::StatusOr<std::shared_ptr<Storage>> AllocatePinned(int64_t bytes) const = 0;
};

}  // namespace thimble
