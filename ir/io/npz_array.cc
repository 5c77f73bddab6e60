#include "ir/io/npz_array.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "ir/io/file.h"
#include "ir/io/npy_format.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Checking more would hold up the start of a run for many seconds.
constexpr int64_t kMaxCheckedBytes = int64_t{1} << 30;
constexpr int64_t kInflateBytes = 1 << 20;
// Each column of a block is one read, so a larger block needs fewer.
constexpr int64_t kTransposeBytes = 16 << 20;

using Append = absl::FunctionRef<absl::Status(absl::Span<const std::byte>)>;

// A file with no name, of the `bytes` that `fill` appends.
absl::StatusOr<std::shared_ptr<const ByteSource>> Spool(
    int64_t bytes, absl::FunctionRef<absl::Status(Append)> fill) {
  const char* chosen = std::getenv("TMPDIR");
  // Unlike /tmp, /var/tmp is seldom held in memory.
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen
                             : access("/var/tmp", W_OK) == 0      ? "/var/tmp"
                                                                  : "/tmp";
  const auto failure = [&] {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrCat("cannot unpack it into ", folder,
                                                   " (set TMPDIR, or save it with numpy.savez)"));
  };
  std::string path = folder + "/thimble-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return failure();
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  auto file = ftruncate(descriptor, bytes) == 0 ? OpenFile(path) : failure();
  unlink(path.c_str());
  RETURN_IF_ERROR(file.status());
  RETURN_IF_ERROR(fill([&](absl::Span<const std::byte> piece) {
    while (!piece.empty()) {
      const ssize_t count = write(descriptor, piece.data(), piece.size());
      if (count < 0 && errno != EINTR) return failure();
      piece.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return absl::OkStatus();
  }));
  return file;
}

// Elements as NumPy stores them, uncompressed.
struct StoredArray {
  absl::StatusOr<Tensor> Read(int64_t first, int64_t count) const {
    NpyLayout part = layout;
    part.shape[0] = count;
    return DecodeNpyElements(part, [&](absl::Span<std::byte> to) {
      if (to.empty()) return absl::OkStatus();
      if (!layout.fortran_order) return file->Read(offset + first * (std::ssize(to) / count), to);
      const int64_t width = ByteSize(layout.dtype);
      for (int64_t column = 0; !to.empty(); ++column, to.remove_prefix(count * width)) {
        RETURN_IF_ERROR(file->Read(offset + (column * layout.shape[0] + first) * width,
                                   to.first(count * width)));
      }
      return absl::OkStatus();
    });
  }

  int64_t bytes() const { return ByteSize(layout.dtype, ElementCount(layout.shape)); }

  std::shared_ptr<const ByteSource> file;
  int64_t offset = 0;
  NpyLayout layout;
};

absl::StatusOr<StoredArray> Inflate(ZipReader& reader, const NpyLayout& layout) {
  StoredArray array = {.layout = layout};
  ASSIGN_OR_RETURN(array.file, Spool(array.bytes(), [&](Append append) {
                     std::vector<std::byte> buffer(std::min(array.bytes(), kInflateBytes));
                     for (int64_t left = array.bytes(); left > 0; left -= kInflateBytes) {
                       const auto piece = absl::MakeSpan(buffer).subspan(0, left);
                       RETURN_IF_ERROR(reader.Read(piece));
                       RETURN_IF_ERROR(append(piece));
                     }
                     return reader.Finish();
                   }));
  return array;
}

absl::StatusOr<StoredArray> ToRowMajor(const StoredArray& from) {
  const int64_t count = from.layout.shape[0];
  const int64_t block = std::max<int64_t>(1, kTransposeBytes / (from.bytes() / count));
  StoredArray array = {.layout = {from.layout.dtype, from.layout.shape, false, false}};
  ASSIGN_OR_RETURN(array.file, Spool(from.bytes(), [&](Append append) -> absl::Status {
                     for (int64_t first = 0; first < count; first += block) {
                       ASSIGN_OR_RETURN(const Tensor rows,
                                        from.Read(first, std::min(block, count - first)));
                       RETURN_IF_ERROR(append(absl::MakeConstSpan(rows.data(), rows.byte_size())));
                     }
                     return absl::OkStatus();
                   }));
  return array;
}

class NpzArray final : public ExampleArray {
 public:
  // `reader` stands at the first element.
  NpzArray(std::shared_ptr<const ByteSource> archive, std::unique_ptr<ZipReader> reader,
           NpyLayout layout)
      : archive_(std::move(archive)), reader_(std::move(reader)), layout_(std::move(layout)) {}

  DType dtype() const override { return layout_.dtype; }
  const Ints& shape() const override { return layout_.shape; }

  absl::StatusOr<Tensor> Read(int64_t first, int64_t count) const override {
    std::call_once(prepared_, [this] { stored_ = Prepare(); });
    RETURN_IF_ERROR(stored_.status());
    return stored_->Read(first, count);
  }

 private:
  absl::StatusOr<StoredArray> Prepare() const {
    StoredArray array = {archive_, 0, layout_};
    if (const std::optional<int64_t> offset = reader_->stored_offset()) {
      array.offset = *offset;
      if (array.bytes() <= kMaxCheckedBytes) RETURN_IF_ERROR(reader_->Finish());
    } else {
      ASSIGN_OR_RETURN(array, Inflate(*reader_, layout_));
    }
    if (!layout_.fortran_order || array.bytes() == 0) return array;
    return ToRowMajor(array);
  }

  std::shared_ptr<const ByteSource> archive_;
  std::unique_ptr<ZipReader> reader_;
  NpyLayout layout_;
  mutable std::once_flag prepared_;
  mutable absl::StatusOr<StoredArray> stored_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ExampleArray>> OpenNpzArray(
    std::shared_ptr<const ByteSource> archive, const ZipEntry& entry) {
  ASSIGN_OR_RETURN(std::unique_ptr<ZipReader> reader, ZipReader::Open(archive, entry));
  ASSIGN_OR_RETURN(NpyLayout layout,
                   DecodeNpyHeader(entry.size, std::bind_front(&ZipReader::Read, reader.get())));
  return std::make_shared<const NpzArray>(std::move(archive), std::move(reader), std::move(layout));
}

}  // namespace thimble
