#include "exporter/dataset_file.h"

#include <algorithm>
#include <set>
#include <utility>

#include "exporter/checksum.h"
#include "exporter/container.h"
#include "exporter/format.pb.h"
#include "ir/io/file.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr size_t kPendingBytes = 256 << 10;

template <typename T>
std::string_view Raw(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

// `ordinal` counts the file's tensors, so that two which change places are noticed.
uint64_t RecordChecksum(const Tensor& tensor, uint64_t ordinal) {
  return Checksum(BytesOf(tensor), Checksum(Raw(tensor.shape().data(), tensor.rank()), ordinal));
}

bool AllAtMost(const Ints& a, const Ints& b) {
  return std::ranges::equal(a, b, std::less_equal<>());
}

}  // namespace

absl::StatusOr<DatasetWriter> DatasetWriter::Create(const std::string& path,
                                                    const std::vector<std::string>& names,
                                                    int labels) {
  if (std::ssize(names) <= labels) return Invalid("a dataset needs at least one input");
  DatasetWriter writer;
  ASSIGN_OR_RETURN(writer.file_, AtomicFile::Create(path));
  for (const std::string& name : names) writer.info_.inputs.push_back({name});
  writer.info_.labels = labels;
  writer.written_ = kHeaderBytes;
  return writer;
}

absl::Status DatasetWriter::Add(absl::Span<const Tensor> item) {
  for (size_t i = 0; i < item.size(); ++i) {
    const Tensor& tensor = item[i];
    DatasetInfo::Input& input = info_.inputs[i];
    if (info_.count == 0) input = {input.name, tensor.dtype(), tensor.shape(), tensor.shape()};
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      input.smallest[axis] = std::min(input.smallest[axis], tensor.shape()[axis]);
      input.largest[axis] = std::max(input.largest[axis], tensor.shape()[axis]);
    }
    const uint64_t checksum = RecordChecksum(tensor, info_.count * item.size() + i);
    RETURN_IF_ERROR(Append(Raw(&checksum, 1)));
    RETURN_IF_ERROR(Append(Raw(tensor.shape().data(), tensor.rank())));
    RETURN_IF_ERROR(Append(BytesOf(tensor)));
  }
  ++info_.count;
  return absl::OkStatus();
}

absl::Status DatasetWriter::Append(std::string_view bytes) {
  if (pending_.size() + bytes.size() > kPendingBytes) RETURN_IF_ERROR(Drain());
  if (bytes.size() <= kPendingBytes) {
    pending_.append(bytes);
    return absl::OkStatus();
  }
  return file_->Write(std::exchange(written_, written_ + std::ssize(bytes)), bytes);
}

absl::Status DatasetWriter::Drain() {
  RETURN_IF_ERROR(file_->Write(written_, pending_));
  written_ += std::ssize(pending_);
  pending_.clear();
  return absl::OkStatus();
}

absl::Status DatasetWriter::Commit() {
  RETURN_IF_ERROR(Drain());
  format::Dataset message;
  message.set_count(info_.count);
  message.set_labels(info_.labels);
  for (const auto& [name, dtype, smallest, largest] : info_.inputs) {
    format::Dataset::Input* to = message.add_inputs();
    to->set_name(name);
    to->set_dtype(Name(dtype));
    to->mutable_smallest()->Add(smallest.begin(), smallest.end());
    to->mutable_largest()->Add(largest.begin(), largest.end());
  }
  RETURN_IF_ERROR(
      FinishContainer(*file_, FileKind::kDataset, written_, message.SerializeAsString()));
  return file_->Commit();
}

absl::StatusOr<DatasetFile> DatasetFile::Open(const std::string& path) {
  DatasetFile dataset;
  ASSIGN_OR_RETURN(dataset.file_, OpenFile(path));
  ASSIGN_OR_RETURN(const Container container, ReadContainer(*dataset.file_, FileKind::kDataset));
  format::Dataset message;
  if (!message.ParseFromString(container.message) || message.labels() < 0 ||
      message.labels() >= message.inputs_size()) {
    return Damaged(path, "its list of inputs cannot be parsed");
  }
  std::set<std::string_view> names;
  Dim least_item_bytes;
  for (const format::Dataset::Input& from : message.inputs()) {
    const std::optional<DType> dtype = ParseDType(from.dtype());
    Ints smallest(from.smallest().begin(), from.smallest().end());
    Ints largest(from.largest().begin(), from.largest().end());
    if (!dtype || !CheckShape(ToShape(smallest)).ok() || !AllAtMost(smallest, largest) ||
        !names.insert(from.name()).second) {
      return Damaged(path, absl::StrCat("input '", from.name(), "' has an impossible type"));
    }
    least_item_bytes = least_item_bytes + ByteSize(DType::kI64, 1 + std::ssize(smallest)) +
                       ByteSize(*dtype, ElementCount(smallest));
    dataset.info_.inputs.push_back({from.name(), *dtype, std::move(smallest), std::move(largest)});
  }
  if (message.count() < 1 ||
      message.count() > (container.data_end - kHeaderBytes) / least_item_bytes.value()) {
    return Damaged(path, "it cannot hold the number of items that it states");
  }
  dataset.info_.count = message.count();
  dataset.info_.labels = message.labels();
  dataset.offset_ = kHeaderBytes;
  dataset.data_end_ = container.data_end;
  return dataset;
}

absl::Status DatasetFile::DamagedRecord(int64_t ordinal, std::string_view reason) const {
  const int64_t inputs = std::ssize(info_.inputs);
  return Damaged(file_->name(), absl::StrCat("input '", info_.inputs[ordinal % inputs].name,
                                             "' of item ", ordinal / inputs, " ", reason));
}

absl::StatusOr<DatasetFile::Record> DatasetFile::ReadRecord(int64_t ordinal, int64_t offset) const {
  const DatasetInfo::Input& input = info_.inputs[ordinal % info_.inputs.size()];
  Ints head(1 + input.smallest.size());
  const int64_t head_bytes = ByteSize(DType::kI64, std::ssize(head));
  if (head_bytes > data_end_ - offset) return DamagedRecord(ordinal, "lies past the end");
  RETURN_IF_ERROR(file_->Read(
      offset, {reinterpret_cast<std::byte*>(head.data()), static_cast<size_t>(head_bytes)}));
  const int64_t start = offset + head_bytes;
  const Ints shape(head.begin() + 1, head.end());
  if (!AllAtMost(input.smallest, shape) || !AllAtMost(shape, input.largest) ||
      !CheckShape(ToShape(shape)).ok() ||
      ByteSize(input.dtype, ElementCount(shape)) > data_end_ - start) {
    return DamagedRecord(ordinal, "has an impossible shape");
  }
  return Record{shape, static_cast<uint64_t>(head[0]), start,
                start + ByteSize(input.dtype, ElementCount(shape))};
}

absl::StatusOr<Tensor> DatasetFile::ReadTensor(int64_t ordinal, const Record& record) const {
  const DType dtype = info_.inputs[ordinal % info_.inputs.size()].dtype;
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, record.shape));
  const absl::Span<std::byte> elements(tensor.data(), tensor.byte_size());
  RETURN_IF_ERROR(file_->Read(record.start, elements));
  if (RecordChecksum(tensor, ordinal) != record.checksum) {
    return DamagedRecord(ordinal, "does not match its checksum");
  }
  if (dtype == DType::kBool) {
    for (std::byte& byte : elements) byte = std::min(byte, std::byte{1});
  }
  return tensor;
}

absl::StatusOr<std::optional<TensorMap>> DatasetFile::Next() {
  if (next_item_ == info_.count) {
    if (offset_ != data_end_) return Damaged(file_->name(), "data follows its last item");
    return std::nullopt;
  }
  TensorMap item;
  for (const DatasetInfo::Input& input : info_.inputs) {
    const int64_t ordinal = next_item_ * std::ssize(info_.inputs) + std::ssize(item);
    ASSIGN_OR_RETURN(const Record record, ReadRecord(ordinal, offset_));
    ASSIGN_OR_RETURN(item[input.name], ReadTensor(ordinal, record));
    offset_ = record.end;
  }
  ++next_item_;
  return item;
}

}  // namespace thimble
