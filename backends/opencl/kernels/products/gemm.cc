#include "backends/opencl/kernels/products/gemm.h"

#include <algorithm>
#include <utility>

#include "backends/opencl/kernels/products/tiling.h"

namespace thimble::opencl::products {
namespace {

// Below these depths, writing and adding a share's result costs more than sharing gains.
constexpr int64_t kLeastShareOnCpu = 512;
constexpr int64_t kLeastShareOnGpu = 128;
// Several groups for each compute unit even out a CPU's threads, and hide a GPU's latency.
constexpr int64_t kGroupsPerUnit = 4;

// A kernel, and the most rows and columns that one of its work-groups takes.
struct Method {
  Invocation invocation;
  int64_t rows, columns;
  // A group may be given fewer, in steps of these.
  int64_t row_unit = rows, column_unit = columns;
};

Method FewRows(const Planner& planner, const Gemm& gemm) {
  const bool transposed = gemm.b_layout.runs_down();
  const int64_t items = planner.Items(128);
  const int64_t rows = transposed || gemm.rows == 1 ? 1 : kFewRows;
  // Neighbours read 64 bytes of a row together, or 256 of a column.
  const int64_t deep = transposed ? std::min<int64_t>(items, 16) : std::max<int64_t>(items / 4, 1);
  // A lone item needs several sums in flight, but has to keep them in registers.
  const int64_t vectors = transposed || items > 1 ? 1 : rows == 1 || planner.width() == 16 ? 4 : 2;
  return {.invocation = {.kernel = "few_rows",
                         .items = items,
                         .macros = {{"ROWS", rows},
                                    {"VECTORS", vectors},
                                    {"ITEMS_DEEP", deep},
                                    {"B_TRANSPOSED", transposed}}},
          .rows = rows,
          .columns = items / deep * vectors * planner.width()};
}

Method Tiled(const Planner& planner, const Gemm& gemm, bool a_transposed) {
  const Tiling tiling = ChooseTiling(planner, [&](const Tiling& t) {
    return (a_transposed ? t.depth * t.Pitch(t.rows()) : t.rows() * t.Pitch(t.depth)) +
           t.depth * t.Pitch(t.columns());
  });
  Macros macros = tiling.macros();
  macros.insert(macros.end(), {{"A_WINDOWS", gemm.windows.has_value()},
                               {"A_TRANSPOSED", a_transposed},
                               {"B_TRANSPOSED", gemm.b_layout.runs_down()}});
  return {.invocation = {"gemm", "tiles", tiling.items(), 1, std::move(macros)},
          .rows = tiling.rows(),
          .columns = tiling.columns(),
          .row_unit = tiling.sweep_rows(),
          // A tile that crosses panels must start with one.
          .column_unit = std::max(tiling.sweep_columns(), kPanel)};
}

struct Share {
  int64_t rows, columns, depth;
};

// Whole tiles if there are enough to fill the device. Otherwise the depth is shared out, and if
// that is not enough either, the rows.
Share ChooseShare(const Planner& planner, const Gemm& gemm, const Method& method) {
  const DeviceTraits& device = planner.device();
  Share share = {EvenShare(gemm.rows, method.rows, method.row_unit),
                 EvenShare(gemm.columns, method.columns, method.column_unit),
                 std::max<int64_t>(gemm.depth, 1)};
  const auto groups = [&] {
    return Count(gemm.batches) * DivideUp(gemm.rows, share.rows) *
           DivideUp(gemm.columns, share.columns) *
           DivideUp(std::max<int64_t>(gemm.depth, 1), share.depth);
  };
  const int64_t parts =
      std::min(kGroupsPerUnit * device.compute_units / groups(),
               gemm.depth / (device.is_cpu ? kLeastShareOnCpu : kLeastShareOnGpu));
  if (parts > 1 && !planner.is_last_resort())
    share.depth = RoundUp(DivideUp(gemm.depth, parts), kPanel);
  while (groups() < device.compute_units && share.rows >= 4 * method.row_unit) {
    share.rows = RoundUp(share.rows / 2, method.row_unit);
  }
  return share;
}

// `gemm` with its result in `shares`, as AddSumOfShares reads them.
Gemm IntoShares(Gemm gemm, const MemoryArgument& shares) {
  int64_t rows = gemm.rows;
  for (auto axis = gemm.batches.rbegin(); axis != gemm.batches.rend(); ++axis) {
    axis->step = {axis->step[0], axis->step[1], rows};
    rows *= axis->size;
  }
  gemm.batch_origin = {gemm.batch_origin[0], gemm.batch_origin[1]};
  gemm.result_rows = IndexMap({{gemm.rows, {1}}});
  gemm.result = {.memory = shares, .row_stride = gemm.columns};
  return gemm;
}

void AddShared(Planner& planner, const Gemm& gemm, const Argument& a_layout, const Share& share,
               Invocation invocation) {
  const int64_t batches = Count(gemm.batches);
  std::vector<Axis> groups = {{batches, {0, 0, 0, 1}},
                              Shares(std::max<int64_t>(gemm.depth, 1), share.depth, 2),
                              Shares(gemm.rows, share.rows, 0),
                              Shares(gemm.columns, share.columns, 1)};
  // Groups that run together share a part of the larger operand, which is thus read just once.
  if (gemm.columns > gemm.rows) std::swap(groups[2], groups[3]);
  invocation.groups = Count(groups);
  invocation.arguments = {gemm.a,
                          a_layout,
                          gemm.b,
                          gemm.b_layout.argument(),
                          ByValue(IndexMap(groups)),
                          ByValue(IndexMap(gemm.batches, gemm.batch_origin)),
                          ByValue(gemm.result_rows),
                          IntVector(gemm.rows, gemm.columns, gemm.depth, batches),
                          IntVector(share.rows, share.columns, share.depth, 1)};
  invocation.result = &gemm.result;
  planner.Add(std::move(invocation));
}

// For more axes of batches than a kernel can count through.
void AddEachOfOuterAxis(const Planner& planner, Gemm gemm) {
  const Axis outer = gemm.batches.front();
  gemm.batches.erase(gemm.batches.begin());
  for (int64_t turn = 0; turn < outer.size; ++turn) {
    AddGemm(planner, gemm);
    for (size_t i = 0; i < outer.step.size(); ++i) gemm.batch_origin[i] += outer.step[i];
  }
}

}  // namespace

void AddGemm(Planner planner, Gemm gemm) {
  gemm.batches = Merge(gemm.batches);
  if (gemm.batches.size() > IndexMap::kMaxAxes) return AddEachOfOuterAxis(planner, gemm);
  if (const std::optional<Matrix> matrix = gemm.windows ? gemm.windows->AsMatrix() : std::nullopt) {
    gemm.a_layout = gemm.transpose_windows ? matrix->Transposed() : *matrix;
    gemm.windows.reset();
  }

  const bool few_rows = !gemm.windows && gemm.rows <= kFewRows;
  const bool a_transposed =
      gemm.windows ? gemm.transpose_windows : !few_rows && gemm.a_layout.runs_down();
  const Argument a_layout =
      gemm.windows ? gemm.windows->argument()
                   : (a_transposed ? gemm.a_layout.Transposed() : gemm.a_layout).argument();
  const Method method = few_rows ? FewRows(planner, gemm) : Tiled(planner, gemm, a_transposed);
  const Share share = ChooseShare(planner, gemm, method);

  const int64_t parts = DivideUp(gemm.depth, share.depth);
  if (parts <= 1) return AddShared(planner, gemm, a_layout, share, method.invocation);
  const MemoryArgument shares =
      planner.Reserve(parts * Count(gemm.batches) * gemm.rows * gemm.columns);
  AddShared(planner, IntoShares(gemm, shares), a_layout, share, method.invocation);
  AddSumOfShares(planner, gemm, shares, parts);
}

void AddSumOfShares(Planner planner, const Gemm& gemm, const MemoryArgument& shares,
                    int64_t count) {
  const int64_t batches = Count(gemm.batches);
  const int64_t width = planner.width();
  const std::vector<Axis> items = {{batches, {0, 0, gemm.rows * gemm.columns, 1}},
                                   {gemm.rows, {1, 0, gemm.columns}},
                                   {DivideUp(gemm.columns, width), {0, width, width}}};
  planner.AddItems(Count(items),
                   {.kernel = "sum_shares",
                    .arguments = {shares, Int(count), Int(batches * gemm.rows * gemm.columns),
                                  ByValue(IndexMap(items)), Int(Count(items)),
                                  ByValue(IndexMap(gemm.batches, gemm.batch_origin)),
                                  ByValue(gemm.result_rows), Int(gemm.columns)},
                    .result = &gemm.result});
}

}  // namespace thimble::opencl::products
