#include "backends/opencl/kernels/layout.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace thimble::opencl {

void AppendDivisor(int64_t value, std::vector<uint32_t>& words) {
  // Granlund and Montgomery's method. The multiplier has a 33rd bit, which the kernel adds itself.
  const auto divisor = static_cast<uint64_t>(value);
  const int shift = std::bit_width(divisor - 1);
  words.push_back(divisor);
  words.push_back((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  words.push_back(shift);
}

Layout::Layout(int streams, absl::Span<const Axis> axes, Ints origin) : origin_(std::move(origin)) {
  origin_.resize(streams);
  for (const Axis& axis : axes) {
    count_ *= axis.size;
    if (axis.size <= 1) continue;
    Axis next = axis;
    next.strides.resize(streams);
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * axis.size; };
    if (!axes_.empty() && std::ranges::equal(axes_.back().strides, next.strides, continues)) {
      next.size *= axes_.back().size;
      axes_.pop_back();
    }
    axes_.push_back(std::move(next));
  }
  if (axes_.empty() || count_ == 0) axes_ = {{1, Ints(streams)}};
}

Layout Layout::InVectors(int width) const {
  Layout result = *this;
  result.count_ /= width;
  result.axes_.back().size /= width;
  for (int64_t& stride : result.axes_.back().strides) stride *= width;
  return result;
}

std::vector<uint32_t> Layout::Words(int capacity) const {
  std::vector<uint32_t> words;
  words.push_back(count_);
  words.push_back(axes_.size());
  words.insert(words.end(), origin_.begin(), origin_.end());
  for (int i = 0; i < capacity; ++i) {
    const Axis axis = i < std::ssize(axes_) ? axes_.rbegin()[i] : Axis{1, Ints(streams())};
    AppendDivisor(axis.size, words);
    words.insert(words.end(), axis.strides.begin(), axis.strides.end());
  }
  return words;
}

}  // namespace thimble::opencl
