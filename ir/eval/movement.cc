// The ops that are a change of layout, and fold.
#include <algorithm>
#include <cstring>

#include "ir/eval/ops.h"
#include "ir/eval/scalar.h"
#include "ir/eval/walk.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

template <int64_t kBytes>
void CopyRun(const std::byte* source, Run from, std::byte* target, Run to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + (to.offset + i * to.stride) * kBytes,
                source + (from.offset + i * from.stride) * kBytes, kBytes);
  }
}

// Copies an array of `shape` between two tensors of one type.
void Copy(const Ints& shape, const Tensor& source, const Layout& from, Tensor& target,
          const Layout& to) {
  const int64_t bytes = ByteSize(source.dtype());
  const auto copy_run = bytes == 1   ? CopyRun<1>
                        : bytes == 2 ? CopyRun<2>
                        : bytes == 4 ? CopyRun<4>
                                     : CopyRun<8>;
  ForEachRun(shape, {from, to}, [&](absl::Span<const Run> runs, int64_t count) {
    copy_run(source.data(), runs[0], target.data(), runs[1], count);
  });
}

// A dense copy of the array of `shape` that lies in `x` as `layout` says.
absl::StatusOr<Tensor> Materialize(const Tensor& x, const Ints& shape, const Layout& layout) {
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(x.dtype(), shape));
  Layout from = layout;
  Layout to = Layout::Dense(shape);
  if (shape.empty() || layout.strides.back() <= 1) {
    Copy(shape, x, from, result, to);
    return result;
  }
  // Transposing a large weight in strips keeps the rows that it reads in the cache.
  constexpr int64_t kStrip = 64;
  Ints strip = shape;
  for (; to.offset < shape.back(); to.offset += kStrip) {
    strip.back() = std::min(kStrip, shape.back() - to.offset);
    from.offset = layout.offset + to.offset * layout.strides.back();
    Copy(strip, x, from, result, to);
  }
  return result;
}

// Where the windows, of the shape `unfolded`, lie in a dense array of `shape`.
Layout WindowLayout(const Ints& shape, const Ints& unfolded, const Attributes& attributes) {
  const int64_t axis = attributes.GetInt("axis");
  const Ints& strides = attributes.GetInts("strides");
  const Ints& dilations = attributes.GetInts("dilations");
  const int64_t n = std::ssize(strides);
  const Ints dense = DenseStrides(shape);
  Layout layout = {dense};
  layout.strides.insert(layout.strides.begin() + axis, n, 0);
  for (int64_t i = 0; i < n; ++i) {
    const int64_t position = axis + i;
    layout.strides[position] = StepStride(dense[position], strides[i], unfolded[position]);
    layout.strides[position + n] =
        StepStride(dense[position], dilations[i], unfolded[position + n]);
  }
  return layout;
}

}  // namespace

absl::StatusOr<Tensor> Transpose(const Tensor& x, const Ints& perm) {
  if (std::ranges::is_sorted(perm)) return x;
  return Materialize(x, Permute(x.shape(), perm), {Permute(DenseStrides(x.shape()), perm)});
}

absl::StatusOr<Tensor> Broadcast(const Tensor& x, const Ints& shape) {
  return Materialize(x, shape, Layout::Broadcast(x.shape(), static_cast<int>(shape.size())));
}

absl::StatusOr<Tensor> Pad(const Tensor& x, const Tensor& fill, const Ints& low, const Ints& high) {
  Ints shape = x.shape();
  for (int i = 0; i < x.rank(); ++i) shape[i] += low[i] + high[i];
  ASSIGN_OR_RETURN(Tensor result, Broadcast(fill, shape));
  Layout inside = Layout::Dense(shape);
  for (int i = 0; i < x.rank(); ++i) inside.offset += low[i] * inside.strides[i];
  Copy(x.shape(), x, Layout::Dense(x.shape()), result, inside);
  return result;
}

absl::StatusOr<Tensor> Slice(const Call& call) {
  const Tensor& x = call.inputs[0];
  const Ints starts = call.Sizes("starts");
  const Ints& steps = call.attributes.GetInts("steps");
  Layout layout = Layout::Dense(x.shape());
  for (int i = 0; i < x.rank(); ++i) {
    layout.offset += starts[i] * layout.strides[i];
    layout.strides[i] = StepStride(layout.strides[i], steps[i], call.shape[i]);
  }
  return Materialize(x, call.shape, layout);
}

absl::StatusOr<Tensor> Concat(const Call& call) {
  const int64_t axis = call.attributes.GetInt("axis");
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(call.dtype, call.shape));
  Layout place = Layout::Dense(call.shape);
  for (const Tensor& part : call.inputs) {
    Copy(part.shape(), part, Layout::Dense(part.shape()), result, place);
    place.offset += part.shape()[axis] * place.strides[axis];
  }
  return result;
}

absl::StatusOr<Tensor> Unfold(const Call& call) {
  const Tensor& x = call.inputs[0];
  return Materialize(x, call.shape, WindowLayout(x.shape(), call.shape, call.attributes));
}

absl::StatusOr<Tensor> Fold(const Call& call) {
  const Tensor& x = call.inputs[0];
  ASSIGN_OR_RETURN(Tensor sums, Tensor::Zeros(AccumulatorType(call.dtype), call.shape));
  if (x.size() > 0) {
    int64_t read = 0;
    const Layout windows = WindowLayout(call.shape, x.shape(), call.attributes);
    ForEachRun(x.shape(), {windows}, [&](absl::Span<const Run> runs, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t at = runs[0].offset + i * runs[0].stride;
        Store(Apply(ScalarOp::kAdd, sums.dtype(), Load(sums, at), Load(x, read++)), sums, at);
      }
    });
  }
  return Convert(sums, call.dtype);
}

}  // namespace thimble::eval
