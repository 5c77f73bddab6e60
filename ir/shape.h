// Shapes and tensor types, and small algorithms over axes.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/dim.h"
#include "ir/dtype.h"

namespace thimble {

using Shape = std::vector<Dim>;
using Ints = std::vector<int64_t>;

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  // Such as `f32[batch, 3, 224, 224]`.
  std::string ToString() const;

  friend bool operator==(const TensorType&, const TensorType&) = default;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const TensorType& type) {
    sink.Append(type.ToString());
  }
};

// Such as `[batch, 3]`.
std::string ToString(absl::Span<const Dim> shape);
std::string ToString(absl::Span<const int64_t> numbers);

Dim ElementCount(absl::Span<const Dim> shape);
// Saturates at the limits of int64_t.
int64_t ElementCount(absl::Span<const int64_t> shape);

bool IsStatic(absl::Span<const Dim> shape);
std::set<std::string> SymbolsOf(absl::Span<const Dim> sizes);
Shape ToShape(absl::Span<const int64_t> sizes);
// The sizes, or nothing if one is symbolic.
std::optional<Ints> ToInts(absl::Span<const Dim> shape);
// The sizes under `values`, which must name every symbol.
Ints Evaluate(absl::Span<const Dim> shape, const DimValues& values);

// Refuses a negative size, and a shape past kMaxRank or kMaxElements. Sizes of zero count as one
// here, so that the strides of an empty tensor cannot overflow either.
absl::Status CheckShape(absl::Span<const Dim> shape);

// The strides, in elements, of a dense row-major array.
template <typename Size>
std::vector<Size> DenseStrides(const std::vector<Size>& shape) {
  std::vector<Size> strides(shape.size(), Size{1});
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

// {0, 1, ..., count - 1}.
Ints Axes(int count);
bool IsPermutation(absl::Span<const int64_t> perm);
Ints InversePermutation(absl::Span<const int64_t> perm);

// result[i] = items[perm[i]]. Transposing by p and then by q is transposing by Permute(p, q).
template <typename T>
std::vector<T> Permute(const std::vector<T>& items, absl::Span<const int64_t> perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const int64_t axis : perm) result.push_back(items[axis]);
  return result;
}

// The transposes from [N, C, spatial...] to [N, spatial..., C], and back.
Ints ToChannelsLast(int rank);
Ints ToChannelsFirst(int rank);

}  // namespace thimble
