#include "ir/constant.h"

#include <utility>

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
  RETURN_IF_ERROR(WithContext(source_->Read(offset_, bytes), absl::StrCat("weight '", name_, "'")));
  if (dtype() == DType::kBool) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(byte != std::byte{0});
  }
  return tensor;
}

bool operator==(const Constant& a, const Constant& b) {
  if (a.name_ != b.name_) return false;
  return a.is_literal() ? a.value_ == b.value_ : a.dtype() == b.dtype() && a.shape() == b.shape();
}

}  // namespace thimble
