// The kernels whose elements are independent: map, copy, dims and iota.
#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/opencl/kernels/launch_builder.h"
#include "backends/opencl/kernels/planner.h"

namespace thimble::opencl {
namespace {

// The side of the square that a transposing group moves.
constexpr int64_t kSide = 32;
// The numbers that one launch of `dims` is handed.
constexpr int64_t kDimsCapacity = 16;

void AddMap(Planner& planner, const ScalarProgram& program, absl::Span<const Array> operands,
            const Array& result, bool may_be_in_place) {
  std::vector<Array> streams = {result};
  streams.insert(streams.end(), operands.begin(), operands.end());
  const Layout elements(static_cast<int>(streams.size()), AxesOf(result.shape, streams));
  const int width = planner.ChooseWidth(elements, {1}, elements.count());
  LaunchBuilder launch(planner, "map", width);
  if (may_be_in_place) launch.Define("MAY_BE_IN_PLACE");
  launch.Define("STORE_RESULT(offset, value)", PrintStore(result.dtype));
  launch.AddFormula(program, operands, elements);
  launch.Add(result);
  launch.Add(elements.InVectors(width));
  launch.RunItems(elements.count() / width);
}

// Returns false, and adds nothing, unless the two are dense along different axes that are long.
bool AddTranspose(Planner& planner, const Array& from, const Array& to) {
  const Layout elements(2, AxesOf(to.shape, {from, to}));
  const std::vector<Layout::Axis>& axes = elements.axes();
  const auto dense_axis = [&](int stream) {
    return std::ranges::find_if(axes, [&](const Layout::Axis& axis) {
      return axis.strides[stream] == 1 && axis.size >= kSide / 2;
    });
  };
  const auto columns = dense_axis(0);
  const auto rows = dense_axis(1);
  if (columns == axes.end() || rows == axes.end() || rows->strides[0] == 1 ||
      ByteSize(to.dtype, kSide * (kSide + 1)) > planner.device().local_memory_bytes) {
    return false;
  }
  const int64_t row_stride = rows->strides[0];
  const int64_t column_stride = columns->strides[1];
  std::vector<Layout::Axis> squares = axes;
  squares[rows - axes.begin()] = {DivideUp(rows->size, kSide),
                                  {row_stride * kSide, kSide, kSide, 0}};
  squares[columns - axes.begin()] = {DivideUp(columns->size, kSide),
                                     {kSide, column_stride * kSide, 0, kSide}};
  const Layout tiles(4, squares);

  LaunchBuilder launch(planner, "transpose");
  launch.SetGroupItems(planner.cooperating_items());
  launch.DefineElement(to.dtype);
  launch.Define("SIDE", absl::StrCat(kSide));
  launch.Add(from);
  launch.Add(to);
  launch.Add(tiles);
  for (const int64_t n : {rows->size, columns->size, row_stride, column_stride}) launch.AddUint(n);
  launch.RunGroups(tiles.count());
  return true;
}

}  // namespace

void AddCast(Planner& planner, const Array& from, const Array& to, bool may_be_in_place) {
  AddMap(planner, ScalarProgram::Of(ScalarOp::kCast, to.dtype), {from}, to, may_be_in_place);
}

void PlanCopy(Planner& planner) {
  const Array from = planner.inputs()[0].AsBits();
  const Array to = planner.result().AsBits();
  if (!AddTranspose(planner, from, to)) AddCast(planner, from, to);
}

void PlanMap(Planner& planner) {
  AddMap(planner, planner.attributes().GetProgram("program"), planner.inputs(), planner.result(),
         /*may_be_in_place=*/false);
}

void PlanDims(Planner& planner) {
  const Ints values = Evaluate(planner.attributes().GetDims("values"), {});
  for (int64_t first = 0; first < std::ssize(values); first += kDimsCapacity) {
    const int64_t count = std::min(kDimsCapacity, std::ssize(values) - first);
    Ints numbers(kDimsCapacity);
    std::copy_n(values.begin() + first, count, numbers.begin());
    MemoryArgument place = planner.result().memory;
    place.byte_offset = ByteSize(DType::kI64, first);

    LaunchBuilder launch(planner, "dims");
    launch.SetGroupItems(1);
    launch.Define("CAPACITY", absl::StrCat(kDimsCapacity));
    launch.Add(place);
    launch.AddStruct(numbers);
    launch.AddUint(count);
    launch.RunItems(1);
  }
}

void PlanIota(Planner& planner) {
  LaunchBuilder launch(planner, "iota");
  launch.Add(planner.result());
  launch.AddUint(planner.result().shape[0]);
  launch.RunItems(planner.result().shape[0]);
}

}  // namespace thimble::opencl
