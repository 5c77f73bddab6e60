#include "ir/constant.h"

#include <utility>
#include <vector>

#include "ir/compact.h"
#include "ir/status.h"

namespace thimble {

Constant Constant::Literal(Tensor value) { return Weight("", std::move(value)); }

Constant Constant::Weight(std::string name, Tensor value) {
  Constant constant;
  constant.name_ = std::move(name);
  constant.value_ = std::move(value);
  return constant;
}

Constant Constant::Weight(std::string name, DType dtype, Ints shape,
                          std::shared_ptr<const ByteSource> source, int64_t offset) {
  Constant constant = Weight(std::move(name), Tensor::Borrow(dtype, std::move(shape), nullptr));
  constant.source_ = std::move(source);
  constant.offset_ = offset;
  return constant;
}

absl::StatusOr<Tensor> Constant::Load() const {
  if (source_ == nullptr) return value_.ToPlain();
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype(), shape()));
  const absl::Span<std::byte> bytes(tensor.data(), tensor.byte_size());
  RETURN_IF_ERROR(WithContext(ReadElements(0, bytes), absl::StrCat("weight '", name_, "'")));
  return tensor;
}

absl::Status Constant::ReadElements(int64_t start, absl::Span<std::byte> destination) const {
  if (SharesBytes(dtype())) {
    const int64_t per_byte = 8 / FormatOf(dtype()).bits;
    std::vector<std::byte> stored(StoredSize(dtype(), start % per_byte + std::ssize(destination)));
    RETURN_IF_ERROR(source_->Read(offset_ + start / per_byte, absl::MakeSpan(stored)));
    SpreadCodes(dtype(), stored.data(), start % per_byte, destination);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(source_->Read(offset_ + start, destination));
  if (dtype() == DType::kBool) {
    for (std::byte& byte : destination) byte = static_cast<std::byte>(byte != std::byte{0});
  }
  return absl::OkStatus();
}

bool operator==(const Constant& a, const Constant& b) {
  if (a.name_ != b.name_) return false;
  return a.is_literal() ? a.value_ == b.value_ : a.dtype() == b.dtype() && a.shape() == b.shape();
}

}  // namespace thimble
