// Files for what does not fit in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/constant.h"

namespace thimble {

// A file with no name, which only this process can reach and which vanishes however it ends.
class SpillFile final : public ByteSource {
 public:
  // Takes all of its zeroed room on the disk at once, so that a full one shows before any work. An
  // empty `folder` stands for DefaultSpillFolder().
  static absl::StatusOr<std::shared_ptr<SpillFile>> Create(const std::string& folder,
                                                           int64_t bytes);

  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile() override;

  const std::string& name() const override { return name_; }
  int64_t size() const override { return size_; }
  absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const override;
  absl::Status Write(int64_t offset, absl::Span<const std::byte> source) const;

 private:
  SpillFile(std::string name, int descriptor, int64_t size);

  std::string name_;
  int descriptor_;
  int64_t size_;
};

// Whether files in `folder` take memory, as on tmpfs.
bool IsInMemory(const std::string& folder);

// The first of $TMPDIR, /var/tmp, /tmp, $HOME and the current folder that can be written to and is
// not in memory.
absl::StatusOr<std::string> DefaultSpillFolder();

}  // namespace thimble
