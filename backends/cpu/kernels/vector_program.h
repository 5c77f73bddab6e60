// Runs a scalar program over tiles, with no code generation: each instruction sweeps a block that
// stays in L1.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace thimble {

class VectorProgram {
 public:
  // `program` must be well typed for `inputs`. On f16 and bf16 it may only cast and select.
  // `elements` is the size of the whole result, which tells whether operands come from the cache.
  VectorProgram(const KernelTable& kernels, const ScalarProgram& program,
                std::span<const DType> inputs, int64_t elements = 0);

  // `out` may be exactly one of `inputs`, and otherwise overlaps none. Thread-safe.
  void Run(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out) const;

  // Combines the rows of an f32 result into `totals`, which has `columns` floats. There are at most
  // block_elements() columns, and at least one of each.
  void FoldRows(int64_t rows, int64_t columns, const Tile* inputs, ElementwiseFn combine,
                float* totals) const;
  int64_t block_elements() const { return block_elements_; }

 private:
  struct Instruction {
    ElementwiseFn function;
    std::array<int, 3> args;
    int slot;  // Where the result goes.
  };
  struct Frame;

  // Whether several rows make a block without something being gathered anew for each block.
  bool RowsGoTogether(int64_t columns, const Tile* inputs) const;
  // Notes which operands `frame` should fetch ahead, for blocks of this size. `out` may be null.
  void FindStreams(int64_t rows, int64_t columns, int64_t height, int64_t width, const Tile* inputs,
                   const MutableTile* out, Frame& frame) const;
  // Gives the dense result of the block at (row, column), which is `out` unless that is null.
  void* RunBlock(int64_t row, int64_t column, int64_t rows, int64_t columns, const Tile* inputs,
                 void* out, Frame& frame) const;

  const KernelTable* kernels_;
  std::vector<int64_t> input_bytes_;  // Of one element; 0 for an input that is never read.
  int64_t out_bytes_;
  int64_t block_elements_;
  bool prefetches_;
  std::vector<Instruction> code_;
};

}  // namespace thimble
