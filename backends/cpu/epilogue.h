// A kernel's epilogue, over its f32 result seen as rows of the last axis.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/vector_program.h"
#include "backends/cpu/steps.h"

namespace thimble {

// What the program starts with of `+ bias, + residual, max, min` becomes a Finish, which the kernel
// applies in registers. The rest runs over each block of results while that is still in the cache:
// first an Activation, if one comes next, and then the program that is left.
class Epilogue {
 public:
  // The operands are dense, and each has either all of the result's leading sizes or none. A kernel
  // that has no Finish passes `in_registers` as false.
  Epilogue(const KernelTable& kernels, const KernelCall& call, bool in_registers = true);

  bool has_rest() const { return activation_ || rest_; }

  // These take all of the call's operands, and the place in the result where a block starts.
  Finish FinishAt(Operands operands, int64_t row, int64_t column) const;
  void ApplyRest(Operands operands, int64_t row, int64_t column, int64_t rows,
                 int64_t columns) const;

 private:
  // An input of the program. The first is the result itself.
  struct Source {
    size_t operand;
    int64_t element_bytes, row_stride, column_stride;
  };

  Tile TileAt(Operands operands, int input, int64_t row, int64_t column) const;
  ScalarProgram TakePrefix(const ScalarProgram& program);
  ScalarProgram TakeActivation(const ScalarProgram& program);

  const KernelTable* kernels_;
  std::vector<Source> sources_;
  // Inputs of the program, or 0 for none.
  int bias_ = 0, residual_ = 0, low_ = 0, high_ = 0;
  std::optional<Activation> activation_;
  std::optional<VectorProgram> rest_;
};

}  // namespace thimble
