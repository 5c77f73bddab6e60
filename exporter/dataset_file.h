// The dataset file: items, each with a tensor for some of a model's inputs, written and read in
// order. The shapes may differ from item to item.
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
};

// Until Commit succeeds there is no file.
class DatasetWriter {
 public:
  static absl::StatusOr<DatasetWriter> Create(const std::string& path,
                                              const std::vector<std::string>& names);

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

 private:
  absl::StatusOr<Tensor> ReadTensor(const DatasetInfo::Input& input, uint64_t ordinal);

  std::shared_ptr<const ByteSource> file_;
  DatasetInfo info_;
  int64_t next_item_ = 0;
  int64_t offset_ = 0;
  int64_t data_end_ = 0;
};

}  // namespace thimble
