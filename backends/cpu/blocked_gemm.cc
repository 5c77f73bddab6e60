#include "backends/cpu/blocked_gemm.h"

#include <array>
#include <utility>

#include "backends/cpu/denormals.h"
#include "backends/cpu/packing.h"

namespace thimble {
namespace {

// A block of results, with the rows that make it, stays in L2 until its epilogue has run.
constexpr int64_t kMaxRows = 256;
// The weights of one pass over a block: a quarter of a 512 KiB L2.
constexpr int64_t kBlockFloats = 32 * 1024;
constexpr int64_t kMinColumns = 64;
constexpr int64_t kMaxColumns = 256;
// Below this many multiply-adds, a task is not worth handing to another core.
constexpr int64_t kMinTaskWork = 128 * 1024;

// Part `index` of `count` even parts of `size`, cut at multiples of `unit`, as a start and a size.
std::pair<int64_t, int64_t> Part(int64_t size, int64_t unit, int64_t count, int64_t index) {
  const int64_t units = DivideUp(size, unit);
  const auto start = [&](int64_t i) {
    return std::min(size, (units / count * i + std::min(i, units % count)) * unit);
  };
  return {start(index), start(index + 1) - start(index)};
}

}  // namespace

BlockedGemm::BlockedGemm(const CpuContext& context, const KernelCall& call, GemmProblem problem)
    : context_(context),
      problem_(std::move(problem)),
      epilogue_(*context.kernels, call),
      depth_(std::ssize(problem_.run_offsets) * problem_.run_length),
      narrow_(NarrowWeights::Of(call, depth_, problem_.columns)),
      input_type_(call.inputs[0].dtype),
      result_type_(call.outputs[0].dtype) {
  ChooseBlocks();
}

void BlockedGemm::ChooseBlocks() {
  const KernelTable& kernels = *context_.kernels;
  const int64_t rows = problem_.rows.count();
  const int64_t batches = problem_.a_batches.count();
  const int64_t strips = DivideUp(rows, kernels.gemm_rows);
  const int64_t tiles = DivideUp(problem_.columns, kernels.gemm_columns);
  // A transposed A is gathered again for each block of columns.
  const int64_t width =
      problem_.run_length == 1 && depth_ > 1
          ? kMaxColumns
          : std::clamp(kBlockFloats / std::max<int64_t>(depth_, 1), kMinColumns, kMaxColumns);
  row_blocks_ = DivideUp(strips, kMaxRows / kernels.gemm_rows);
  column_blocks_ = DivideUp(tiles, width / kernels.gemm_columns);

  // A product of few rows is bound by reading its weights, and counts as a whole strip.
  const int64_t work =
      (Dim(batches) * std::max(rows, kernels.gemm_rows) * problem_.columns * depth_).value();
  const int64_t threads = context_.pool->threads();
  const int64_t worthwhile = work / kMinTaskWork;
  is_serial_ = threads == 1 || worthwhile < 2;
  if (is_serial_) return;
  // Splits the longer side of a block until there are enough tasks, and as many for each thread.
  const int64_t enough = std::min(worthwhile, kTasksPerThread * threads);
  while (true) {
    const int64_t tasks = batches * row_blocks_ * column_blocks_;
    if (tasks >= enough && (tasks % threads == 0 || tasks >= 4 * enough)) break;
    const bool rows_split = row_blocks_ < strips;
    const bool columns_split = column_blocks_ < tiles;
    if (!rows_split && !columns_split) break;
    // Each block of rows reads all the weights again, which costs more than reading the rows again.
    const bool rows_longer = rows / row_blocks_ > 4 * problem_.columns / column_blocks_;
    ++(rows_split && (rows_longer || !columns_split) ? row_blocks_ : column_blocks_);
  }
}

BlockedGemm::Task BlockedGemm::TaskAt(int64_t index) const {
  const KernelTable& kernels = *context_.kernels;
  // Each thread takes a stretch of the tasks, so what varies slowest is what they divide among
  // them: the rows, unless the weights are the larger operand.
  int64_t row_block = index / column_blocks_ % row_blocks_;
  int64_t column_block = index % column_blocks_;
  if (problem_.columns > problem_.rows.count()) {
    row_block = index % row_blocks_;
    column_block = index / row_blocks_ % column_blocks_;
  }
  const auto [row, rows] = Part(problem_.rows.count(), kernels.gemm_rows, row_blocks_, row_block);
  const auto [column, columns] =
      Part(problem_.columns, kernels.gemm_columns, column_blocks_, column_block);
  return {index / column_blocks_ / row_blocks_, row, rows, column, columns};
}

const float* BlockedGemm::PanelsOf(const Task& task, const float* packed_b) const {
  return packed_b + problem_.b_batches.Offset(task.batch) * PackedFloats(depth_, problem_.columns) +
         task.column * depth_;
}

NarrowPanels BlockedGemm::NarrowPanelsOf(const Task& task, Operands operands) const {
  return narrow_->Panels(operands, problem_.b_batches.Offset(task.batch), task.column,
                         task.columns);
}

void BlockedGemm::Multiply(int64_t index, const Task& task, GemmBlock block, const float* a,
                           const float* packed_b, Operands operands) const {
  std::array<const float*, kMaxRows> storage;
  const auto rows = absl::MakeSpan(storage.data(), task.rows);
  problem_.rows.Fill(a + problem_.a_batches.Offset(task.batch), task.row, rows);
  block.rows = rows;
  block.run_offsets = problem_.run_offsets;
  block.run_length = problem_.run_length;
  const ScopedFlushDenormals flush;
  if (narrow_) return NarrowGemm(*context_.kernels, block, NarrowPanelsOf(task, operands));
  block.panels = PanelsOf(task, packed_b);
  if (index + 1 < problem_.a_batches.count() * row_blocks_ * column_blocks_) {
    block.next_panels = PanelsOf(TaskAt(index + 1), packed_b);
  }
  context_.kernels->gemm(block);
}

void BlockedGemm::MultiplyIntegers(const Task& task, const GemmBlock& block, const int16_t* a,
                                   Operands operands) const {
  std::array<const int16_t*, kMaxRows> storage;
  const auto rows = absl::MakeSpan(storage.data(), task.rows);
  problem_.rows.Fill(a, task.row, rows);
  context_.kernels->multiply_integers({.rows = rows,
                                       .depth = depth_,
                                       .weights = NarrowPanelsOf(task, operands),
                                       .gives_floats = result_type_ == DType::kF32,
                                       .out = block.out,
                                       .out_stride = block.out_stride,
                                       .finish = block.finish});
}

void BlockedGemm::Run(const void* a, const float* packed_b, Operands operands) const {
  const int64_t batches = problem_.a_batches.count();
  const int64_t count = batches * row_blocks_ * column_blocks_;
  const int64_t out_stride = problem_.columns * (problem_.side_by_side ? batches : 1);
  const auto run_task = [&](int64_t index, int) {
    const Task task = TaskAt(index);
    const int64_t out_row =
        task.row + (problem_.side_by_side ? 0 : task.batch * problem_.rows.count());
    const int64_t out_column =
        task.column + (problem_.side_by_side ? task.batch * problem_.columns : 0);
    const GemmBlock block = {.columns = task.columns,
                             .out = As<float>(operands.back()) + out_row * out_stride + out_column,
                             .out_stride = out_stride,
                             .finish = epilogue_.FinishAt(operands, out_row, out_column)};
    if (input_type_ == DType::kI16) {
      MultiplyIntegers(task, block, static_cast<const int16_t*>(a), operands);
    } else {
      Multiply(index, task, block, static_cast<const float*>(a), packed_b, operands);
    }
    epilogue_.ApplyRest(operands, out_row, out_column, task.rows, task.columns);
  };
  if (is_serial_) {
    for (int64_t index = 0; index < count; ++index) run_task(index, 0);
  } else {
    context_.pool->Run(count, run_task);
  }
}

}  // namespace thimble
