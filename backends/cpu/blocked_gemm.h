// Splits a batch of matrix products into blocks for the caches and the threads.
#pragma once

#include <cstdint>
#include <optional>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/narrow_weights.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {

struct GemmProblem {
  // Where each row of A starts, and the runs of floats that make it up.
  OffsetMap rows;
  Ints run_offsets = {0};
  int64_t run_length = 0;
  int64_t columns = 0;
  // For each product of the batch, the offset of its A, and which packed matrix is its B.
  OffsetMap a_batches;
  OffsetMap b_batches;
  // The products lie side by side in the result, as a convolution's groups do, or one below
  // another.
  bool side_by_side = false;
};

class BlockedGemm {
 public:
  BlockedGemm(const CpuContext& context, const KernelCall& call, GemmProblem problem);

  // The result, the epilogue's inputs and any narrow weights are among the call's `operands`. `a`
  // holds the type of the call's first input.
  void Run(const void* a, const float* packed_b, Operands operands) const;

 private:
  struct Task {
    int64_t batch, row, rows, column, columns;
  };

  void ChooseBlocks();
  Task TaskAt(int64_t index) const;
  // For these two, `block` holds the place in the result, the columns and the finish.
  void Multiply(int64_t index, const Task& task, GemmBlock block, const float* a,
                const float* packed_b, Operands operands) const;
  void MultiplyIntegers(const Task& task, const GemmBlock& block, const int16_t* a,
                        Operands operands) const;
  NarrowPanels NarrowPanelsOf(const Task& task, Operands operands) const;
  const float* PanelsOf(const Task& task, const float* packed_b) const;

  CpuContext context_;
  GemmProblem problem_;
  Epilogue epilogue_;
  int64_t depth_;
  std::optional<NarrowWeights> narrow_;
  DType input_type_, result_type_;
  int64_t row_blocks_ = 1, column_blocks_ = 1;
  bool is_serial_ = false;
};

}  // namespace thimble
