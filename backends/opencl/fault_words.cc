#include "backends/opencl/fault_words.h"

#include <utility>

namespace thimble::opencl {

absl::StatusOr<int> FaultWords::Take() {
  if (free_.empty()) {
    constexpr int64_t kBytes = kPageWords * sizeof(cl_int);
    ASSIGN_OR_RETURN(MemoryRef buffer, context_->CreateBuffer(kBytes));
    RETURN_IF_ERROR(context_->Clear(buffer.get(), 0, kBytes));
    pages_.push_back({std::move(buffer)});
    charge_.Resize(std::ssize(pages_) * kBytes);
    const int end = static_cast<int>(pages_.size()) * kPageWords;
    free_.reserve(end);
    for (int i = 1; i <= kPageWords; ++i) free_.push_back(end - i);
  }
  const int word = free_.back();
  RETURN_IF_ERROR(Collect(word).status());
  free_.pop_back();
  return word;
}

void FaultWords::GiveBack(int word) { free_.push_back(word); }

Address FaultWords::AddressOf(int word) const {
  return {.block = pages_[word / kPageWords].buffer.get(),
          .offset = word % kPageWords * int64_t{sizeof(cl_int)}};
}

absl::Status FaultWords::Fetch(const EventRef& done) {
  if (free_.size() == pages_.size() * kPageWords || !done) return absl::OkStatus();
  // Not on the run's own queue, where the caller may have put more work since.
  if (!queue_) {
    ASSIGN_OR_RETURN(queue_, context_->CreateQueue(0));
  }
  cl_event after = done.get();
  for (Page& page : pages_) {
    RETURN_IF_ERROR(
        Check(clEnqueueReadBuffer(queue_.get(), page.buffer.get(), CL_TRUE, 0, sizeof(page.fetched),
                                  page.fetched.data(), 1, &after, nullptr),
              "clEnqueueReadBuffer"));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> FaultWords::Collect(int word) {
  cl_int& fetched = pages_[word / kPageWords].fetched[word % kPageWords];
  if (fetched == 0) return false;
  const Address address = AddressOf(word);
  RETURN_IF_ERROR(
      context_->Clear(static_cast<cl_mem>(address.block), address.offset, sizeof(cl_int)));
  fetched = 0;
  return true;
}

}  // namespace thimble::opencl
