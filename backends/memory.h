// The accounted allocator, from which come weights, activations and scratch alike.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace thimble {

// What a dump may hold under a memory budget. Every budget on the CPU has room for it, so that a
// dump changes no plan.
inline constexpr int64_t kDumpBytes = 384 << 10;

// Counts the bytes of the blocks that were allocated against it. Thread-safe.
class MemoryAccount {
 public:
  int64_t bytes() const { return bytes_; }
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  friend class MemoryCharge;
  void Add(int64_t bytes);

  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> peak_bytes_ = 0;
};

// Counts memory that comes from elsewhere, such as a mapped file, for as long as it lives. The
// account may be null.
class MemoryCharge {
 public:
  MemoryCharge(int64_t bytes, std::shared_ptr<MemoryAccount> account);
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

  const std::shared_ptr<MemoryAccount>& account() const { return account_; }
  void Resize(int64_t bytes);

 private:
  int64_t bytes_;
  std::shared_ptr<MemoryAccount> account_;
};

// Zeroed, page-aligned host memory that goes back to the system when the block is destroyed.
class HostBlock final : public Storage {
 public:
  // The account, which may be null, is charged whole pages.
  static absl::StatusOr<std::shared_ptr<HostBlock>> Allocate(
      int64_t bytes, std::shared_ptr<MemoryAccount> account);

  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  ~HostBlock() override;

  // Adds zeros at the end, up to at least `bytes`. The pages are mapped anew and not copied, but
  // data() may change, which leaves every tensor in the block dangling.
  absl::Status Grow(int64_t bytes);

  std::byte* data() const { return data_; }
  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return data_; }
  absl::StatusOr<std::shared_ptr<Storage>> AllocateAnother(int64_t bytes) const override;
  absl::Status Copy(const Tensor& from, Tensor& to) const override { return to.CopyFrom(from); }

 private:
  HostBlock(std::byte* data, int64_t size, std::shared_ptr<MemoryAccount> account);

  std::byte* data_;
  int64_t size_;
  MemoryCharge charge_;
};

}  // namespace thimble
