// Tensors, in the memory of the host or of a device.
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

class Tensor;

// A block of memory that a device has allocated, or that a caller has lent to one.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual int64_t size() const = 0;
  // Null if the host cannot address it, which makes its tensors remote.
  virtual std::byte* host_data() const = 0;
  // A new block of the same kind. Fails for memory that is the caller's.
  virtual absl::StatusOr<std::shared_ptr<Storage>> AllocateAnother(int64_t bytes) const = 0;
  // Copies between two tensors of one type and shape, which are not empty and may be views. At
  // least one of them is remote and lies in this block. Returns when the copy is done.
  virtual absl::Status Copy(const Tensor& from, Tensor& to) const = 0;
};

// An array. It is a handle: copies share the elements, and Clone() does not.
//
// A tensor is plain if it is dense, row-major and in host memory. Every tensor is, except one from
// a RemoteContext and one from Region().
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

  // A dense tensor at the start of `storage`, which must be large enough.
  static Tensor In(DType dtype, Ints shape, std::shared_ptr<Storage> storage);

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

  // The distance in bytes from one element to the next along each axis.
  Ints byte_strides() const;

  bool is_remote() const { return storage_ != nullptr && data_ == nullptr; }
  bool is_dense() const { return strides_.empty(); }
  bool is_plain() const { return is_dense() && !is_remote(); }
  // Null for ordinary host memory.
  const std::shared_ptr<Storage>& storage() const { return storage_; }
  // Where the first element lies in storage().
  int64_t byte_offset() const { return offset_; }

  // The address of the first element. A remote tensor gives an Unimplemented error.
  absl::StatusOr<std::byte*> HostData() const;
  // This tensor if it is plain, and otherwise a plain copy.
  absl::StatusOr<Tensor> ToPlain() const;

  // A view of the elements from `begin` until before `end` along each axis. It keeps them alive.
  absl::StatusOr<Tensor> Region(const Ints& begin, const Ints& end) const;

  // Changes the shape of this handle alone. If the elements fit the memory, it is kept. Otherwise
  // the handle moves to new memory, whose contents are unspecified; memory of the caller's cannot
  // grow. A view can only shrink along each axis.
  absl::Status SetShape(Ints shape);

  // Copies the elements, which must be of one type, wherever the two tensors lie, and returns when
  // that is done. A destination that is no view first takes the source's shape.
  absl::Status CopyTo(Tensor& destination) const { return destination.CopyFrom(*this); }
  absl::Status CopyFrom(const Tensor& source);

  // The rest is for plain tensors only.

  std::byte* data() { return PlainData(); }
  const std::byte* data() const { return PlainData(); }

  // The elements. T must be the C++ type of dtype(), or uint8_t for the codes of a compact type.
  template <typename T>
  absl::Span<T> values() {
    CheckType(DTypeOf<T>());
    return absl::MakeSpan(reinterpret_cast<T*>(data()), size_);
  }
  template <typename T>
  absl::Span<const T> values() const {
    CheckType(DTypeOf<T>());
    return absl::MakeConstSpan(reinterpret_cast<const T*>(data()), size_);
  }

  // One element, by its row-major position, converted from or to any element type.
  double GetAsDouble(int64_t index) const;
  void SetFromDouble(int64_t index, double value);

  Tensor Clone() const { return Copy(dtype_, shape_, data(), size_); }
  // The same elements under another shape of equal size.
  Tensor Reshaped(Ints shape) const;

  // Equal types, shapes and bits. It takes any tensors.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  static Tensor Copy(DType dtype, Ints shape, const void* data, size_t count);
  void CheckType(DType expected) const;
  std::byte* PlainData() const;

  // Whose memory it is, which decides whether it can grow.
  enum class Source : uint8_t { kOwn, kBorrowed, kView };

  DType dtype_ = DType::kF32;
  Source source_ = Source::kOwn;
  Ints shape_;
  int64_t size_ = 0;
  Ints strides_;               // In bytes. Empty if dense.
  std::byte* data_ = nullptr;  // The first element. Null if remote.
  int64_t offset_ = 0;
  int64_t capacity_ = 0;  // The bytes that SetShape may use.
  std::shared_ptr<const void> owner_;
  std::shared_ptr<Storage> storage_;
};

// Tensors by name.
using TensorMap = std::map<std::string, Tensor, std::less<>>;

}  // namespace thimble
