#include "backends/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/rounding.h"

namespace thimble {

void MemoryAccount::Add(int64_t bytes) {
  const int64_t now = bytes_ += bytes;
  int64_t peak = peak_bytes_;
  while (peak < now && !peak_bytes_.compare_exchange_weak(peak, now)) {
  }
}

MemoryCharge::MemoryCharge(int64_t bytes, std::shared_ptr<MemoryAccount> account)
    : bytes_(bytes), account_(std::move(account)) {
  if (account_ != nullptr) account_->Add(bytes_);
}

MemoryCharge::~MemoryCharge() {
  if (account_ != nullptr) account_->Add(-bytes_);
}

void MemoryCharge::Resize(int64_t bytes) {
  if (account_ != nullptr) account_->Add(bytes - bytes_);
  bytes_ = bytes;
}

absl::StatusOr<std::shared_ptr<HostBlock>> HostBlock::Allocate(
    int64_t bytes, std::shared_ptr<MemoryAccount> account) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t size = ((std::max<int64_t>(bytes, 1) - 1) / page + 1) * page;
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", bytes, " bytes"));
  }
#ifdef MADV_HUGEPAGE
  // Only a hint. Huge pages never reach past the block, so the account stays right.
  madvise(data, size, MADV_HUGEPAGE);
#endif
  return std::shared_ptr<HostBlock>(
      new HostBlock(static_cast<std::byte*>(data), size, std::move(account)));
}

HostBlock::HostBlock(std::byte* data, int64_t size, std::shared_ptr<MemoryAccount> account)
    : data_(data), size_(size), charge_(size, std::move(account)) {}

HostBlock::~HostBlock() { munmap(data_, size_); }

absl::Status HostBlock::Grow(int64_t bytes) {
  if (bytes <= size_) return absl::OkStatus();
  const int64_t size = RoundUp(bytes, sysconf(_SC_PAGESIZE));
  void* data = mremap(data_, size_, size, MREMAP_MAYMOVE);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot grow a block to ", bytes, " bytes"));
  }
  data_ = static_cast<std::byte*>(data);
  size_ = size;
  charge_.Resize(size);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Storage>> HostBlock::AllocateAnother(int64_t bytes) const {
  return Allocate(bytes, charge_.account());
}

}  // namespace thimble
