// The filters of a Winograd convolution, in each form that a call may hold them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "backends/cpu/narrow_weights.h"
#include "backends/cpu/winograd.h"

namespace thimble::winograd {

class Filters {
 public:
  // The nine taps of a panel of columns, for kPanelWidth channels that lie `stride` apart.
  struct Square {
    std::array<const float*, kTaps> taps;
    int64_t stride;
    alignas(64) float room[kTaps * kPanelWidth * kPanelWidth];
  };

  Filters(const KernelTable& kernels, const KernelCall& call, FilterForm form);

  void Read(Operands operands, int64_t column, int64_t channel, Square& square) const;

  // The memory behind one tap of a panel, for that many channels, if it is one stretch.
  std::span<const std::byte> Stretch(Operands operands, int64_t column, int64_t tap,
                                     int64_t channel, int64_t channels) const;

 private:
  const KernelTable* kernels_;
  FilterForm form_;
  int64_t channels_, columns_;
  std::optional<NarrowWeights> narrow_;
  int64_t panel_bytes_, row_bytes_;  // Of packed filters.
};

}  // namespace thimble::winograd
