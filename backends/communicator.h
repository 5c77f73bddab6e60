// How the processes that run one plan together add up their values.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/dtype.h"

namespace thimble {

// One process's end of a group. All processes start the same sums in the same order, and each gets
// the same bits from them. One thread uses it at a time. After an error the group is unusable.
class Communicator {
 public:
  // Stands for a sum that has started.
  enum class Ticket : int64_t {};

  virtual ~Communicator() = default;

  // From 0 to size() - 1.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Starts replacing each of the `count` elements at `data`, which are f32, f64 or i64, by its sum
  // over all processes. The memory must be left alone until Wait returns. Several sums may be under
  // way at once.
  virtual absl::StatusOr<Ticket> StartSum(DType dtype, void* data, int64_t count) = 0;
  // Returns when that sum is done. Each ticket is waited for once, in any order.
  virtual absl::Status Wait(Ticket ticket) = 0;
};

}  // namespace thimble
