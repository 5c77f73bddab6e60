#include "ir/shape.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "ir/status.h"

namespace thimble {

std::string TensorType::ToString() const { return absl::StrCat(dtype, thimble::ToString(shape)); }

std::string ToString(absl::Span<const Dim> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

std::string ToString(absl::Span<const int64_t> numbers) {
  return absl::StrCat("[", absl::StrJoin(numbers, ", "), "]");
}

Dim ElementCount(absl::Span<const Dim> shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies<>());
}

int64_t ElementCount(absl::Span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies<>()).value();
}

bool IsStatic(absl::Span<const Dim> shape) { return std::ranges::all_of(shape, &Dim::is_static); }

std::set<std::string> SymbolsOf(absl::Span<const Dim> sizes) {
  std::set<std::string> symbols;
  for (const Dim& size : sizes) size.CollectSymbols(symbols);
  return symbols;
}

Shape ToShape(absl::Span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Ints> ToInts(absl::Span<const Dim> shape) {
  if (!IsStatic(shape)) return std::nullopt;
  return Evaluate(shape, {});
}

Ints Evaluate(absl::Span<const Dim> shape, const DimValues& values) {
  Ints sizes;
  sizes.reserve(shape.size());
  for (const Dim& dim : shape) sizes.push_back(dim.Substitute(values).value());
  return sizes;
}

absl::Status CheckShape(absl::Span<const Dim> shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("a tensor has ", shape.size(), " axes; the limit is ", kMaxRank);
  }
  Dim count = 1;
  for (const Dim& dim : shape) {
    if (dim.upper_bound() < 0)
      return Invalid("the shape ", ToString(shape), " has a negative size");
    count = count * std::max<int64_t>(dim.lower_bound(), 1);
  }
  if (count.value() > kMaxElements) {
    return Invalid("the shape ", ToString(shape), " is past the limit of 2^40 elements");
  }
  return absl::OkStatus();
}

Ints Axes(int count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool IsPermutation(absl::Span<const int64_t> perm) {
  Ints sorted(perm.begin(), perm.end());
  std::ranges::sort(sorted);
  return sorted == Axes(static_cast<int>(perm.size()));
}

Ints InversePermutation(absl::Span<const int64_t> perm) {
  Ints inverse(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverse[perm[i]] = i;
  return inverse;
}

Ints ToChannelsLast(int rank) {
  Ints perm = Axes(rank);
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return perm;
}

Ints ToChannelsFirst(int rank) { return InversePermutation(ToChannelsLast(rank)); }

}  // namespace thimble
