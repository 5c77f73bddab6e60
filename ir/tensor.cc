#include "ir/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/log/check.h"
#include "ir/compact.h"
#include "ir/status.h"

namespace thimble {

absl::StatusOr<Tensor> Tensor::Zeros(DType dtype, Ints shape) {
  RETURN_IF_ERROR(CheckShape(ToShape(shape)));
  const int64_t bytes = ByteSize(dtype, ElementCount(shape));
  // calloc leaves fresh pages untouched, so a tensor that is about to be filled is written once.
  void* data = std::calloc(std::max<int64_t>(bytes, 1), 1);
  if (data == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory for a tensor ", dtype,
                                                     ToString(shape), " of ", bytes, " bytes"));
  }
  Tensor tensor = Borrow(dtype, std::move(shape), data, std::shared_ptr<void>(data, std::free));
  tensor.source_ = Source::kOwn;
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, Ints shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = ElementCount(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.source_ = Source::kBorrowed;
  tensor.capacity_ = tensor.byte_size();
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::In(DType dtype, Ints shape, std::shared_ptr<Storage> storage) {
  Tensor tensor = Borrow(dtype, std::move(shape), storage->host_data());
  CHECK_LE(tensor.byte_size(), storage->size());
  tensor.source_ = Source::kOwn;
  tensor.capacity_ = storage->size();
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor Tensor::Copy(DType dtype, Ints shape, const void* data, size_t count) {
  absl::StatusOr<Tensor> tensor = Zeros(dtype, std::move(shape));
  CHECK_OK(tensor);
  CHECK_EQ(tensor->size(), static_cast<int64_t>(count));
  if (count > 0) std::memcpy(tensor->data(), data, tensor->byte_size());
  return *std::move(tensor);
}

Tensor Tensor::Scalar(DType dtype, double value) {
  const uint64_t zero = 0;
  Tensor tensor = Copy(dtype, {}, &zero, 1);
  tensor.SetFromDouble(0, value);
  return tensor;
}

double Tensor::GetAsDouble(int64_t index) const {
  if (IsCompact(dtype_)) return DecodeCompact(FormatOf(dtype_), values<uint8_t>()[index]);
  return VisitDType(dtype_, [&]<typename T>(std::type_identity<T>) -> double {
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<double>(values<T>()[index]);
    } else {
      return static_cast<float>(values<T>()[index]);
    }
  });
}

void Tensor::SetFromDouble(int64_t index, double value) {
  if (IsCompact(dtype_)) {
    values<uint8_t>()[index] = EncodeCompact(FormatOf(dtype_), static_cast<float>(value));
    return;
  }
  VisitDType(dtype_, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_arithmetic_v<T>) {
      values<T>()[index] = static_cast<T>(value);
    } else {
      values<T>()[index] = T::From(value);
    }
  });
}

Tensor Tensor::Reshaped(Ints shape) const {
  CHECK_EQ(ElementCount(shape), size_);
  CHECK(is_dense());
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

std::byte* Tensor::PlainData() const {
  CHECK(is_plain()) << "a remote or strided tensor was read in place; use ToPlain() or HostData()";
  return data_;
}

void Tensor::CheckType(DType expected) const {
  CHECK((IsCompact(dtype_) ? DType::kU8 : dtype_) == expected)
      << "a tensor of " << dtype_ << " was read as " << expected;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (!a.is_plain() || !b.is_plain()) {
    const absl::StatusOr<Tensor> plain_a = a.ToPlain();
    const absl::StatusOr<Tensor> plain_b = b.ToPlain();
    return plain_a.ok() && plain_b.ok() && *plain_a == *plain_b;
  }
  return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ &&
         (a.size_ == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

}  // namespace thimble
