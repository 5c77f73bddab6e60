// The dataset file: items, each with a tensor for some of a model's inputs, and perhaps for
// labels. The shapes may differ from item to item.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/constant.h"
#include "ir/io/atomic_file.h"
#include "ir/io/examples.h"
#include "ir/tensor.h"

namespace thimble {

struct DatasetInfo {
  struct Input {
    std::string name;
    DType dtype = DType::kF32;
    // The least and the greatest size of each axis, over all items.
    Ints smallest;
    Ints largest;
  };

  int64_t count = 0;
  std::vector<Input> inputs;
  // So many of the last inputs are targets for training, and none of the model's.
  int labels = 0;
};

// Until Commit succeeds there is no file.
class DatasetWriter {
 public:
  static absl::StatusOr<DatasetWriter> Create(const std::string& path,
                                              const std::vector<std::string>& names,
                                              int labels = 0);

  // One tensor for each name, of the element type and the rank that it had in the first item.
  absl::Status Add(absl::Span<const Tensor> item);
  // Requires an item.
  absl::Status Commit();

 private:
  absl::Status Append(std::string_view bytes);
  absl::Status Drain();

  std::unique_ptr<AtomicFile> file_;
  DatasetInfo info_;
  std::string pending_;  // Small tensors share a system call.
  int64_t written_ = 0;
};

class DatasetFile {
 public:
  static absl::StatusOr<DatasetFile> Open(const std::string& path);

  const DatasetInfo& info() const { return info_; }

  // The next item, checked against its checksums, or nothing after the last.
  absl::StatusOr<std::optional<TensorMap>> Next();

  // All items, joined along their first axes, to be read in any order. Beside items of one example,
  // a tensor may leave that axis out. A record is checked against its checksum when first read.
  absl::StatusOr<Examples> ToExamples() const;

 private:
  class Column;

  // One tensor of one item.
  struct Record {
    Ints shape;
    uint64_t checksum = 0;
    int64_t start = 0;  // Of the elements.
    int64_t end = 0;
  };

  // `ordinal` counts the records.
  absl::StatusOr<Record> ReadRecord(int64_t ordinal, int64_t offset) const;
  absl::StatusOr<Tensor> ReadTensor(int64_t ordinal, const Record& record) const;
  absl::Status DamagedRecord(int64_t ordinal, std::string_view reason) const;

  std::shared_ptr<const ByteSource> file_;
  DatasetInfo info_;
  int64_t next_item_ = 0;
  int64_t offset_ = 0;
  int64_t data_end_ = 0;
};

}  // namespace thimble
