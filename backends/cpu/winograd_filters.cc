#include "backends/cpu/winograd_filters.h"

#include "backends/cpu/packing.h"

namespace thimble::winograd {

Filters::Filters(const KernelTable& kernels, const KernelCall& call, FilterForm form)
    : kernels_(&kernels),
      form_(form),
      channels_(call.inputs[0].shape.back()),
      columns_(call.outputs[0].shape.back()),
      narrow_(NarrowWeights::Of(call, kTaps * channels_, columns_)),
      panel_bytes_(PanelBytes(call.inputs[1].dtype, kTaps * channels_,
                              LiesInPairs(DType::kF32, call.inputs[1].dtype))),
      row_bytes_(panel_bytes_ / (kTaps * channels_)) {}

void Filters::Read(Operands operands, int64_t column, int64_t channel, Square& square) const {
  const float* w = As<float>(operands[1]);
  if (form_ == FilterForm::kPacked) {
    square.stride = kPanelWidth;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const int64_t row = tap * channels_ + channel;
      if (narrow_) {
        float* widened = square.room + tap * kPanelWidth * kPanelWidth;
        kernels_->widen_panels(narrow_->Panels(operands, 0, column, kPanelWidth), row, kPanelWidth,
                               widened);
        square.taps[tap] = widened;
      } else {
        square.taps[tap] = w + column * kTaps * channels_ + row * kPanelWidth;
      }
    }
    return;
  }
  // They are transposed, so that columns lie across the lanes.
  square.stride = kTaps * kPanelWidth;
  const bool is_adjoint = form_ == FilterForm::kAdjoint;
  for (int64_t tap = 0; tap < kTaps; ++tap)
    square.taps[tap] = square.room + (is_adjoint ? kTaps - 1 - tap : tap) * kPanelWidth;
  if (is_adjoint) {
    for (int64_t i = 0; i < kPanelWidth; ++i) {
      kernels_->copy(sizeof(float), kTaps, kPanelWidth,
                     {w + ((channel + i) * columns_ + column) * kTaps, 1, kTaps},
                     {square.room + i * square.stride, kPanelWidth});
    }
  } else {
    kernels_->copy(sizeof(float), kPanelWidth * kTaps, kPanelWidth,
                   {w + (column * channels_ + channel) * kTaps, 1, channels_ * kTaps},
                   {square.room, kPanelWidth});
  }
}

std::span<const std::byte> Filters::Stretch(Operands operands, int64_t column, int64_t tap,
                                            int64_t channel, int64_t channels) const {
  if (form_ != FilterForm::kPacked || column >= columns_) return {};
  const std::byte* panel = operands[1] + column / kPanelWidth * panel_bytes_;
  return {panel + (tap * channels_ + channel) * row_bytes_,
          static_cast<size_t>(channels * row_bytes_)};
}

}  // namespace thimble::winograd
