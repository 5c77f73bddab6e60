// The weights of a matmul or a conv that stay narrow until just before they are multiplied.
#pragma once

#include <cstdint>
#include <optional>

#include "backends/cpu/steps.h"

namespace thimble {

class NarrowWeights {
 public:
  // For packed matrices of `depth` by `columns`. Nothing if the call has no narrow weights.
  static std::optional<NarrowWeights> Of(const KernelCall& call, int64_t depth, int64_t columns);

  // That many columns of one matrix, from `column` on, which starts a panel.
  NarrowPanels Panels(Operands operands, int64_t matrix, int64_t column, int64_t columns) const;

 private:
  NarrowPanels whole_;  // Of one matrix, without addresses.
};

// As `kernels.gemm(block)`, with the rows of `weights` from `first` on for its panels. It widens a
// piece at a time on the stack, so it needs no scratch.
void NarrowGemm(const KernelTable& kernels, const GemmBlock& block, const NarrowPanels& weights,
                int64_t first = 0);

}  // namespace thimble
