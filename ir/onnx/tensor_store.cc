#include "ir/onnx/tensor_store.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/strings/str_split.h"
#include "ir/compact.h"
#include "ir/io/file.h"
#include "ir/io/file_kind.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::Status CheckLength(const TensorType& type, int64_t expected, int64_t length) {
  if (length == expected) return absl::OkStatus();
  return Invalid(type, " takes ", expected, " bytes, but the file gives it ", length);
}

}  // namespace

absl::StatusOr<Constant> OnnxTensorStore::Weight(const OnnxTensor& tensor, std::string name) {
  if (const auto* fault = std::get_if<absl::Status>(&tensor.elements)) return *fault;
  ASSIGN_OR_RETURN(const DType dtype, FromOnnxType(tensor.type));
  const TensorType type = {dtype, ToShape(tensor.shape)};
  RETURN_IF_ERROR(CheckShape(type.shape));
  const int64_t size = StoredSize(dtype, ElementCount(tensor.shape));

  if (const auto* bytes = std::get_if<std::string>(&tensor.elements)) {
    RETURN_IF_ERROR(CheckLength(type, size, std::ssize(*bytes)));
    ASSIGN_OR_RETURN(Tensor value, Tensor::Zeros(dtype, tensor.shape));
    if (SharesBytes(dtype)) {
      SpreadCodes(dtype, reinterpret_cast<const std::byte*>(bytes->data()), 0,
                  std::span(value.data(), value.size()));
    } else {
      std::ranges::transform(*bytes, value.data(), [&](char byte) {
        return dtype == DType::kBool ? static_cast<std::byte>(byte != 0)
                                     : static_cast<std::byte>(byte);
      });
    }
    return Constant::Weight(std::move(name), std::move(value));
  }

  const auto& range = std::get<OnnxFileRange>(tensor.elements);
  RETURN_IF_ERROR(CheckLength(type, size, range.length.value_or(size)));
  std::shared_ptr<const ByteSource> file = source_;
  if (range.location) {
    ASSIGN_OR_RETURN(file, WithContext(Open(*range.location), "external data"));
  }
  if (range.offset < 0 || range.offset > file->size() - size) {
    return Invalid("its ", size, " bytes at offset ", range.offset, " lie outside ", file->name(),
                   ", which has ", file->size(), " bytes");
  }
  return Constant::Weight(std::move(name), dtype, tensor.shape, std::move(file), range.offset);
}

absl::StatusOr<Tensor> OnnxTensorStore::Load(const OnnxTensor& tensor) {
  ASSIGN_OR_RETURN(const Constant constant, Weight(tensor, tensor.name));
  return constant.Load();
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OnnxTensorStore::Open(
    const std::string& location) {
  if (const auto found = external_.find(location); found != external_.end()) return found->second;
  const std::vector<std::string_view> parts = absl::StrSplit(location, '/');
  if (parts[0].empty() || std::ranges::count(parts, "..") > 0 ||
      location.find('\0') != std::string::npos) {
    return Invalid("the location '", location, "' must be a relative path without '..'");
  }
  // Links in the model's path stay unresolved: a cache keeps the names beside the link.
  const std::string& model = source_->name();
  ASSIGN_OR_RETURN(auto file, OpenFile(model.substr(0, model.rfind('/') + 1) + location));
  if (const std::optional<std::string> kind = GuessFileKind(*file, WantedFile::kOther)) {
    return Invalid(file->name(), ": is ", *kind);
  }
  return external_[location] = std::move(file);
}

}  // namespace thimble
