// A tensor's elements where they lie, to be read a part at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/target.h"
#include "ir/tensor.h"

namespace thimble {

PackedLayout StridedLayout(const Ints& strides);

struct Elements {
  static Elements Dense(DType dtype, const Ints& shape);

  int64_t count() const { return ElementCount(shape); }
  // Whether they lie in row-major order with no gaps.
  bool is_dense() const;
  // Whether they fill a range of the memory that starts at `origin`, in whatever order.
  bool is_gapless() const;
  // The least offset of an element, and one past the greatest. There must be some.
  std::pair<int64_t, int64_t> Extent() const;

  void Transpose(const Ints& perm);

  // Copies `length` elements in row-major order, from the one numbered `first` on. Any number of
  // threads may do so at once.
  absl::Status Read(int64_t first, int64_t length, std::byte* to) const;
  absl::StatusOr<Tensor> ToTensor() const;

  DType dtype = DType::kF32;
  Ints shape;
  PackedLayout layout;
  int64_t origin = 0;  // The offset of element 0, in elements.

  // The memory that offsets count from, and what keeps it alive.
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;
  // Or else a file, read from an offset in bytes. It is quick only for dense elements.
  std::function<absl::Status(int64_t, absl::Span<std::byte>)> read_file;
};

}  // namespace thimble
