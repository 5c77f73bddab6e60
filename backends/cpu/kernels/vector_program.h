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
  VectorProgram(const KernelTable& kernels, const ScalarProgram& program,
                std::span<const DType> inputs);

  // `out` may be exactly one of `inputs`, and otherwise overlaps none. Thread-safe.
  void Run(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out) const;

 private:
  struct Instruction {
    ElementwiseFn function;
    std::array<int, 3> args;
    int slot;  // Where the result goes.
  };
  struct Frame;

  void RunBlock(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out,
                Frame& frame) const;

  const KernelTable* kernels_;
  std::vector<int64_t> input_bytes_;  // Of one element; 0 for an input that is never read.
  int64_t out_bytes_;
  int64_t block_elements_;
  std::vector<Instruction> code_;
};

}  // namespace thimble
