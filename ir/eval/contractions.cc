// The ops that sum products or windows: matmul, conv and pool.
#include <limits>

#include "ir/eval/ops.h"
#include "ir/eval/scalar.h"
#include "ir/eval/walk.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

// Where each matrix of `x` starts, for each index of `batch`.
Ints MatrixOffsets(const Tensor& x, const Ints& batch) {
  if (x.rank() == 2) return Offsets(batch, {Ints(batch.size())});
  return Offsets(batch, Layout::Broadcast(x.shape(), x.rank()));
}

// T is double, or uint64_t, whose low bits are those of any narrower integer's arithmetic.
template <typename T>
absl::StatusOr<Tensor> MatMulIn(const Call& call) {
  ASSIGN_OR_RETURN(const Tensor a, Convert(call.inputs[0], DTypeOf<T>()));
  ASSIGN_OR_RETURN(const Tensor b, Convert(call.inputs[1], DTypeOf<T>()));
  ASSIGN_OR_RETURN(Tensor c, Tensor::Zeros(DTypeOf<T>(), call.shape));
  const Ints batch(call.shape.begin(), call.shape.end() - 2);
  const int64_t rows = call.shape[batch.size()];
  const int64_t columns = call.shape.back();
  const int64_t depth = a.shape().back();
  const Ints a_offsets = MatrixOffsets(a, batch);
  const Ints b_offsets = MatrixOffsets(b, batch);
  T* sums = c.values<T>().data();
  for (size_t matrix = 0; matrix < a_offsets.size(); ++matrix) {
    const T* left = a.values<T>().data() + a_offsets[matrix];
    const T* right = b.values<T>().data() + b_offsets[matrix];
    for (int64_t i = 0; i < rows; ++i, sums += columns) {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < columns; ++j)
          sums[j] += left[i * depth + k] * right[k * columns + j];
      }
    }
  }
  return Convert(c, call.dtype);
}

// The work of a conv or a pool, in f64 and as [N, C, spatial...].
struct Windows {
  Tensor padded;
  Tensor result;
  int64_t plane;  // The elements in one channel of `padded`.
  Ints origins;   // Where in a channel each window starts.
  Ints taps;      // Where each element of a window lies from there.
};

absl::StatusOr<Windows> OpenWindows(const Call& call, const Ints& window, double fill) {
  const int rank = call.inputs[0].rank();
  const Ints perm = call.attributes.GetFlag("channels_last") ? ToChannelsFirst(rank) : Axes(rank);
  Ints low = call.Sizes("low");
  Ints high = call.Sizes("high");
  low.insert(low.begin(), 2, 0);
  high.insert(high.begin(), 2, 0);
  ASSIGN_OR_RETURN(Tensor x, Transpose(call.inputs[0], perm));
  ASSIGN_OR_RETURN(x, Convert(x, DType::kF64));
  ASSIGN_OR_RETURN(x, Pad(x, Tensor::Scalar(DType::kF64, fill), low, high));
  ASSIGN_OR_RETURN(const Tensor result, Tensor::Zeros(DType::kF64, Permute(call.shape, perm)));

  const Ints dense = DenseStrides(x.shape());
  const Ints positions(result.shape().begin() + 2, result.shape().end());
  const Ints& strides = call.attributes.GetInts("strides");
  const Ints& dilations = call.attributes.GetInts("dilations");
  Layout origins;
  Layout taps;
  for (size_t i = 0; i < window.size(); ++i) {
    origins.strides.push_back(StepStride(dense[i + 2], strides[i], positions[i]));
    taps.strides.push_back(StepStride(dense[i + 2], dilations[i], window[i]));
  }
  return Windows{x, result, dense[1], Offsets(positions, origins), Offsets(window, taps)};
}

absl::StatusOr<Tensor> CloseWindows(const Call& call, const Windows& windows) {
  ASSIGN_OR_RETURN(Tensor result, Convert(windows.result, call.dtype));
  if (!call.attributes.GetFlag("channels_last")) return result;
  return Transpose(result, ToChannelsLast(result.rank()));
}

}  // namespace

absl::StatusOr<Tensor> MatMul(const Call& call) {
  if (call.inputs[0].size() == 0) return Tensor::Zeros(call.dtype, call.shape);
  return IsFloat(call.dtype) ? MatMulIn<double>(call) : MatMulIn<uint64_t>(call);
}

absl::StatusOr<Tensor> Conv(const Call& call) {
  ASSIGN_OR_RETURN(const Tensor w, Convert(call.inputs[1], DType::kF64));
  ASSIGN_OR_RETURN(Windows windows, OpenWindows(call, {w.shape().begin() + 2, w.shape().end()}, 0));
  const int64_t filters = w.shape()[0];
  const int64_t depth = w.shape()[1];
  const int64_t groups = call.attributes.GetInt("groups");
  const absl::Span<const double> x = windows.padded.values<double>();
  const absl::Span<const double> weights = w.values<double>();
  double* out = windows.result.values<double>().data();
  for (int64_t n = 0; n < call.shape[0]; ++n) {
    for (int64_t m = 0; m < filters; ++m) {
      const int64_t first_channel = (n * groups + m / (filters / groups)) * depth;
      for (const int64_t origin : windows.origins) {
        int64_t weight = m * depth * std::ssize(windows.taps);
        double sum = 0;
        for (int64_t c = first_channel; c < first_channel + depth; ++c) {
          for (const int64_t tap : windows.taps) {
            sum += x[c * windows.plane + origin + tap] * weights[weight++];
          }
        }
        *out++ = sum;
      }
    }
  }
  return CloseWindows(call, windows);
}

absl::StatusOr<Tensor> Pool(const Call& call) {
  const bool is_max = call.attributes.GetString("kind") == "max";
  const double fill = is_max ? -std::numeric_limits<double>::infinity() : 0;
  const ScalarOp op = is_max ? ScalarOp::kMax : ScalarOp::kAdd;
  ASSIGN_OR_RETURN(Windows windows, OpenWindows(call, call.attributes.GetInts("window"), fill));
  const absl::Span<const double> x = windows.padded.values<double>();
  double* out = windows.result.values<double>().data();
  for (int64_t channel = 0; channel < std::ssize(x); channel += windows.plane) {
    for (const int64_t origin : windows.origins) {
      Scalar total = Scalar::OfReal(fill);
      for (const int64_t tap : windows.taps) {
        total = Apply(op, DType::kF64, total, Scalar::OfReal(x[channel + origin + tap]));
      }
      *out++ = total.real();
    }
  }
  return CloseWindows(call, windows);
}

}  // namespace thimble::eval
