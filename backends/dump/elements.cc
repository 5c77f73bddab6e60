#include "backends/dump/elements.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "ir/status.h"

namespace thimble {
namespace {

struct Axis {
  bool is_strided() const { return terms.size() == 1; }
  int64_t stride() const { return terms.back().stride; }

  int64_t Offset(int64_t index) const {
    int64_t offset = 0;
    for (const auto& [divisor, stride] : terms) {
      offset += index / divisor * stride;
      index %= divisor;
    }
    return offset;
  }

  // How many elements from `index` on lie one stride() apart.
  int64_t RunFrom(int64_t index) const {
    int64_t run = size - index;
    for (const LayoutTerm& term : terms.first(terms.size() - 1)) {
      index %= term.divisor;
      run = std::min(run, term.divisor - index);
    }
    return run;
  }

  int64_t size;
  absl::Span<const LayoutTerm> terms;
};

// Without those of size 1, and with neighbours merged where one stride serves both.
std::vector<Axis> FewestAxes(const Elements& elements) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < elements.shape.size(); ++i) {
    Axis axis = {elements.shape[i], elements.layout[i]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().is_strided() && axis.is_strided() &&
        axes.back().stride() == axis.stride() * axis.size) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace

PackedLayout StridedLayout(const Ints& strides) {
  PackedLayout layout;
  layout.reserve(strides.size());
  for (const int64_t stride : strides) layout.push_back({{1, stride}});
  return layout;
}

Elements Elements::Dense(DType dtype, const Ints& shape) {
  return {dtype, shape, StridedLayout(DenseStrides(shape))};
}

bool Elements::is_dense() const {
  const std::vector<Axis> axes = FewestAxes(*this);
  return axes.empty() || (axes.size() == 1 && axes[0].is_strided() && axes[0].stride() == 1);
}

bool Elements::is_gapless() const {
  // Each term acts as an axis, if its divisor leaves no remainder.
  std::vector<std::pair<int64_t, int64_t>> strides_and_sizes;
  for (size_t i = 0; i < shape.size(); ++i) {
    int64_t size = shape[i];
    for (const auto& [divisor, stride] : layout[i]) {
      if (size <= divisor) continue;
      if (size % divisor != 0) return false;
      strides_and_sizes.emplace_back(stride, size / divisor);
      size = divisor;
    }
  }
  std::ranges::sort(strides_and_sizes);
  int64_t filled = 1;
  for (const auto& [stride, size] : strides_and_sizes) {
    if (stride != filled) return false;
    filled *= size;
  }
  return true;
}

std::pair<int64_t, int64_t> Elements::Extent() const {
  int64_t least = origin;
  int64_t most = origin;
  for (const Axis& axis : FewestAxes(*this)) {
    int64_t low = 0;
    int64_t high = 0;
    for (int64_t index = 0; index < axis.size;) {
      const int64_t last = index + axis.RunFrom(index) - 1;
      low = std::min({low, axis.Offset(index), axis.Offset(last)});
      high = std::max({high, axis.Offset(index), axis.Offset(last)});
      index = last + 1;
    }
    least += low;
    most += high;
  }
  return {least, most + 1};
}

void Elements::Transpose(const Ints& perm) {
  if (perm.empty()) return;
  shape = Permute(shape, perm);
  layout = Permute(layout, perm);
}

absl::Status Elements::Read(int64_t first, int64_t length, std::byte* to) const {
  static constexpr LayoutTerm kUnit[] = {{1, 1}};
  const int64_t width = ByteSize(dtype);
  std::vector<Axis> axes = FewestAxes(*this);
  while (axes.size() < 2) axes.insert(axes.begin(), {1, kUnit});
  const Axis& across = axes.back();
  const Axis& down = axes[axes.size() - 2];
  const KernelTable& kernels = SupportedKernels().front();

  for (const int64_t end = first + length; first < end;) {
    int64_t offset = origin;
    for (int64_t i = std::ssize(axes) - 1, rest = first; i >= 0; rest /= axes[i--].size) {
      offset += axes[i].Offset(rest % axes[i].size);
    }
    int64_t rows = 1;
    int64_t columns = std::min(across.RunFrom(first % across.size), end - first);
    if (data == nullptr) {
      if (across.stride() != 1) columns = 1;
      RETURN_IF_ERROR(read_file(offset * width, absl::MakeSpan(to, columns * width)));
    } else {
      if (columns == across.size) {
        rows = std::min(down.RunFrom(first / columns % down.size), (end - first) / columns);
      }
      kernels.copy(width, rows, columns, {data + offset * width, down.stride(), across.stride()},
                   {to, columns});
    }
    first += rows * columns;
    to += rows * columns * width;
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Elements::ToTensor() const {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, shape));
  RETURN_IF_ERROR(Read(0, tensor.size(), tensor.data()));
  return tensor;
}

}  // namespace thimble
