// Depthwise convolution and pooling: windows that keep the channels apart.
#include <optional>
#include <utility>

#include "backends/cpu/denormals.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/steps.h"

namespace thimble {
namespace {

class Channelwise final : public Kernel {
 public:
  Channelwise(const CpuContext& context, const KernelCall& call, absl::Span<const int64_t> window,
              WindowRow::Kind kind, std::optional<WeightSource> filters = std::nullopt)
      : context_(context),
        geometry_(call, window),
        kind_(kind),
        filters_(std::move(filters)),
        epilogue_(*context.kernels, call) {}

  int64_t scratch_bytes() const override { return filters_ ? filters_->scratch_bytes() : 0; }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* filters = filters_ ? filters_->Get(operands[1], scratch) : nullptr;
    const auto& [depth, height, width] = geometry_.axes;
    // Several taps cost about as much as one element of a map, which also loads and stores.
    const int64_t work =
        width.out * geometry_.channels * DivideUp(depth.window * height.window * width.window, 8);
    ForRanges(*context_.pool, geometry_.batch * depth.out * height.out, work,
              [&](int64_t begin, int64_t end, int) {
                {
                  std::optional<ScopedFlushDenormals> flush;
                  if (filters != nullptr) flush.emplace();
                  for (int64_t row = begin; row < end; ++row) RunRow(operands, filters, row);
                }
                epilogue_.ApplyRest(operands, begin * width.out, 0, (end - begin) * width.out,
                                    geometry_.channels);
              });
    return absl::OkStatus();
  }

 private:
  void RunRow(Operands operands, const float* filters, int64_t row) const {
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t channels = geometry_.channels;
    int64_t in = row / height.out / depth.out * depth.in * height.in * width.in * channels;
    int64_t filter = 0;
    // Leaves out the taps along one outer axis that fall in the padding.
    const auto clip = [&](const Geometry::Axis& axis, int64_t position, int64_t in_stride,
                          int64_t filter_stride) {
      const int64_t start = position * axis.stride - axis.low;
      const auto [first, end] = TapsInside(start, axis.window, axis.dilation, axis.in);
      if (first < end) {
        in += (start + first * axis.dilation) * in_stride;
        filter += first * filter_stride;
      }
      return WindowRow::Outer{end - first, end - first > 1 ? axis.dilation * in_stride : 0,
                              filter_stride};
    };
    const WindowRow::Outer planes =
        clip(depth, row / height.out % depth.out, height.in * width.in * channels,
             height.window * width.window * channels);
    const WindowRow::Outer lines =
        clip(height, row % height.out, width.in * channels, width.window * channels);
    context_.kernels->window_row({.kind = kind_,
                                  .in = As<float>(operands[0]) + in,
                                  .filter = filters == nullptr ? nullptr : filters + filter,
                                  .depth = planes,
                                  .height = lines,
                                  .width = width.in,
                                  .channels = channels,
                                  .window = width.window,
                                  .stride = width.stride,
                                  .dilation = width.dilation,
                                  .low = width.low,
                                  .out = As<float>(operands.back()) + row * width.out * channels,
                                  .out_width = width.out,
                                  .out_stride = channels,
                                  .finish = epilogue_.FinishAt(operands, row * width.out, 0)});
  }

  CpuContext context_;
  Geometry geometry_;
  WindowRow::Kind kind_;
  std::optional<WeightSource> filters_;
  Epilogue epilogue_;
};

std::unique_ptr<Kernel> Make(const CpuContext& context, const KernelCall& call, bool is_packed) {
  const Operand& filters = call.inputs[1];
  return std::make_unique<Channelwise>(
      context, call, absl::MakeConstSpan(filters.shape).subspan(2), WindowRow::Kind::kFilter,
      WeightSource(context, {std::string(kDepthwisePacking)}, filters, is_packed));
}

}  // namespace

std::unique_ptr<Kernel> MakeDepthwise(const CpuContext& context, const KernelCall& call) {
  return Make(context, call, /*is_packed=*/false);
}

std::unique_ptr<Kernel> MakePackedDepthwise(const CpuContext& context, const KernelCall& call) {
  return Make(context, call, /*is_packed=*/true);
}

std::unique_ptr<Kernel> MakePool(const CpuContext& context, const KernelCall& call) {
  const bool is_max = call.attributes.GetString("kind") == "max";
  return std::make_unique<Channelwise>(context, call, call.attributes.GetInts("window"),
                                       is_max ? WindowRow::Kind::kMax : WindowRow::Kind::kSum);
}

}  // namespace thimble
