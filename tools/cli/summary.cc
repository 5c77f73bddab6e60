#include "tools/cli/summary.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"

namespace thimble {
namespace {

constexpr int64_t kFirstValues = 10;
constexpr size_t kTopValues = 5;

std::string Element(const Tensor& tensor, int64_t index) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return tensor.values<bool>()[index] ? "true" : "false";
    case DType::kI64:
      return absl::StrCat(tensor.values<int64_t>()[index]);
    case DType::kU64:
      return absl::StrCat(tensor.values<uint64_t>()[index]);
    default:
      const double value = tensor.GetAsDouble(index);
      return IsFloat(tensor.dtype()) || IsCompact(tensor.dtype())
                 ? absl::StrCat(value)
                 : absl::StrCat(static_cast<int64_t>(value));
  }
}

// Exact also where a double is not.
bool Greater(const Tensor& tensor, int64_t a, int64_t b) {
  if (tensor.dtype() == DType::kI64)
    return tensor.values<int64_t>()[a] > tensor.values<int64_t>()[b];
  if (tensor.dtype() == DType::kU64)
    return tensor.values<uint64_t>()[a] > tensor.values<uint64_t>()[b];
  return tensor.GetAsDouble(a) > tensor.GetAsDouble(b);
}

std::string Position(const Ints& shape, int64_t index) {
  Ints position = DenseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position[axis] = index / position[axis] % shape[axis];
  }
  return ToString(position);
}

// Of the elements that are not NaN.
struct Statistics {
  int64_t count = 0;
  double sum = 0;
  int64_t smallest = 0;
  std::vector<int64_t> top;  // The largest first, and of equal ones the earliest.
};

Statistics Measure(const Tensor& tensor) {
  Statistics statistics;
  const auto greater = [&](int64_t a, int64_t b) { return Greater(tensor, a, b); };
  std::vector<int64_t>& top = statistics.top;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.GetAsDouble(i);
    if (std::isnan(value)) continue;
    if (statistics.count == 0 || greater(statistics.smallest, i)) statistics.smallest = i;
    ++statistics.count;
    statistics.sum += value;
    if (top.size() == kTopValues) {
      if (!greater(i, top.back())) continue;
      top.pop_back();
    }
    top.insert(std::ranges::upper_bound(top, i, greater), i);
  }
  return statistics;
}

}  // namespace

std::string Summarize(std::string_view name, const Tensor& tensor) {
  std::string text = absl::StrCat(name, ": ", tensor.type(), "\n");
  if (tensor.size() == 0) return text;
  absl::StrAppend(&text, "  values ");
  for (int64_t i = 0; i < std::min(tensor.size(), kFirstValues); ++i) {
    absl::StrAppend(&text, " ", Element(tensor, i));
  }
  absl::StrAppend(&text, tensor.size() > kFirstValues ? " ...\n" : "\n");
  if (tensor.size() == 1) return text;

  const auto [count, sum, smallest, top] = Measure(tensor);
  if (count < tensor.size()) {
    absl::StrAppend(&text, "  NaN     ", tensor.size() - count, " of ", tensor.size(), "\n");
  }
  if (count == 0) return text;
  absl::StrAppend(&text, "  range   ", Element(tensor, smallest), " to ", Element(tensor, top[0]),
                  ", mean ", sum / static_cast<double>(count), "\n  top    ");
  for (const int64_t index : top) {
    absl::StrAppend(&text, index == top[0] ? " " : ", ", Element(tensor, index), " at ",
                    Position(tensor.shape(), index));
  }
  return text + "\n";
}

}  // namespace thimble
