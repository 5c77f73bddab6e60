#include "ir/window.h"

#include <utility>

#include "ir/status.h"

namespace thimble {

Window Window::Of(Ints size) {
  const size_t n = size.size();
  return {std::move(size), Ints(n, 1), Ints(n, 1), Shape(n), Shape(n)};
}

Window Window::From(const Attributes& attributes, Ints size) {
  Window window = Of(std::move(size));
  window.strides = attributes.GetInts("strides");
  window.dilations = attributes.GetInts("dilations");
  if (attributes.Has("low")) {
    window.low = attributes.GetDims("low");
    window.high = attributes.GetDims("high");
  }
  return window;
}

absl::StatusOr<Shape> Window::Positions(absl::Span<const Dim> sizes) const {
  for (const size_t n : {size.size(), strides.size(), dilations.size(), low.size(), high.size()}) {
    if (n != sizes.size()) {
      return Invalid("expected a window size, stride, dilation and padding for each of ",
                     sizes.size(), " axes");
    }
  }
  Shape positions;
  Shape padded;
  for (int i = 0; i < rank(); ++i) {
    for (const int64_t number : {size[i], strides[i], dilations[i]}) {
      if (number < 1 || number > kMaxSymbolValue) {
        return Invalid("window sizes, strides and dilations must be from 1 to ", kMaxSymbolValue);
      }
    }
    if (low[i].upper_bound() < 0 || high[i].upper_bound() < 0) return Invalid("negative padding");
    padded.push_back(low[i] + sizes[i] + high[i]);
    positions.push_back(FloorDiv(padded[i] - Extent(i), strides[i]) + 1);
    if (positions[i].upper_bound() < 0) {
      return Invalid("a window of ", Extent(i), " does not fit a padded size of ", padded[i]);
    }
  }
  RETURN_IF_ERROR(CheckShape(padded));
  RETURN_IF_ERROR(CheckShape(ToShape(size)));
  return positions;
}

}  // namespace thimble
