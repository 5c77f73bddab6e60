// Joins a caller's tensors to the input and output buffers of a plan: in place where the device
// can use them so, and otherwise through a copy.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/arena.h"
#include "backends/device.h"
#include "backends/program.h"

namespace thimble {

// Its arguments must outlive it. Slot i of the arena belongs to buffer i of the plan.
class Ports {
 public:
  Ports(const Program& program, const Device& device, const Arena& arena);

  // Takes on new sizes, for which the arena has room. `Attach` then reports every buffer.
  absl::Status Bind(const DimValues& dims);
  bool HasShapesOf(absl::Span<const Tensor> inputs) const;

  // Where the outputs go if the caller names no place for them. They are plain, except for state.
  absl::StatusOr<absl::Span<Tensor>> OwnResults();
  bool AreOwnResults(absl::Span<const Tensor> tensors) const;
  void DropOwnResults() { results_.clear(); }

  // Checks the tensors of a run and gives the outputs their shapes, then calls `moved` for each
  // buffer that is not where it was in the run before.
  absl::Status Attach(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs,
                      absl::FunctionRef<void(int buffer, Address)> moved);
  // These enqueue the copies before and after the steps, for the tensors that were just attached.
  absl::Status CopyIn(absl::Span<const Tensor> inputs, Queue& queue) const;
  absl::Status CopyOut(absl::Span<Tensor> outputs, Queue& queue) const;

  // What holds the copies of inputs.
  int64_t staging_bytes() const;

 private:
  struct Port {
    std::string label;  // Such as `input 'x'`.
    DType dtype;
    Ints shape;
    std::vector<int> buffers;  // None for a state output.
    bool is_slow = false;
    bool is_late = false;   // An output that the executor hands over, once it knows the size.
    int link = -1;          // For state that is updated in place, the port on the other side.
    bool appends = false;   // For such an input, whether its output is longer.
    int64_t alignment = 1;  // That of the widest type that a step sees there.

    bool is_attached = false;
    bool is_copied = false;
    Address address;
    // A driver may give a new block the handle of a freed one, so an address alone proves nothing.
    std::weak_ptr<Storage> storage;
    Block staging;
  };

  // The bytes of a dense tensor, in a device's block or, without one, in the host's memory.
  struct Extent {
    uintptr_t block;
    uintptr_t begin;
    uintptr_t end;
    bool written;
    const Port* port;
  };

  absl::StatusOr<std::optional<Address>> Locate(const Port& port, const Tensor& tensor,
                                                bool written);
  absl::StatusOr<Address> LocateAppended(const Port& port, const Tensor& input,
                                         const Tensor& output);
  absl::Status ReserveStaging(size_t input);
  absl::Status CheckOverlaps();
  static void Move(Port& port, Address address, const std::shared_ptr<Storage>& storage,
                   absl::FunctionRef<void(int, Address)> moved);

  const Program* program_;
  const Device* device_;
  const Arena* arena_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Tensor> results_;
  std::vector<Extent> extents_;
};

}  // namespace thimble
