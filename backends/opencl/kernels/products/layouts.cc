#include "backends/opencl/kernels/products/layouts.h"

namespace thimble::opencl::products {
namespace {

// A move along side `index`: in memory, and then in each coordinate.
Place Move(const Windows& windows, size_t index, int64_t distance) {
  Place place = {distance * windows.sides[index].stride};
  place[index + 1] = distance;
  return place;
}

}  // namespace

std::vector<Axis> Windows::PixelAxes() const {
  std::vector<Axis> axes = {{batch, {batch_stride}}};
  for (size_t i = 0; i < sides.size(); ++i) {
    axes.push_back({sides[i].pixels, Move(*this, i, sides[i].pixel_step)});
  }
  return axes;
}

std::optional<Matrix> Windows::AsMatrix() const {
  if (taps() == 0) return Matrix();
  for (const Side& side : sides) {
    if (side.taps > 1 || side.first != 0 || (side.pixels - 1) * side.pixel_step >= side.extent) {
      return std::nullopt;
    }
  }
  std::vector<Axis> rows = PixelAxes();
  for (Axis& axis : rows) axis.step = {axis.step[0]};
  rows = Merge(rows);
  if (rows.size() > 1) return std::nullopt;
  return Matrix{rows.empty() ? 0 : rows[0].step[0], channel_stride};
}

Argument Windows::argument() const {
  std::vector<Axis> tap_axes;
  Place origin = {};
  std::array<uint32_t, kMaxSpatialRank> extents;
  for (size_t i = 0; i < sides.size(); ++i) {
    tap_axes.push_back({sides[i].taps, Move(*this, i, sides[i].tap_step)});
    origin[0] += sides[i].first * sides[i].stride;
    origin[i + 1] = sides[i].first;
    extents[i] = sides[i].extent;
  }
  tap_axes.push_back({channels, {channel_stride}});
  struct Passed {
    IndexMap pixels, taps;
    std::array<uint32_t, kMaxSpatialRank> extents;
  };
  return ByValue(Passed{IndexMap(PixelAxes(), origin), IndexMap(tap_axes), extents});
}

}  // namespace thimble::opencl::products
