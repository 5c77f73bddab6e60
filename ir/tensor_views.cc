// What a tensor can do wherever it lies: regions, changes of shape, and copies.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#include "ir/status.h"
#include "ir/tensor.h"

namespace thimble {
namespace {

Ints DenseByteStrides(DType dtype, const Ints& shape) {
  Ints strides = DenseStrides(shape);
  for (int64_t& stride : strides) stride *= ByteSize(dtype);
  return strides;
}

// `strides`, or nothing if they reach the elements of `shape` as dense ones would.
Ints UnlessDense(Ints strides, DType dtype, const Ints& shape) {
  if (ElementCount(shape) == 0) return {};
  const Ints dense = DenseByteStrides(dtype, shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && strides[i] != dense[i]) return strides;
  }
  return {};
}

struct HostElements {
  std::byte* first;
  Ints strides;
};

// One past the last byte. No stride is negative.
const std::byte* EndOf(const HostElements& elements, const Tensor& tensor) {
  const std::byte* end = elements.first + ByteSize(tensor.dtype());
  for (int i = 0; i < tensor.rank(); ++i) end += (tensor.shape()[i] - 1) * elements.strides[i];
  return end;
}

void CopyRuns(DType dtype, const Ints& shape, const HostElements& from, const HostElements& to) {
  int64_t run = ByteSize(dtype);
  size_t outer = shape.size();
  while (outer > 0 && (shape[outer - 1] == 1 ||
                       (from.strides[outer - 1] == run && to.strides[outer - 1] == run))) {
    run *= shape[--outer];
  }
  const int64_t count = ElementCount(absl::MakeConstSpan(shape).first(outer));
  for (int64_t i = 0; i < count; ++i) {
    int64_t source = 0;
    int64_t destination = 0;
    int64_t rest = i;
    for (size_t axis = outer; axis-- > 0; rest /= shape[axis]) {
      source += rest % shape[axis] * from.strides[axis];
      destination += rest % shape[axis] * to.strides[axis];
    }
    std::memcpy(to.first + destination, from.first + source, run);
  }
}

}  // namespace

Ints Tensor::byte_strides() const {
  return is_dense() ? DenseByteStrides(dtype_, shape_) : strides_;
}

absl::StatusOr<std::byte*> Tensor::HostData() const {
  if (is_remote()) return Unsupported("This function is not implemented.");
  return data_;
}

absl::StatusOr<Tensor> Tensor::ToPlain() const {
  if (is_plain()) return *this;
  ASSIGN_OR_RETURN(Tensor copy, Zeros(dtype_, shape_));
  RETURN_IF_ERROR(CopyTo(copy));
  return copy;
}

absl::StatusOr<Tensor> Tensor::Region(const Ints& begin, const Ints& end) const {
  bool valid = begin.size() == shape_.size() && end.size() == shape_.size();
  for (size_t i = 0; valid && i < shape_.size(); ++i) {
    valid = 0 <= begin[i] && begin[i] <= end[i] && end[i] <= shape_[i];
  }
  if (!valid) {
    return Invalid("there is no region from ", ToString(begin), " to ", ToString(end),
                   " in a tensor of shape ", ToString(shape_));
  }
  Tensor view = *this;
  const Ints strides = byte_strides();
  int64_t skipped = 0;
  for (size_t i = 0; i < shape_.size(); ++i) {
    view.shape_[i] = end[i] - begin[i];
    skipped += begin[i] * strides[i];
  }
  view.source_ = Source::kView;
  view.size_ = ElementCount(view.shape_);
  view.strides_ = UnlessDense(strides, dtype_, view.shape_);
  if (view.size_ > 0) {
    view.offset_ += skipped;
    if (!is_remote()) view.data_ += skipped;
  }
  return view;
}

absl::Status Tensor::SetShape(Ints shape) {
  RETURN_IF_ERROR(CheckShape(ToShape(shape)));
  if (source_ == Source::kView) {
    if (!std::ranges::equal(shape, shape_, std::less_equal<>())) {
      return Invalid("a view of shape ", ToString(shape_),
                     " can only shrink along each axis, not to ", ToString(shape));
    }
    ASSIGN_OR_RETURN(*this, Region(Ints(shape.size()), shape));
    return absl::OkStatus();
  }
  const int64_t count = ElementCount(shape);
  const int64_t bytes = ByteSize(dtype_, count);
  if (bytes <= capacity_) {
    shape_ = std::move(shape);
    size_ = count;
  } else if (source_ == Source::kBorrowed) {
    return Invalid("a tensor over ", capacity_, " bytes of the caller's memory cannot grow to ",
                   dtype_, ToString(shape));
  } else if (storage_ != nullptr) {
    ASSIGN_OR_RETURN(std::shared_ptr<Storage> larger, storage_->AllocateAnother(bytes));
    *this = In(dtype_, std::move(shape), std::move(larger));
  } else {
    // Not zeroed, and from the start of a cache line, since a run is about to fill it.
    constexpr size_t kLine = 64;
    size_t room = bytes + kLine;
    void* data = std::malloc(room);
    if (data == nullptr) {
      return absl::ResourceExhaustedError(absl::StrCat("out of memory for a tensor ", dtype_,
                                                       ToString(shape), " of ", bytes, " bytes"));
    }
    std::shared_ptr<void> owner(data, std::free);
    *this =
        Borrow(dtype_, std::move(shape), std::align(kLine, bytes, data, room), std::move(owner));
    source_ = Source::kOwn;
  }
  return absl::OkStatus();
}

absl::Status Tensor::CopyFrom(const Tensor& source) {
  if (source.dtype_ != dtype_) {
    return Invalid("cannot copy a tensor of ", source.dtype_, " into one of ", dtype_);
  }
  if (source.shape_ != shape_) {
    if (source_ == Source::kView) {
      return Invalid("cannot copy a tensor of shape ", ToString(source.shape_),
                     " into a view of shape ", ToString(shape_));
    }
    RETURN_IF_ERROR(SetShape(source.shape_));
  }
  if (size_ == 0) return absl::OkStatus();
  if (is_remote()) return storage_->Copy(source, *this);
  if (source.is_remote()) return source.storage_->Copy(source, *this);

  const HostElements from = {source.data_, source.byte_strides()};
  const HostElements to = {data_, byte_strides()};
  if (std::less<>()(from.first, EndOf(to, *this)) && std::less<>()(to.first, EndOf(from, source))) {
    // Two views of one tensor may overlap.
    ASSIGN_OR_RETURN(Tensor staged, Zeros(dtype_, shape_));
    RETURN_IF_ERROR(source.CopyTo(staged));
    return CopyFrom(staged);
  }
  CopyRuns(dtype_, shape_, from, to);
  return absl::OkStatus();
}

}  // namespace thimble
