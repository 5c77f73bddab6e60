// What the executor needs of a backend.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/attributes.h"
#include "ir/target.h"

namespace thimble {

// A view whose sizes are numbers. Strides count elements.
struct Operand {
  DType dtype;
  Ints shape;
  Ints strides;

  int rank() const { return static_cast<int>(shape.size()); }
};

// A step whose sizes are numbers. Its outputs are not empty.
struct KernelCall {
  std::string_view kernel;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
};

// A kernel made ready for one call's sizes, with its tiles and thread split settled.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t scratch_bytes() const { return 0; }

  // `operands` has the address of element 0 of each input and then each output. `scratch` is
  // aligned to 64 bytes and holds nothing. Allocates no memory unless it fails.
  virtual absl::Status Run(absl::Span<std::byte* const> operands, std::byte* scratch) = 0;
};

// Runs one kernel at a time, for one executor. It outlives its kernels.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const KernelCall& call) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  // Plans for this device are compiled against its target.
  virtual const Target& target() const = 0;
  // One line for people.
  virtual std::string description() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(int threads) const = 0;
};

}  // namespace thimble
