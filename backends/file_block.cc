#include "backends/file_block.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"

namespace thimble {

FileBlock::FileBlock(std::shared_ptr<const ByteSource> file, int64_t start, int64_t size)
    : file_(std::move(file)), start_(start), size_(size) {}

FileBlock::FileBlock(const std::shared_ptr<SpillFile>& file, int64_t start, int64_t size)
    : file_(file), writable_(file.get()), start_(start), size_(size) {}

absl::StatusOr<std::shared_ptr<FileBlock>> FileBlock::Spill(const std::string& folder,
                                                            int64_t bytes) {
  ASSIGN_OR_RETURN(const auto file, SpillFile::Create(folder, bytes));
  return std::make_shared<FileBlock>(file, 0, bytes);
}

absl::Status FileBlock::Read(int64_t offset, absl::Span<std::byte> destination) const {
  return file_->Read(start_ + offset, destination);
}

absl::Status FileBlock::Write(int64_t offset, absl::Span<const std::byte> source) const {
  if (writable_ == nullptr) return Invalid(file_->name(), ": is only read");
  return writable_->Write(start_ + offset, source);
}

absl::StatusOr<std::shared_ptr<Storage>> FileBlock::AllocateAnother(int64_t) const {
  return Invalid("a tensor in ", file_->name(), " cannot grow");
}

absl::Status FileBlock::Copy(const Tensor& from, Tensor& to) const {
  const bool is_source = from.storage().get() == this;
  const Tensor& ours = is_source ? from : to;
  const Tensor& theirs = is_source ? to : from;
  if (theirs.is_remote()) {
    ASSIGN_OR_RETURN(const Tensor staged, from.ToPlain());
    return to.CopyFrom(staged);
  }
  if (ours.is_dense() && theirs.is_dense()) {
    const absl::Span<std::byte> bytes(*theirs.HostData(), theirs.byte_size());
    return is_source ? Read(ours.byte_offset(), bytes) : Write(ours.byte_offset(), bytes);
  }
  // Parts along the first axis that is longer than 1 are dense in the end.
  const Ints& shape = from.shape();
  const auto axis =
      std::ranges::find_if(shape, [](int64_t size) { return size > 1; }) - shape.begin();
  Ints begin(shape.size());
  Ints end = shape;
  for (; begin[axis] < shape[axis]; ++begin[axis]) {
    end[axis] = begin[axis] + 1;
    ASSIGN_OR_RETURN(const Tensor source, from.Region(begin, end));
    ASSIGN_OR_RETURN(Tensor destination, to.Region(begin, end));
    RETURN_IF_ERROR(Copy(source, destination));
  }
  return absl::OkStatus();
}

}  // namespace thimble
