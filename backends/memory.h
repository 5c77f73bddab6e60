// The accounted allocator, from which come weights, activations and scratch alike.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace thimble {

// Counts the bytes of the blocks that were allocated against it. Thread-safe.
class MemoryAccount {
 public:
  int64_t bytes() const { return bytes_; }
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  friend class HostBlock;
  friend class MemoryCharge;
  void Add(int64_t bytes);

  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> peak_bytes_ = 0;
};

// Counts memory that comes from elsewhere, such as a mapped file, for as long as it lives.
class MemoryCharge {
 public:
  MemoryCharge(int64_t bytes, std::shared_ptr<MemoryAccount> account);
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

 private:
  int64_t bytes_;
  std::shared_ptr<MemoryAccount> account_;
};

// Zeroed, page-aligned host memory that goes back to the system when the block is destroyed.
class HostBlock {
 public:
  // The account is charged whole pages.
  static absl::StatusOr<std::shared_ptr<HostBlock>> Allocate(
      int64_t bytes, std::shared_ptr<MemoryAccount> account);

  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  ~HostBlock();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  HostBlock(std::byte* data, int64_t size, std::shared_ptr<MemoryAccount> account);

  std::byte* data_;
  int64_t size_;
  std::shared_ptr<MemoryAccount> account_;
};

}  // namespace thimble
