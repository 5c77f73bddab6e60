#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "exporter/container.h"
#include "exporter/dataset_file.h"
#include "ir/status.h"

namespace thimble {

// One input of a dataset.
class DatasetFile::Column final : public ExampleArray {
 public:
  Column(DatasetFile dataset, int64_t input, Ints example_shape)
      : dataset_(std::move(dataset)),
        input_(input),
        shape_(std::move(example_shape)),
        example_bytes_(ByteSize(dtype(), ElementCount(shape_))),
        checked_(dataset_.info_.count) {
    shape_.insert(shape_.begin(), 0);
  }

  void AddRecord(int64_t offset, int64_t examples) {
    offsets_.push_back(offset);
    firsts_.push_back(std::exchange(shape_[0], shape_[0] + examples));
  }

  DType dtype() const override { return dataset_.info_.inputs[input_].dtype; }
  const Ints& shape() const override { return shape_; }

  absl::StatusOr<Tensor> Read(int64_t first, int64_t count) const override {
    Ints shape = shape_;
    shape[0] = count;
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype(), shape));
    for (int64_t at = first; at < first + count;) {
      const auto next = std::ranges::upper_bound(firsts_, at);
      const int64_t item = next - firsts_.begin() - 1;
      const int64_t end = std::min(first + count, next == firsts_.end() ? shape_[0] : *next);
      RETURN_IF_ERROR(ReadPart(item, (at - firsts_[item]) * example_bytes_,
                               absl::MakeSpan(tensor.data() + (at - first) * example_bytes_,
                                              (end - at) * example_bytes_)));
      at = end;
    }
    return tensor;
  }

 private:
  absl::Status ReadPart(int64_t item, int64_t offset, absl::Span<std::byte> to) const {
    const int64_t ordinal = item * std::ssize(dataset_.info_.inputs) + input_;
    ASSIGN_OR_RETURN(const Record record, dataset_.ReadRecord(ordinal, offsets_[item]));
    if (offset + std::ssize(to) > record.end - record.start) {
      return dataset_.DamagedRecord(ordinal, "has changed since the file was opened");
    }
    // Only ReadTensor makes sure that a bool is 0 or 1.
    if (checked_[item] && dtype() != DType::kBool) {
      return dataset_.file_->Read(record.start + offset, to);
    }
    ASSIGN_OR_RETURN(const Tensor whole, dataset_.ReadTensor(ordinal, record));
    checked_[item] = true;
    std::copy_n(whole.data() + offset, to.size(), to.data());
    return absl::OkStatus();
  }

  DatasetFile dataset_;
  int64_t input_;
  Ints shape_;
  int64_t example_bytes_;
  // For each item: its record, its first example, and whether its checksum has been compared.
  Ints offsets_;
  Ints firsts_;
  mutable std::vector<std::atomic<bool>> checked_;
};

absl::StatusOr<Examples> DatasetFile::ToExamples() const {
  Examples examples = {file_->name()};
  const Ints& leader = info_.inputs.front().largest;
  const bool items_are_single = leader.empty() || leader[0] == 1;
  std::vector<std::shared_ptr<Column>> columns;
  std::vector<bool> has_axis;
  for (const auto& [name, dtype, smallest, largest] : info_.inputs) {
    has_axis.push_back(!largest.empty() && (!items_are_single || largest[0] == 1));
    const Ints shape(largest.begin() + (has_axis.back() ? 1 : 0), largest.end());
    if (std::equal(shape.rbegin(), shape.rend(), smallest.rbegin())) {
      columns.push_back(std::make_shared<Column>(*this, std::ssize(columns), shape));
      examples.arrays.emplace(name, columns.back());
    } else {
      columns.emplace_back();
      examples.arrays.emplace(name, Invalid("its items go from ", ToString(smallest), " to ",
                                            ToString(largest), "; pad the examples to one shape"));
    }
  }
  int64_t offset = kHeaderBytes;
  for (int64_t ordinal = 0; ordinal < info_.count * std::ssize(columns); ++ordinal) {
    const size_t i = ordinal % columns.size();
    const DatasetInfo::Input& input = info_.inputs[i];
    Record record = {input.largest};
    if (input.smallest == input.largest) {
      record.end = offset + ByteSize(DType::kI64, 1 + std::ssize(input.largest)) +
                   ByteSize(input.dtype, ElementCount(input.largest));
    } else {
      ASSIGN_OR_RETURN(record, ReadRecord(ordinal, offset));
    }
    if (columns[i] != nullptr) columns[i]->AddRecord(offset, has_axis[i] ? record.shape[0] : 1);
    offset = record.end;
  }
  if (offset != data_end_) return Damaged(file_->name(), "its items do not fill it");
  return examples;
}

}  // namespace thimble
