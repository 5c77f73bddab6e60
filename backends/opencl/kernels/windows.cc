// Pooling, and the two kernels that sum windows back into place: its gradient, and fold.
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/opencl/kernels/launch_builder.h"
#include "backends/opencl/kernels/planner.h"

namespace thimble::opencl {
namespace {

// Windows over `rank()` axes from `first` on. Coordinate i is stream 1 + i of every layout here.
struct Windows {
  Windows(const Attributes& attributes, int64_t first_axis, Ints window)
      : first(first_axis),
        size(std::move(window)),
        spacing(attributes.GetInts("strides")),
        dilations(attributes.GetInts("dilations")),
        low(attributes.Has("low") ? Evaluate(attributes.GetDims("low"), {}) : Ints(size.size())) {}

  int rank() const { return static_cast<int>(size.size()); }

  // The strides that vectors need: they lie within one window position.
  Ints VectorStrides() const {
    Ints strides(1 + rank());
    strides[0] = 1;
    return strides;
  }

  // The strides of an axis that moves stream 0 by `stride`, and coordinate `i` by `distance`.
  Ints Moving(int64_t stride, int i, int64_t distance) const {
    Ints strides(1 + rank());
    strides[0] = stride;
    strides[1 + i] = distance;
    return strides;
  }

  int64_t first;
  Ints size, spacing, dilations, low;
};

// The target takes them with channels last only.
Windows WindowsOfPool(const Attributes& attributes) {
  return {attributes, 1, attributes.GetInts("window")};
}

// With `finds_winner`, `result` is of i32.
void AddPool(Planner& planner, const Array& result, bool finds_winner) {
  const Array& x = planner.inputs()[0];
  const Windows windows = WindowsOfPool(planner.attributes());
  const int streams = 1 + windows.rank() + static_cast<int>(planner.epilogue_operands().size());
  std::vector<Layout::Axis> positions = AxesOf(result.shape, planner.epilogue_operands());
  std::vector<Layout::Axis> taps;
  Ints origin(streams);
  std::vector<uint32_t> sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int i = axis - static_cast<int>(windows.first);
    const int64_t stride = x.strides[axis];
    Ints own(1 + windows.rank());
    own[0] = stride;
    if (i >= 0 && i < windows.rank()) {
      own = windows.Moving(stride * windows.spacing[i], i, windows.spacing[i]);
      taps.push_back({windows.size[i],
                      windows.Moving(stride * windows.dilations[i], i, windows.dilations[i])});
      origin[0] -= stride * windows.low[i];
      origin[1 + i] = -windows.low[i];
      sizes.push_back(x.shape[axis]);
    }
    positions[axis].strides.insert(positions[axis].strides.begin(), own.begin(), own.end());
  }
  const Layout layout(streams, positions, origin);
  const int width = planner.ChooseWidth(layout, windows.VectorStrides(), layout.count());

  LaunchBuilder launch(planner, "pool", width);
  const bool is_max = planner.attributes().GetString("kind") == "max";
  launch.DefineCombination(is_max ? ScalarOp::kMax : ScalarOp::kAdd, DType::kF32);
  launch.Define("SPATIAL", absl::StrCat(windows.rank()));
  if (finds_winner) launch.Define("FINDS_WINNER");
  launch.AddEpilogue(layout);
  launch.Add(x);
  launch.Add(result);
  launch.Add(layout.InVectors(width));
  launch.Add(Layout(streams, taps));
  launch.AddStruct(sizes);
  launch.RunItems(layout.count() / width);
}

// `x` has the result's rank, with an element for each window, and `tap_strides` move it within one.
void AddFold(Planner& planner, const Windows& windows, const Array& x, const Ints& tap_strides,
             const std::optional<Array>& winners) {
  const Array& result = planner.result();
  const int streams = 1 + windows.rank();
  std::vector<Layout::Axis> elements = AxesOf(result.shape, {x});
  std::vector<Layout::Axis> taps;
  Ints origin(streams);
  std::vector<uint32_t> words;
  for (int i = 0; i < windows.rank(); ++i) {
    const int64_t axis = windows.first + i;
    AppendDivisor(windows.spacing[i], words);
    words.push_back(x.shape[axis]);
    words.push_back(x.strides[axis]);
    elements[axis].strides = windows.Moving(0, i, 1);
    taps.push_back({windows.size[i], windows.Moving(tap_strides[i], i, -windows.dilations[i])});
    origin[1 + i] = windows.low[i];
  }
  const Layout layout(streams, elements, origin);
  const int width = planner.ChooseWidth(layout, windows.VectorStrides(), layout.count());

  LaunchBuilder launch(planner, "fold", width);
  launch.DefineCombination(ScalarOp::kAdd, result.dtype);
  launch.Define("SPATIAL", absl::StrCat(windows.rank()));
  launch.Add(x);
  if (winners) {
    launch.Define("HAS_WINNERS");
    launch.Add(*winners);
  }
  launch.Add(result);
  launch.Add(layout.InVectors(width));
  launch.Add(Layout(streams, taps));
  launch.AddStruct(words);
  launch.RunItems(layout.count() / width);
}

// Removes `count` items from `first` on, and returns them.
Ints Extract(Ints& items, int64_t first, int64_t count) {
  Ints taken(items.begin() + first, items.begin() + first + count);
  items.erase(items.begin() + first, items.begin() + first + count);
  return taken;
}

}  // namespace

void PlanPool(Planner& planner) { AddPool(planner, planner.result(), /*finds_winner=*/false); }

void PlanPoolGrad(Planner& planner) {
  const Array& dy = planner.inputs()[1];
  std::optional<Array> winners;
  if (planner.attributes().GetString("kind") == "max" && ElementCount(dy.shape) > 0) {
    winners = planner.Scratch(DType::kI32, dy.shape);
    AddPool(planner, *winners, /*finds_winner=*/true);
  }
  const Windows windows = WindowsOfPool(planner.attributes());
  AddFold(planner, windows, dy, Ints(windows.rank()), winners);
}

void PlanFold(Planner& planner) {
  Array x = planner.inputs()[0];
  const int64_t axis = planner.attributes().GetInt("axis");
  const int64_t rank = x.rank() - planner.result().rank();
  if (rank == 0) return AddCast(planner, x, planner.result());
  const Windows windows(planner.attributes(), axis, Extract(x.shape, axis + rank, rank));
  const Ints tap_strides = Extract(x.strides, axis + rank, rank);
  AddFold(planner, windows, x, tap_strides, std::nullopt);
}

}  // namespace thimble::opencl
