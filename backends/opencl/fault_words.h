// The words in which kernels report errors in their data, such as an index out of range.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/context.h"
#include "backends/opencl/handles.h"

namespace thimble::opencl {

// Those of one queue lie together, so that one small read fetches all. `context` must outlive it.
class FaultWords {
 public:
  FaultWords(const Context& context, std::shared_ptr<MemoryAccount> account)
      : context_(&context), charge_(0, std::move(account)) {}

  // The number of a word that is zero.
  absl::StatusOr<int> Take();
  void GiveBack(int word);
  Address AddressOf(int word) const;

  // Fetches the words once `done` is complete, and returns then. Does nothing if none is taken.
  absl::Status Fetch(const EventRef& done);
  // Whether the word was set when it was fetched. If so, it is cleared; nothing may be running.
  absl::StatusOr<bool> Collect(int word);

 private:
  static constexpr int kPageWords = 256;

  struct Page {
    MemoryRef buffer;
    std::array<cl_int, kPageWords> fetched = {};
  };

  const Context* context_;
  MemoryCharge charge_;
  QueueRef queue_;
  std::deque<Page> pages_;
  std::vector<int> free_;
};

}  // namespace thimble::opencl
