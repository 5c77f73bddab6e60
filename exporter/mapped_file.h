// A whole file, mapped for reading.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ir/constant.h"

namespace thimble {

// The mapping has the file's length at the time of opening, and its pages are made present at once.
class MappedFile final : public ByteSource {
 public:
  static absl::StatusOr<std::shared_ptr<const MappedFile>> Open(const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override;

  const std::byte* data() const { return data_; }

  const std::string& name() const override { return path_; }
  int64_t size() const override { return size_; }
  absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const override;

 private:
  explicit MappedFile(std::string path);

  std::string path_;
  std::byte* data_ = nullptr;  // Null for an empty file.
  int64_t size_ = 0;
};

}  // namespace thimble
