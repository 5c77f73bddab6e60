// What the processes of a run tell each other outside the training step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/communicator.h"

namespace thimble {

// All processes make the same calls in the same order. Without a communicator there is just one.
class Group {
 public:
  explicit Group(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)) {}

  int rank() const { return communicator_ ? communicator_->rank() : 0; }
  int size() const { return communicator_ ? communicator_->size() : 1; }
  bool is_leader() const { return rank() == 0; }

  template <typename T>
  absl::Status Sum(absl::Span<T> values) const {
    return Sum(DTypeOf<T>(), values.data(), std::ssize(values));
  }

  // Gives every process the bytes of that of rank `from`.
  absl::Status Broadcast(absl::Span<std::byte> bytes, int from = 0) const;

  // The error of the first process that has one, which is an Aborted error on all but the leader.
  absl::Status Agree(const absl::Status& own) const { return AgreeOn(own, false).status(); }
  // The same, or else whether any process votes yes.
  absl::StatusOr<bool> AgreeOn(const absl::Status& own, bool vote) const;

  // An error that says `what` differs, unless all processes have these same values.
  absl::Status CheckSame(absl::Span<const uint64_t> values, std::string_view what) const;

 private:
  absl::Status Sum(DType dtype, void* data, int64_t count) const;

  std::shared_ptr<Communicator> communicator_;
};

}  // namespace thimble
