// Tensors in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/dtype.h"
#include "ir/shape.h"

namespace thimble {

// A dense row-major array. It is a handle: copies share the elements, and Clone() does not.
class Tensor {
 public:
  // An f32 tensor of shape [0].
  Tensor() : shape_{0} {}

  // Fails if the shape is invalid or memory runs out.
  static absl::StatusOr<Tensor> Zeros(DType dtype, Ints shape);

  // A view of the caller's memory, which must be aligned for `dtype`. It must outlive every copy of
  // the view, unless `owner` keeps it alive.
  static Tensor Borrow(DType dtype, Ints shape, void* data,
                       std::shared_ptr<const void> owner = nullptr);

  // A copy of `values`, of which there must be as many as `shape` holds.
  template <typename T>
  static Tensor Of(Ints shape, absl::Span<const T> values) {
    return Copy(DTypeOf<T>(), std::move(shape), values.data(), values.size());
  }

  // A tensor of rank 0 that holds `value`, which must be in the range of an integer `dtype`.
  static Tensor Scalar(DType dtype, double value);

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  TensorType type() const { return {dtype_, ToShape(shape_)}; }
  int rank() const { return static_cast<int>(shape_.size()); }
  // The number of elements.
  int64_t size() const { return size_; }
  int64_t byte_size() const { return ByteSize(dtype_, size_); }

  std::byte* data() { return data_; }
  const std::byte* data() const { return data_; }

  // The elements. T must be the C++ type of dtype().
  template <typename T>
  absl::Span<T> values() {
    CheckType(DTypeOf<T>());
    return absl::MakeSpan(reinterpret_cast<T*>(data_), size_);
  }
  template <typename T>
  absl::Span<const T> values() const {
    CheckType(DTypeOf<T>());
    return absl::MakeConstSpan(reinterpret_cast<const T*>(data_), size_);
  }

  // One element, by its row-major position, converted from or to any element type.
  double GetAsDouble(int64_t index) const;
  void SetFromDouble(int64_t index, double value);

  Tensor Clone() const { return Copy(dtype_, shape_, data_, size_); }
  // The same elements under another shape of equal size.
  Tensor Reshaped(Ints shape) const;

  // Equal types, shapes and bits.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  static Tensor Copy(DType dtype, Ints shape, const void* data, size_t count);
  void CheckType(DType expected) const;

  DType dtype_ = DType::kF32;
  Ints shape_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// Tensors by name.
using TensorMap = std::map<std::string, Tensor, std::less<>>;

}  // namespace thimble
