#include "backends/cpu/lean_gemm.h"

#include <array>

#include "backends/cpu/denormals.h"
#include "backends/cpu/packing.h"

namespace thimble {
namespace {

// The two blocks take 88 KiB. A strip is a multiple of every instruction set's tile height, and
// of a panel's width.
constexpr int64_t kLeanDepth = 128;
constexpr int64_t kLeanColumns = 128;
constexpr int64_t kLeanStrip = 48;
// The rows that share one packing of B. Their results stay in L2 over the whole depth.
constexpr int64_t kLeanRows = 8 * kLeanStrip;

}  // namespace

LeanGemm::LeanGemm(const CpuContext& context, const KernelCall& call, const Problem& problem)
    : context_(context),
      problem_(problem),
      epilogue_(*context.kernels, call, /*in_registers=*/false),
      narrow_(NarrowWeights::Of(call, problem.depth, problem.columns)) {}

int64_t LeanGemm::PanelFloats() const {
  if (problem_.is_packed) return 0;
  return PackedFloats(std::min(problem_.depth, kLeanDepth),
                      std::min(problem_.columns, kLeanColumns));
}

int64_t LeanGemm::WorkerFloats() const {
  return PanelFloats() + kLeanStrip * std::min(problem_.depth, kLeanDepth);
}

int64_t LeanGemm::scratch_bytes() const {
  return ByteSize(DType::kF32, context_.pool->threads() * WorkerFloats());
}

absl::Status LeanGemm::Run(Operands operands, std::byte* scratch) {
  const int64_t width = EvenBlock(problem_.columns, kLeanColumns, kPanelWidth);
  const int64_t across = DivideUp(problem_.columns, width);
  const int64_t wanted = SumSplits(*context_.pool, problem_.batches * across, problem_.rows);
  const int64_t height = std::min(kLeanRows, RoundUp(DivideUp(problem_.rows, wanted), kLeanStrip));
  const int64_t down = DivideUp(problem_.rows, height);
  context_.pool->Run(problem_.batches * down * across, [&](int64_t task, int worker) {
    const int64_t row = task / across % down * height;
    const int64_t column = task % across * width;
    RunTask(operands, task / across / down, {row, std::min(height, problem_.rows - row)},
            {column, std::min(width, problem_.columns - column)},
            As<float>(scratch) + worker * WorkerFloats());
  });
  return absl::OkStatus();
}

void LeanGemm::RunTask(Operands operands, int64_t batch, Stretch rows, Stretch columns,
                       float* scratch) const {
  const auto& [batches, all_rows, all_depth, all_columns, side_by_side, is_packed] = problem_;
  const int64_t out_stride = all_columns * (side_by_side ? batches : 1);
  const int64_t out_row = rows.first + (side_by_side ? 0 : batch * all_rows);
  const int64_t out_column = columns.first + (side_by_side ? batch * all_columns : 0);
  float* const out = As<float>(operands.back()) + out_row * out_stride + out_column;
  for (int64_t i = 0; all_depth == 0 && i < rows.count; ++i) {
    std::fill_n(out + i * out_stride, columns.count, 0.0f);
  }
  float* const strip = scratch + PanelFloats();
  const int64_t slice = EvenBlock(all_depth, kLeanDepth);
  for (int64_t k = 0; k < all_depth; k += slice) {
    const Stretch depth = {k, std::min(slice, all_depth - k)};
    const float* panels = scratch;
    if (is_packed && !narrow_) {
      panels = As<float>(operands[1]) + batch * PackedFloats(all_depth, all_columns) +
               columns.first * all_depth + k * kPanelWidth;
    } else if (!is_packed) {
      std::fill(scratch + columns.count / kPanelWidth * kPanelWidth * depth.count,
                scratch + PackedFloats(depth.count, columns.count), 0.0f);
      PackB(operands, batch, depth, columns, scratch);
    }
    std::array<const float*, kLeanStrip> starts = {};
    for (int64_t i = 0; i < std::min(kLeanStrip, rows.count); ++i) {
      starts[i] = strip + i * depth.count;
    }
    for (int64_t done = 0; done < rows.count; done += kLeanStrip) {
      const int64_t count = std::min(kLeanStrip, rows.count - done);
      CopyA(operands, batch, {rows.first + done, count}, depth, strip);
      const int64_t no_offset = 0;
      const ScopedFlushDenormals flush;
      const GemmBlock block = {.rows = std::span(starts).first(count),
                               .run_offsets = {&no_offset, 1},
                               .run_length = depth.count,
                               .panels = panels,
                               .columns = columns.count,
                               .out = out + done * out_stride,
                               .out_stride = out_stride,
                               .panel_stride = (is_packed ? all_depth : depth.count) * kPanelWidth,
                               .accumulate = k > 0};
      if (narrow_) {
        NarrowGemm(kernels(), block, narrow_->Panels(operands, batch, columns.first, columns.count),
                   k);
      } else {
        kernels().gemm(block);
      }
    }
  }
  epilogue_.ApplyRest(operands, out_row, out_column, rows.count, columns.count);
}

}  // namespace thimble
