// Gather, scatter and sort. A scatter sorts its updates by place, and so needs no atomic sums.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/opencl/kernels/launch_builder.h"
#include "backends/opencl/kernels/planner.h"

namespace thimble::opencl {
namespace {

// The runs that one pass merges. Single keys are cheap to search, so the first pass takes more.
constexpr int64_t kFirstWays = 32;
constexpr int64_t kWays = 4;

// What is sorted: keys, each with the position that it came from.
struct Entries {
  Entries(Planner& planner, const Ints& shape)
      : keys(planner.Scratch(DType::kU64, shape)), positions(planner.Scratch(DType::kI32, shape)) {}

  Array keys, positions;
};

// Sorts stably along the last axis.
Entries AddMerges(Planner& planner, Entries entries) {
  const int64_t count = ElementCount(entries.keys.shape);
  const int64_t length = entries.keys.shape.back();
  if (length == 1) return entries;
  Entries spare(planner, entries.keys.shape);
  for (int64_t run = 1; run < length;) {
    const int64_t merged = std::min(length, run == 1 ? kFirstWays : run * kWays);
    LaunchBuilder launch(planner, "merge");
    for (const Array& array : {entries.keys, entries.positions, spare.keys, spare.positions}) {
      launch.Add(array);
    }
    for (const int64_t n : {count, length, run, merged}) launch.AddUint(n);
    launch.RunItems(count);
    std::swap(entries, spare);
    run = merged;
  }
  return entries;
}

// The axes of the index tensors, as streams from 1 on.
std::vector<Layout::Axis> IndexAxes(absl::Span<const Array> indices) {
  std::vector<Layout::Axis> axes = AxesOf(indices[0].shape, indices);
  for (Layout::Axis& axis : axes) axis.strides.insert(axis.strides.begin(), 0);
  return axes;
}

// Adds the parameters INDICES, for indices into `data`.
void AddIndices(Planner& planner, LaunchBuilder& launch, absl::Span<const Array> indices,
                const Array& data) {
  const int64_t first = planner.attributes().GetInt("axis");
  std::string each;
  std::vector<uint32_t> words;
  std::string& fault = planner.launches.fault;
  fault = "an index is out of range";
  for (int64_t k = 0; k < std::ssize(indices); ++k) {
    const int64_t size = data.shape[first + k];
    absl::StrAppend(&each, "DO(", k, ") ");
    absl::StrAppend(&fault, k == 0 ? " for" : " or", " axis ", first + k, " of size ", size);
    if (indices.size() == 1) absl::StrAppend(&fault, "; expected ", -size, " to ", size - 1);
    words.push_back(size);
    words.push_back(data.strides[first + k]);
    launch.Add(indices[k]);
  }
  launch.Define("EACH_INDEX(DO)", each);
  launch.Include("indices.cl");
  launch.AddStruct(words);
  launch.Add(MemoryArgument{MemoryArgument::Kind::kFault});
}

// The bits of infinity, or 0 if the type has none.
uint64_t InfinityBits(DType dtype) {
  if (dtype == DType::kF64) return uint64_t{0x7ff} << 52;
  return dtype == DType::kF32 ? 0x7f800000 : 0;
}

}  // namespace

void PlanGather(Planner& planner) {
  const Array data = planner.inputs()[0].AsBits();
  const absl::Span<const Array> indices = planner.inputs().subspan(1);
  const int streams = static_cast<int>(planner.inputs().size());
  std::vector<Layout::Axis> axes = AxesOf(data.shape, {data});
  const auto first = axes.begin() + planner.attributes().GetInt("axis");
  const std::vector<Layout::Axis> index_axes = IndexAxes(indices);
  axes.insert(axes.erase(first, first + streams - 1), index_axes.begin(), index_axes.end());
  const Layout elements(streams, axes);
  Ints vector_strides(streams);
  vector_strides[0] = 1;
  const int width = planner.ChooseWidth(elements, vector_strides, elements.count());

  LaunchBuilder launch(planner, "gather", width);
  launch.DefineElement(data.dtype);
  AddIndices(planner, launch, indices, data);
  launch.Add(data);
  launch.Add(planner.result());
  launch.Add(elements.InVectors(width));
  launch.RunItems(elements.count() / width);
}

void PlanScatter(Planner& planner) {
  const Array& result = planner.result();
  const absl::Span<const Array> indices = planner.inputs().subspan(2);
  AddCast(planner, planner.inputs()[0].AsBits(), result.AsBits(), /*may_be_in_place=*/true);
  const Layout updates(1 + static_cast<int>(indices.size()), IndexAxes(indices));
  const int64_t count = updates.count();
  if (count == 0) return;

  const Entries unsorted(planner, {count});
  LaunchBuilder keys(planner, "scatter_keys");
  AddIndices(planner, keys, indices, result);
  keys.Add(unsorted.keys);
  keys.Add(unsorted.positions);
  keys.Add(updates);
  keys.RunItems(count);
  const Entries sorted = AddMerges(planner, unsorted);

  const absl::Span<const int64_t> shape = result.shape;
  const int64_t axis = planner.attributes().GetInt("axis");
  const int64_t inner = ElementCount(shape.subspan(axis + indices.size()));
  const Layout elements(
      3, {{ElementCount(shape.first(axis)), {ElementCount(shape.subspan(axis)), count * inner}},
          {count, {0, 0, 1}},
          {inner, {1, 1}}});
  const int width = planner.ChooseWidth(elements, {1, 1, 0}, elements.count());
  LaunchBuilder launch(planner, "scatter", width);
  // The other words than "replace" are the names of scalar ops.
  if (const auto op = ParseScalarOp(planner.attributes().GetString("combine"))) {
    launch.DefineCombination(*op, result.dtype);
  } else {
    launch.DefineElement(result.AsBits().dtype);
    launch.Define("combine(old, update)", "(update)");
  }
  for (const Array& array : {sorted.keys, sorted.positions, planner.inputs()[1], result}) {
    launch.Add(array);
  }
  launch.Add(elements.InVectors(width));
  launch.AddUint(count);
  launch.AddUint(inner);
  launch.RunItems(elements.count() / width);
}

void PlanSort(Planner& planner) {
  const int64_t axis = planner.attributes().GetInt("axis");
  Array x = planner.inputs()[0];
  Array result = planner.result();
  for (Ints* items : {&x.shape, &x.strides, &result.shape, &result.strides}) {
    std::rotate(items->begin() + axis, items->begin() + axis + 1, items->end());
  }
  std::vector<Layout::Axis> axes = AxesOf(x.shape, {x});
  axes.back().strides.push_back(1);
  const Layout elements(2, axes);
  const Entries unsorted(planner, x.shape);
  const bool has_sign = IsFloat(x.dtype) || IsSignedInteger(x.dtype);

  LaunchBuilder launch(planner, "sort_keys");
  launch.DefineElement(x.AsBits().dtype);
  for (const Array& array : {x, unsorted.keys, unsorted.positions}) launch.Add(array);
  launch.Add(elements);
  launch.AddUlong(has_sign ? uint64_t{1} << (BitWidth(x.dtype) - 1) : 0);
  launch.AddUlong(InfinityBits(x.dtype));
  launch.AddUlong(planner.attributes().GetFlag("descending") ? ~uint64_t{0} : 0);
  launch.RunItems(elements.count());
  AddCast(planner, AddMerges(planner, unsorted).positions, result);
}

}  // namespace thimble::opencl
