#include "backends/cpu/packing.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/compact.h"

namespace thimble {

PackingCuts PanelCuts(const Packing& packing, const Ints& shape) {
  PackingCuts result = {packing};
  if (packing.format.starts_with(kMatrixPacking)) {
    const int64_t depth = std::ssize(shape) - 2;
    for (int64_t batch = 0; batch < depth; ++batch) result.cuts.push_back({batch});
    result.cuts.insert(result.cuts.end(), {{depth + 1, kPanelWidth},
                                           {depth, packing.format == kMatrixPacking ? 1 : 2}});
  } else if (packing.format.starts_with(kFilterPacking)) {
    // Groups that fill their panels pack as one group would.
    const int64_t groups = packing.parameters[0];
    if (groups == 1 || shape[0] / groups % kPanelWidth == 0) {
      result = {{packing.format, {1}}, {{0, kPanelWidth}}};
    }
  }
  return result;
}

std::optional<PackedLayout> PanelLayout(const Packing& packing, const Ints& shape) {
  PackedLayout layout(shape.size());
  // Gives the axes from `first` until before `end` dense strides, and returns the next stride.
  const auto nest = [&](size_t first, size_t end, int64_t stride) {
    for (size_t axis = end; axis-- > first; stride *= shape[axis]) layout[axis] = {{1, stride}};
    return stride;
  };
  if (packing.format == kMatrixPacking) {
    const size_t depth = shape.size() - 2;
    layout.back() = {{kPanelWidth, nest(depth, depth + 1, kPanelWidth)}, {1, 1}};
    nest(0, depth, PackedFloats(shape[depth], shape.back()));
  } else if (packing.format == kFilterPacking) {
    const int64_t columns = std::max<int64_t>(shape[0] / packing.parameters[0], 1);
    const int64_t panel = nest(2, shape.size(), nest(1, 2, kPanelWidth));
    layout[0] = {{columns, panel * DivideUp(columns, kPanelWidth)}, {kPanelWidth, panel}, {1, 1}};
  } else if (packing.format == kDepthwisePacking) {
    nest(1, shape.size(), nest(0, 1, 1));
  } else {
    return std::nullopt;
  }
  return layout;
}

void PackPanels(const KernelTable& kernels, int64_t depth, int64_t columns, Tile from, float* to) {
  for (int64_t column = 0; column < columns; column += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, columns - column);
    float* panel = to + column * depth;
    if (width < kPanelWidth) std::fill_n(panel, depth * kPanelWidth, 0.0f);
    kernels.copy(sizeof(float), depth, width, from.At(0, column, sizeof(float)),
                 {panel, kPanelWidth});
  }
}

Packer::Packer(const KernelTable& kernels, const Packing& packing, const Operand& source)
    : kernels_(&kernels),
      dtype_(source.dtype),
      in_pairs_(packing.format.ends_with(kPairsSuffix)),
      in_panels_(packing.format != kDepthwisePacking) {
  const absl::Span<const int64_t> shape = source.shape;
  if (packing.format.starts_with(kMatrixPacking)) {
    const size_t n = shape.size() - 2;
    matrices_ = OffsetMap(shape.first(n), absl::MakeConstSpan(source.strides).first(n));
    depth_ = shape[n];
    columns_ = shape[n + 1];
    depth_stride_ = source.strides[n];
    column_stride_ = source.strides[n + 1];
  } else if (packing.format.starts_with(kFilterPacking) ||
             packing.format == kAdjointFilterPacking) {
    const int64_t groups = packing.parameters[0];
    taps_ = depth_stride_ = ElementCount(shape.subspan(2));
    depth_ = shape[1];
    columns_ = shape[0] / groups;
    column_stride_ = depth_ * taps_;
    matrices_ = OffsetMap({groups}, {columns_ * column_stride_});
    if (packing.format == kAdjointFilterPacking) {
      std::swap(depth_, columns_);
      std::swap(depth_stride_, column_stride_);
    }
  } else {
    depth_ = column_stride_ = ElementCount(shape.subspan(2));
    columns_ = shape[0];
    depth_stride_ = 1;
  }
  parts_ = in_panels_ ? matrices_.count() * DivideUp(columns_, kPanelWidth) : 1;
  part_floats_ = taps_ * depth_ * (in_panels_ ? kPanelWidth : columns_);
}

int64_t Packer::bytes() const {
  return parts_ * (in_panels_ ? PanelBytes(dtype_, taps_ * depth_, in_pairs_)
                              : ByteSize(dtype_, part_floats_));
}

void Packer::PackCodes(const std::byte* source, std::byte* packed) const {
  const int64_t size = ByteSize(dtype_);
  const int64_t panels = DivideUp(columns_, kPanelWidth);
  const auto flip = static_cast<std::byte>(PairedFlip(dtype_));
  const auto mask = static_cast<std::byte>(IsCompact(dtype_) ? FormatOf(dtype_).mask() : 0xFF);
  for (int64_t part = 0; part < parts_; ++part) {
    const int64_t column = part % panels * kPanelWidth;
    const int64_t width = std::min(kPanelWidth, columns_ - column);
    std::byte* panel = packed + part * PanelBytes(dtype_, taps_ * depth_, in_pairs_);
    const std::byte* matrix =
        source + (matrices_.Offset(part / panels) + column * column_stride_) * size;
    for (int64_t k = 0; k < taps_ * depth_; ++k) {
      const std::byte* row = matrix + (k / depth_ + k % depth_ * depth_stride_) * size;
      for (int64_t i = 0; i < width; ++i) {
        const std::byte* code = row + i * column_stride_ * size;
        if (!in_pairs_) {
          std::memcpy(panel + (k * kPanelWidth + i) * size, code, size);
        } else if (IsCompact(dtype_)) {
          panel[k / 2 * kPanelWidth + i] |= ((*code & mask) ^ flip) << (k % 2 * 4);
        } else {
          panel[(k / 2 * kPanelWidth + i) * 2 + k % 2] = *code ^ flip;
        }
      }
    }
  }
}

void Packer::Pack(ThreadPool& pool, const float* source, float* packed) const {
  ForRanges(pool, parts_, part_floats_,
            [&](int64_t begin, int64_t end, int) { PackParts(begin, end, source, packed); });
}

void Packer::PackParts(int64_t begin, int64_t end, const float* source, float* packed) const {
  if (part_floats_ == 0) return;
  if (!in_panels_) {
    kernels_->copy(sizeof(float), depth_, columns_, {source, depth_stride_, column_stride_},
                   {packed, columns_});
    return;
  }
  const int64_t panels = DivideUp(columns_, kPanelWidth);
  for (int64_t part = begin; part < end; ++part) {
    const int64_t column = part % panels * kPanelWidth;
    const float* from = source + matrices_.Offset(part / panels) + column * column_stride_;
    const int64_t width = std::min(kPanelWidth, columns_ - column);
    float* panel = packed + part * part_floats_;
    if (width < kPanelWidth) std::fill_n(panel, part_floats_, 0.0f);
    // The copy is a transpose in vectors if its rows are taps, and there are enough of them.
    if (taps_ >= 4) {
      for (int64_t k = 0; k < depth_; ++k) {
        kernels_->copy(sizeof(float), taps_, width, {from + k * depth_stride_, 1, column_stride_},
                       {panel + k * kPanelWidth, depth_ * kPanelWidth});
      }
      continue;
    }
    for (int64_t tap = 0; tap < taps_; ++tap) {
      kernels_->copy(sizeof(float), depth_, width, {from + tap, depth_stride_, column_stride_},
                     {panel + tap * depth_ * kPanelWidth, kPanelWidth});
    }
  }
}

WeightSource::WeightSource(const CpuContext& context, const Packing& packing, const Operand& source,
                           bool is_packed)
    : pool_(context.pool) {
  if (!is_packed) packer_.emplace(*context.kernels, packing, source);
}

const float* WeightSource::Get(std::byte* operand, std::byte* scratch) const {
  if (!packer_) return As<float>(operand);
  packer_->Pack(*pool_, As<float>(operand), As<float>(scratch));
  return As<float>(scratch);
}

}  // namespace thimble
