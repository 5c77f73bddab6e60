#include "ir/io/npz_array.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "ir/io/npy_format.h"
#include "ir/io/spill_file.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Checking more would hold up the start of a run for many seconds.
constexpr int64_t kMaxCheckedBytes = int64_t{1} << 30;
// Unpacking holds two such blocks at most, which a budget's allowance for the heap covers.
constexpr int64_t kBlockBytes = 256 << 10;

// Elements as NumPy stores them, uncompressed.
struct StoredArray {
  absl::StatusOr<Tensor> Read(int64_t first, int64_t count) const {
    NpyLayout part = layout;
    part.shape[0] = count;
    return DecodeNpyElements(part, [&](absl::Span<std::byte> to) {
      if (to.empty()) return absl::OkStatus();
      return file->Read(offset + first * (std::ssize(to) / count), to);
    });
  }

  int64_t bytes() const { return ByteSize(layout.dtype, ElementCount(layout.shape)); }

  std::shared_ptr<const ByteSource> file;
  int64_t offset = 0;
  NpyLayout layout;
};

absl::StatusOr<std::shared_ptr<SpillFile>> RoomFor(const StoredArray& array,
                                                   const std::string& folder) {
  return WithContext(SpillFile::Create(folder, array.bytes()), "cannot unpack it");
}

absl::StatusOr<StoredArray> Inflate(ZipReader& reader, const NpyLayout& layout,
                                    const std::string& folder) {
  StoredArray array = {.layout = layout};
  ASSIGN_OR_RETURN(const std::shared_ptr<SpillFile> file, RoomFor(array, folder));
  std::vector<std::byte> buffer(std::min(array.bytes(), kBlockBytes));
  for (int64_t done = 0; done < array.bytes(); done += kBlockBytes) {
    const auto piece = absl::MakeSpan(buffer).subspan(0, array.bytes() - done);
    RETURN_IF_ERROR(reader.Read(piece));
    RETURN_IF_ERROR(file->Write(done, piece));
  }
  RETURN_IF_ERROR(reader.Finish());
  array.file = file;
  return array;
}

// Where the element that is `index`th in row-major order stands in column-major order.
int64_t ColumnMajorPosition(absl::Span<const int64_t> shape, int64_t index) {
  int64_t position = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position = position * shape[axis] + index % shape[axis];
  }
  return position;
}

// Goes by tiles of some elements of some examples. Each element of a tile is one read, and each
// example one write, so tiles are as square as the array allows.
absl::StatusOr<StoredArray> ToRowMajor(const StoredArray& from, const std::string& folder) {
  ASSIGN_OR_RETURN(const std::shared_ptr<SpillFile> file, RoomFor(from, folder));
  const int64_t width = ByteSize(from.layout.dtype);
  const int64_t examples = from.layout.shape[0];
  const auto example_shape = absl::MakeConstSpan(from.layout.shape).subspan(1);
  const int64_t elements = ElementCount(example_shape);
  const int64_t room = kBlockBytes / width;
  const auto side = static_cast<int64_t>(std::sqrt(room));
  const int64_t tile_columns = std::min(elements, std::max(side, room / examples));
  const int64_t tile_rows = std::min(examples, room / tile_columns);
  std::vector<std::byte> column(tile_rows * width);
  std::vector<std::byte> tile(tile_rows * tile_columns * width);
  for (int64_t top = 0; top < examples; top += tile_rows) {
    const int64_t rows = std::min(tile_rows, examples - top);
    for (int64_t left = 0; left < elements; left += tile_columns) {
      const int64_t columns = std::min(tile_columns, elements - left);
      for (int64_t j = 0; j < columns; ++j) {
        const int64_t first = ColumnMajorPosition(example_shape, left + j) * examples + top;
        RETURN_IF_ERROR(from.file->Read(from.offset + first * width,
                                        absl::MakeSpan(column).first(rows * width)));
        for (int64_t i = 0; i < rows; ++i) {
          std::copy_n(&column[i * width], width, &tile[(i * columns + j) * width]);
        }
      }
      // Whole examples follow each other in the file.
      const int64_t run = columns == elements ? rows : 1;
      for (int64_t i = 0; i < rows; i += run) {
        RETURN_IF_ERROR(
            file->Write(((top + i) * elements + left) * width,
                        {&tile[i * columns * width], static_cast<size_t>(run * columns * width)}));
      }
    }
  }
  StoredArray array = {file, 0, from.layout};
  array.layout.fortran_order = false;
  return array;
}

class NpzArray final : public ExampleArray {
 public:
  // `reader` stands at the first element.
  NpzArray(std::shared_ptr<const ByteSource> archive, std::unique_ptr<ZipReader> reader,
           NpyLayout layout, std::string spill_folder)
      : archive_(std::move(archive)),
        reader_(std::move(reader)),
        layout_(std::move(layout)),
        spill_folder_(std::move(spill_folder)) {}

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
      ASSIGN_OR_RETURN(array, Inflate(*reader_, layout_, spill_folder_));
    }
    if (!layout_.fortran_order || array.bytes() == 0) return array;
    return ToRowMajor(array, spill_folder_);
  }

  std::shared_ptr<const ByteSource> archive_;
  std::unique_ptr<ZipReader> reader_;
  NpyLayout layout_;
  std::string spill_folder_;
  mutable std::once_flag prepared_;
  mutable absl::StatusOr<StoredArray> stored_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ExampleArray>> OpenNpzArray(
    std::shared_ptr<const ByteSource> archive, const ZipEntry& entry,
    const std::string& spill_folder) {
  ASSIGN_OR_RETURN(std::unique_ptr<ZipReader> reader, ZipReader::Open(archive, entry));
  ASSIGN_OR_RETURN(NpyLayout layout,
                   DecodeNpyHeader(entry.size, std::bind_front(&ZipReader::Read, reader.get())));
  return std::make_shared<const NpzArray>(std::move(archive), std::move(reader), std::move(layout),
                                          spill_folder);
}

}  // namespace thimble
