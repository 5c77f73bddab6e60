// A range of a file as the memory of tensors: the slower tier of the CPU.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/constant.h"
#include "ir/io/spill_file.h"
#include "ir/tensor.h"

namespace thimble {

// Its tensors are remote. Nothing of it is ever mapped.
class FileBlock final : public Storage {
 public:
  // One that cannot be written.
  FileBlock(std::shared_ptr<const ByteSource> file, int64_t start, int64_t size);
  FileBlock(const std::shared_ptr<SpillFile>& file, int64_t start, int64_t size);

  // All of a new spill file.
  static absl::StatusOr<std::shared_ptr<FileBlock>> Spill(const std::string& folder, int64_t bytes);

  absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const;
  absl::Status Write(int64_t offset, absl::Span<const std::byte> source) const;

  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return nullptr; }
  absl::StatusOr<std::shared_ptr<Storage>> AllocateAnother(int64_t bytes) const override;
  absl::Status Copy(const Tensor& from, Tensor& to) const override;

 private:
  std::shared_ptr<const ByteSource> file_;
  const SpillFile* writable_ = nullptr;
  int64_t start_;
  int64_t size_;
};

}  // namespace thimble
