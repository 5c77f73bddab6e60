#include "backends/opencl/kernels/products/index_map.h"

#include <algorithm>
#include <bit>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"

namespace thimble::opencl::products {
namespace {

std::array<uint32_t, 4> Wrap(const Place& place) {
  std::array<uint32_t, 4> result;
  std::ranges::transform(place, result.begin(), [](int64_t n) { return static_cast<uint32_t>(n); });
  return result;
}

}  // namespace

absl::Status CheckExtent(int64_t elements) {
  if (elements <= kMaxExtent) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("an operand spans ", elements,
                                            " elements, and a product on OpenCL takes at most ",
                                            kMaxExtent));
}

std::vector<Axis> Merge(const std::vector<Axis>& axes) {
  std::vector<Axis> merged;
  for (Axis axis : axes) {
    if (axis.size == 1) continue;
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * axis.size; };
    if (!merged.empty() && std::ranges::equal(merged.back().step, axis.step, continues)) {
      axis.size *= merged.back().size;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  return merged;
}

int64_t Count(const std::vector<Axis>& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

IndexMap::IndexMap(const std::vector<Axis>& axes, const Place& origin) : origin_(Wrap(origin)) {
  CHECK_LE(axes.size(), kMaxAxes);
  std::ranges::transform(axes, digits_.end() - std::ssize(axes), [](const Axis& axis) {
    // Granlund and Montgomery's method.
    const uint64_t divisor = std::max<int64_t>(axis.size, 1);
    const uint64_t power = std::bit_ceil(divisor);
    return Digit{.size = static_cast<uint32_t>(axis.size),
                 .multiplier = static_cast<uint32_t>(((power - divisor) << 32) / divisor + 1),
                 .shift = static_cast<uint32_t>(std::countr_zero(power)),
                 .step = Wrap(axis.step)};
  });
}

}  // namespace thimble::opencl::products
