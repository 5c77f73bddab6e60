#include "ir/onnx/convolve.h"

#include <algorithm>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/status.h"

namespace thimble {

absl::StatusOr<Window> ExplicitWindow(OnnxCall& c, Ints size) {
  const size_t n = size.size();
  const Ints pads = c.IntList("pads", Ints(2 * n, 0));
  Window window = {std::move(size), c.IntList("strides", Ints(n, 1)),
                   c.IntList("dilations", Ints(n, 1))};
  if (n > kMaxRank || window.strides.size() != n || window.dilations.size() != n ||
      pads.size() != 2 * n) {
    return Invalid("expected one stride, one dilation and two pads for each of ", n, " axes");
  }
  const auto within = [](const Ints& numbers, int64_t low) {
    return std::ranges::all_of(numbers,
                               [&](int64_t x) { return x >= low && x <= kMaxSymbolValue; });
  };
  if (!within(window.size, 1) || !within(window.strides, 1) || !within(window.dilations, 1) ||
      !within(pads, 0)) {
    return Invalid("window sizes, strides and dilations must be from 1, and pads from 0, to ",
                   kMaxSymbolValue);
  }
  window.low = SubShape(ToShape(pads), 0, n);
  window.high = SubShape(ToShape(pads), n, 2 * n);
  return window;
}

absl::StatusOr<Window> PaddedWindow(OnnxCall& c, ValueId x, Ints size) {
  const Shape sizes = SubShape(c.b.shape(x), 2);
  if (size.size() != sizes.size()) {
    return Invalid("the window ", ToString(size), " does not fit ", c.b.type(x));
  }
  ASSIGN_OR_RETURN(Window window, ExplicitWindow(c, std::move(size)));
  const std::string mode = c.Word("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (int i = 0; i < window.rank(); ++i) {
    if (mode == "VALID") window.low[i] = window.high[i] = 0;
    if (mode.starts_with("SAME")) {
      const Dim last = (CeilDiv(sizes[i], window.strides[i]) - 1) * window.strides[i];
      const Dim total = Max(last + window.Extent(i) - sizes[i], 0);
      window.low[i] = mode == "SAME_UPPER" ? FloorDiv(total, 2) : CeilDiv(total, 2);
      window.high[i] = total - window.low[i];
    }
  }
  return window;
}

void RequireWindowFits(Builder& b, ValueId x, const Window& window) {
  for (int i = 0; i < window.rank(); ++i) {
    const Dim padded = window.low[i] + b.shape(x)[i + 2] + window.high[i];
    if (ProvablyAtMost(padded + 1, window.Extent(i))) {
      b.Fail(Invalid("a window of ", window.Extent(i), " does not fit a padded size of ", padded));
    }
    b.RequireAtMost(window.Extent(i), padded);
  }
}

absl::StatusOr<Ints> FilterSize(OnnxCall& c, ValueId x, ValueId w) {
  if (c.b.rank(x) < 3 || c.b.rank(w) != c.b.rank(x)) {
    return Invalid("expected an input and a filter of one rank, 3 or more, but got ", c.b.type(x),
                   " and ", c.b.type(w));
  }
  ASSIGN_OR_RETURN(Ints size, FixedSizes(c.b.shape(w)));
  size.erase(size.begin(), size.begin() + 2);
  if (c.IntList("kernel_shape", size) != size) {
    return Invalid("attribute 'kernel_shape' differs from the filter ", c.b.type(w));
  }
  return size;
}

absl::StatusOr<ValueId> Convolve(OnnxCall& c, ValueId x, ValueId w) {
  ASSIGN_OR_RETURN(Ints size, FilterSize(c, x, w));
  ASSIGN_OR_RETURN(const Window window, PaddedWindow(c, x, std::move(size)));
  RequireWindowFits(c.b, x, window);
  return c.b.Conv(x, w, window, c.Int("group", 1));
}

ValueId AddChannelBias(OnnxCall& c, ValueId y, size_t input) {
  Builder& b = c.b;
  if (!c.Has(input) || !b.ok()) return y;
  return b.Add(y, AlignAt(b, b.Conform(c.In(input), {b.shape(y)[1]}), 1, b.rank(y)));
}

}  // namespace thimble
