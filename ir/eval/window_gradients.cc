// The gradients of conv and pool.
#include <cmath>
#include <utility>
#include <vector>

#include "ir/eval/ops.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

// The transpose that makes [N, C, spatial...] of x and dy.
Ints ChannelsFirst(const Call& call) {
  const int rank = call.inputs[0].rank();
  return call.attributes.GetFlag("channels_last") ? ToChannelsFirst(rank) : Axes(rank);
}

absl::StatusOr<Tensor> Open(const Call& call, int input) {
  ASSIGN_OR_RETURN(const Tensor x, Transpose(call.inputs[input], ChannelsFirst(call)));
  return Convert(x, DType::kF64);
}

absl::StatusOr<Tensor> Close(const Call& call, const Tensor& dx) {
  ASSIGN_OR_RETURN(const Tensor result, Convert(dx, call.dtype));
  return Transpose(result, InversePermutation(ChannelsFirst(call)));
}

Ints Spatial(const Tensor& x) { return {x.shape().begin() + 2, x.shape().end()}; }

// An element of a window that is no padding: its place in the window, and in a channel of x.
struct Tap {
  int64_t in_window;
  int64_t in_channel;
};

// The taps of each window, all in row-major order.
std::vector<std::vector<Tap>> Taps(const Call& call, const Tensor& x, const Tensor& dy,
                                   const Ints& window) {
  const Ints low = call.Sizes("low");
  const Ints& strides = call.attributes.GetInts("strides");
  const Ints& dilations = call.attributes.GetInts("dilations");
  std::vector<std::vector<Tap>> windows = {{{0, 0}}};
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const int64_t size = x.shape()[axis + 2];
    for (const std::vector<Tap>& outer : std::exchange(windows, {})) {
      for (int64_t position = 0; position < dy.shape()[axis + 2]; ++position) {
        std::vector<Tap>& taps = windows.emplace_back();
        for (const Tap& tap : outer) {
          for (int64_t w = 0; w < window[axis]; ++w) {
            const int64_t i = position * strides[axis] + w * dilations[axis] - low[axis];
            if (i < 0 || i >= size) continue;
            taps.push_back({tap.in_window * window[axis] + w, tap.in_channel * size + i});
          }
        }
      }
    }
  }
  return windows;
}

// Calls `visit` with the elements of x, w and dy of each product that the convolution sums.
template <typename Visit>
void ForEachProduct(const Call& call, Tensor& x, Tensor& w, Tensor& dy, Visit visit) {
  const std::vector<std::vector<Tap>> windows = Taps(call, x, dy, Spatial(w));
  const int64_t groups = call.attributes.GetInt("groups");
  const int64_t filters = w.shape()[0];
  const int64_t depth = w.shape()[1];
  const int64_t plane = ElementCount(Spatial(x));
  const int64_t window = ElementCount(Spatial(w));
  for (int64_t n = 0; n < x.shape()[0]; ++n) {
    for (int64_t m = 0; m < filters; ++m) {
      const int64_t first_channel = (n * groups + m / (filters / groups)) * depth;
      for (int64_t c = 0; c < depth; ++c) {
        double* channel = x.values<double>().data() + (first_channel + c) * plane;
        double* filter = w.values<double>().data() + (m * depth + c) * window;
        const double* gradient = dy.values<double>().data() + (n * filters + m) * windows.size();
        for (const std::vector<Tap>& taps : windows) {
          for (const Tap& tap : taps) {
            visit(channel[tap.in_channel], filter[tap.in_window], *gradient);
          }
          ++gradient;
        }
      }
    }
  }
}

}  // namespace

absl::StatusOr<Tensor> ConvInputGrad(const Call& call) {
  ASSIGN_OR_RETURN(Tensor dy, Open(call, 0));
  ASSIGN_OR_RETURN(Tensor w, Convert(call.inputs[1], DType::kF64));
  ASSIGN_OR_RETURN(Tensor dx, Tensor::Zeros(DType::kF64, Permute(call.shape, ChannelsFirst(call))));
  ForEachProduct(call, dx, w, dy,
                 [](double& sum, double weight, double gradient) { sum += weight * gradient; });
  return Close(call, dx);
}

absl::StatusOr<Tensor> ConvFilterGrad(const Call& call) {
  ASSIGN_OR_RETURN(Tensor x, Open(call, 0));
  ASSIGN_OR_RETURN(Tensor dy, Open(call, 1));
  ASSIGN_OR_RETURN(Tensor dw, Tensor::Zeros(DType::kF64, call.shape));
  ForEachProduct(call, x, dw, dy,
                 [](double value, double& sum, double gradient) { sum += value * gradient; });
  return Convert(dw, call.dtype);
}

absl::StatusOr<Tensor> PoolGrad(const Call& call) {
  ASSIGN_OR_RETURN(const Tensor x, Open(call, 0));
  ASSIGN_OR_RETURN(const Tensor dy, Open(call, 1));
  ASSIGN_OR_RETURN(Tensor dx, Tensor::Zeros(DType::kF64, x.shape()));
  const bool is_max = call.attributes.GetString("kind") == "max";
  const std::vector<std::vector<Tap>> windows =
      Taps(call, x, dy, call.attributes.GetInts("window"));
  const int64_t plane = ElementCount(Spatial(x));
  const double* gradient = dy.values<double>().data();
  for (int64_t start = 0; start < x.size(); start += plane) {
    const double* values = x.values<double>().data() + start;
    double* sums = dx.values<double>().data() + start;
    for (const std::vector<Tap>& taps : windows) {
      int64_t best = -1;
      for (const auto& [in_window, i] : taps) {
        if (!is_max) {
          sums[i] += *gradient;
        } else if (best < 0 || (!std::isnan(values[best]) && !(values[i] <= values[best]))) {
          best = i;
        }
      }
      if (best >= 0) sums[best] += *gradient;
      ++gradient;
    }
  }
  return Close(call, dx);
}

}  // namespace thimble::eval
