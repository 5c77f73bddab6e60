// What the executor needs of a backend.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/memory.h"
#include "ir/attributes.h"
#include "ir/target.h"
#include "ir/tensor.h"

namespace thimble {

// A view whose sizes are numbers. Strides count elements.
struct Operand {
  DType dtype;
  Ints shape;
  Ints strides;

  int rank() const { return static_cast<int>(shape.size()); }
};

// As a limit on scratch, it asks for the last resort.
inline constexpr int64_t kLastResort = -1;

// A step whose sizes are numbers. Its outputs are not empty.
struct KernelCall {
  std::string_view kernel;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  // A kernel takes its fastest method whose scratch is within this, or else its last resort. What
  // it asks for that is also enough for every smaller call, which lets one budget hold for all.
  int64_t scratch_limit = std::numeric_limits<int64_t>::max();
};

// Code for the host, made ready for one call's sizes, with its tiles and thread split settled.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t scratch_bytes() const { return 0; }

  // `operands` has the address of element 0 of each input and then each output. `scratch` is
  // aligned to 64 bytes and holds nothing. Allocates no memory unless it fails.
  virtual absl::Status Run(absl::Span<std::byte* const> operands, std::byte* scratch) = 0;
};

// A place where a device computes. That of an empty tensor may be null.
struct Address {
  std::byte* host = nullptr;  // Set if the device computes in the host's memory.
  void* block = nullptr;      // Otherwise the device's own handle,
  int64_t offset = 0;         // and the bytes from its start.

  Address operator+(int64_t bytes) const {
    return host != nullptr ? Address{host + bytes} : Address{nullptr, block, offset + bytes};
  }
  friend bool operator==(const Address&, const Address&) = default;
};

// One call, made ready for a queue. It is bound once and enqueued for each run.
class Command {
 public:
  virtual ~Command() = default;

  virtual int64_t scratch_bytes() const { return 0; }
  // Why the host does the work in the device's place. Empty if it does not.
  virtual std::string_view host_reason() const { return {}; }

  // The arguments are those of Kernel::Run. Runs that are already enqueued keep the old ones.
  virtual absl::Status Bind(absl::Span<const Address> operands, Address scratch) = 0;
  virtual absl::Status Enqueue() = 0;
  // After Queue::Wait, for the runs since the last call: an error that the device met in the data,
  // or else the seconds that they took if profiled. Not called where the memory is the host's,
  // since there Enqueue does the work.
  virtual absl::StatusOr<double> Collect() { return 0.0; }
};

// Moves bytes between the two tiers of memory, beside the work of one queue.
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

// Does what is enqueued in that order, for one executor. It outlives its commands.
class Queue {
 public:
  virtual ~Queue() = default;

  // The commands for kAllReduceKernel and kWaitKernel do nothing, which is right for one process.
  virtual absl::StatusOr<std::unique_ptr<Command>> CreateCommand(const KernelCall& call) = 0;
  // Enough for that command. A device may tell it without building one.
  virtual absl::StatusOr<int64_t> ScratchBytes(const KernelCall& call);

  // These enqueue a copy between dense elements and a tensor that Device::Locate accepts. Its
  // memory must last until Wait.
  virtual absl::Status CopyIn(const Tensor& from, Address to) = 0;
  virtual absl::Status CopyOut(Address from, Tensor& to) = 0;

  // Ends a run, whether it failed or not, and has the device start on it.
  virtual absl::Status Flush() = 0;
  // Returns when all that was enqueued is done. It may be called within a run.
  virtual absl::Status Wait() = 0;
  virtual void SetProfiling(bool /*on*/) {}

  // The queue's own channel between the host and blocks from Device::Part, or null.
  virtual Channel* channel() { return nullptr; }
  // Calls `task` for each number below `count`, between steps, on the threads that the queue has
  // for work on the host.
  virtual void RunOnHost(int64_t count, absl::FunctionRef<void(int64_t)> task) {
    for (int64_t i = 0; i < count; ++i) task(i);
  }

  // Copies that return when they are done, and thus all that was enqueued before.
  absl::Status Read(Address from, absl::Span<std::byte> to);
  absl::Status Write(absl::Span<const std::byte> from, Address to);
};

struct MemoryTraits {
  // Devices with the same one can use each other's blocks. Null stands for the host's memory.
  const void* space = nullptr;
  int64_t max_block_bytes = std::numeric_limits<int64_t>::max();
  // Of the tensors in a block. At least a cache line, which is also the widest vector.
  int64_t alignment = 64;
  // For tests: a checker of memory accesses then knows where each tensor ends.
  bool block_per_tensor = false;

  bool is_host() const { return space == nullptr; }
};

struct QueueOptions {
  int threads = 1;  // For work on the host.
  std::shared_ptr<MemoryAccount> account;
  // Whether the device has no memory to spare for what a copy passes through.
  bool has_budget = false;
};

// Thread-safe. It outlives its queues. The defaults are those of a device in the host's memory.
class Device {
 public:
  virtual ~Device() = default;

  // Plans for this device are compiled against its target.
  virtual const Target& target() const = 0;
  // One line for people.
  virtual std::string description() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions& options) const = 0;

  // The N of "opencl:N".
  virtual int index() const { return 0; }
  virtual MemoryTraits memory() const { return {}; }
  // A zeroed block, of which `account` may be null. It may outlive the device.
  virtual absl::StatusOr<std::shared_ptr<Storage>> Allocate(
      int64_t bytes, std::shared_ptr<MemoryAccount> account) const;
  // Some bytes of an allocated block as a block of their own, which a channel may use while
  // commands use other parts. `offset` is aligned as memory() says. Null if the device has no such
  // thing.
  virtual absl::StatusOr<std::shared_ptr<Storage>> Part(const std::shared_ptr<Storage>& block,
                                                        int64_t offset, int64_t bytes) const;
  // Where commands can read `tensor` in place, and write it if `written`. Nothing if it has to be
  // copied, and an error if it lies on another device. Allocates nothing unless it fails.
  virtual absl::StatusOr<std::optional<Address>> Locate(const Tensor& tensor, bool written) const;

  // A tensor that commands use in place: plain on the CPU, and otherwise remote.
  absl::StatusOr<Tensor> Zeros(DType dtype, Ints shape,
                               std::shared_ptr<MemoryAccount> account = nullptr) const;
};

// A block of a device, with the address of its start.
struct Block {
  static absl::StatusOr<Block> Allocate(const Device& device, int64_t bytes,
                                        std::shared_ptr<MemoryAccount> account);
  static absl::StatusOr<Block> Of(const Device& device, std::shared_ptr<Storage> storage);

  std::shared_ptr<Storage> storage;
  Address start;
};

}  // namespace thimble
