// The gradients of depthwise convolution and pooling.
#include <array>
#include <optional>
#include <utility>

#include "backends/cpu/denormals.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/filter_sums.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/packing.h"

namespace thimble {
namespace {

// For the input of a depthwise convolution, or without filters of a sum pool. Each phase of the
// stride along a row of dx is a window sliding over dy.
class Spread final : public Kernel {
 public:
  Spread(const CpuContext& context, const KernelCall& call, size_t dy_input,
         absl::Span<const int64_t> window, std::optional<WeightSource> filters = std::nullopt)
      : context_(context),
        dy_input_(dy_input),
        geometry_(call.attributes, call.outputs[0], call.inputs[dy_input], window),
        filters_(std::move(filters)),
        epilogue_(*context.kernels, call, /*in_registers=*/false) {
    for (size_t i = 0; i < phases_.size(); ++i) phases_[i] = geometry_.axes[i].Phases();
  }

  int64_t scratch_bytes() const override { return filters_ ? filters_->scratch_bytes() : 0; }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* filters = filters_ ? filters_->Get(operands[1], scratch) : nullptr;
    const int64_t width = geometry_.axes[2].in;
    ForRanges(*context_.pool, geometry_.in_pixels() / width,
              width * geometry_.channels * DivideUp(geometry_.taps(), 8),
              [&](int64_t begin, int64_t end, int) {
                {
                  std::optional<ScopedFlushDenormals> flush;
                  if (filters != nullptr) flush.emplace();
                  for (int64_t row = begin; row < end; ++row) RunRow(operands, filters, row);
                }
                epilogue_.ApplyRest(operands, begin * width, 0, (end - begin) * width,
                                    geometry_.channels);
              });
    return absl::OkStatus();
  }

 private:
  void RunRow(Operands operands, const float* filters, int64_t row) const {
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t channels = geometry_.channels;
    int64_t in = row / height.in / depth.in * depth.out * height.out * width.out * channels;
    int64_t filter = 0;
    // The taps along one outer axis that read this position for a result that exists.
    const auto clip = [&](size_t i, int64_t position, int64_t in_stride, int64_t filter_stride) {
      const Geometry::Axis& axis = geometry_.axes[i];
      const Geometry::Phase& phase = phases_[i][position % axis.stride];
      const int64_t start = phase.start + position / axis.stride;
      const auto [first, end] = TapsInside(start, phase.taps, phase.out_step, axis.out);
      if (first < end) {
        in += (start + first * phase.out_step) * in_stride;
        filter += (phase.last_tap - first * phase.tap_step) * filter_stride;
      }
      return WindowRow::Outer{end - first, end - first > 1 ? phase.out_step * in_stride : 0,
                              -phase.tap_step * filter_stride};
    };
    const WindowRow::Outer planes =
        clip(0, row / height.in % depth.in, height.out * width.out * channels,
             height.window * width.window * channels);
    const WindowRow::Outer lines =
        clip(1, row % height.in, width.out * channels, width.window * channels);
    float* out = As<float>(operands.back()) + row * width.in * channels;
    for (const Geometry::Phase& phase : phases_[2]) {
      context_.kernels->window_row(
          {.kind = filters == nullptr ? WindowRow::Kind::kSum : WindowRow::Kind::kFilter,
           .in = As<float>(operands[dy_input_]) + in,
           .filter = filters == nullptr ? nullptr : filters + filter + phase.last_tap * channels,
           .tap_stride = -phase.tap_step * channels,
           .depth = planes,
           .height = lines,
           .width = width.out,
           .channels = channels,
           .window = phase.taps,
           .dilation = phase.out_step,
           .low = -phase.start,
           .out = out,
           .out_width = phase.inputs,
           .out_stride = std::ssize(phases_[2]) * channels});
      out += channels;
    }
  }

  CpuContext context_;
  size_t dy_input_;
  Geometry geometry_;
  std::array<std::vector<Geometry::Phase>, kMaxSpatialRank> phases_;
  std::optional<WeightSource> filters_;
  Epilogue epilogue_;
};

// Windows overlap, so a task takes some channels of a whole image.
class MaxPoolGrad final : public Kernel {
 public:
  MaxPoolGrad(const CpuContext& context, const KernelCall& call)
      : context_(context),
        geometry_(call.attributes, call.inputs[0], call.inputs[1],
                  call.attributes.GetInts("window")) {
    const int64_t lines = DivideUp(geometry_.channels, kPanelWidth);
    block_ = DivideUp(lines, SumSplits(*context.pool, geometry_.batch, lines)) * kPanelWidth;
  }

  absl::Status Run(Operands operands, std::byte*) override {
    const int64_t blocks = DivideUp(geometry_.channels, block_);
    ForRanges(*context_.pool, geometry_.batch * blocks,
              geometry_.in_pixels() / geometry_.batch * block_,
              [&](int64_t begin, int64_t end, int) {
                for (int64_t task = begin; task < end; ++task)
                  RunTask(operands, task / blocks, task % blocks * block_);
              });
    return absl::OkStatus();
  }

 private:
  void RunTask(Operands operands, int64_t image, int64_t channel) const {
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t channels = geometry_.channels;
    const int64_t count = std::min(block_, channels - channel);
    const int64_t pixels = depth.in * height.in * width.in;
    float* dx = As<float>(operands[2]) + channel;
    // Pixels are cleared just before their first window, which saves a sweep of memory.
    int64_t cleared = image * pixels;
    const auto clear_until = [&](int64_t end) {
      static constexpr float kZero = 0;
      if (end <= cleared) return;
      context_.kernels->copy(sizeof(float), end - cleared, count, {&kZero, 0, 0},
                             {dx + cleared * channels, channels});
      cleared = end;
    };
    const int64_t rows = depth.out * height.out;
    for (int64_t index = image * rows; index < (image + 1) * rows; ++index) {
      auto [row, in, filter] = geometry_.RowAt(index);
      if (row.depth.count == 0 || row.height.count == 0) continue;
      const int64_t last = in + (row.depth.count - 1) * row.depth.in_stride +
                           (row.height.count - 1) * row.height.in_stride;
      clear_until(last / channels + width.in);
      row.in = As<float>(operands[0]) + in + channel;
      context_.kernels->max_grad_row(
          row, count, As<float>(operands[1]) + index * width.out * channels + channel, dx + in);
    }
    clear_until((image + 1) * pixels);
  }

  CpuContext context_;
  Geometry geometry_;
  int64_t block_;
};

// A step is one row of dy, whose pixels each tap multiplies by a row of the input.
class DepthwiseFilterGrad final : public Kernel {
 public:
  DepthwiseFilterGrad(const CpuContext& context, const KernelCall& call)
      : kernels_(context.kernels),
        geometry_(call.attributes, call.inputs[0], call.inputs[1], WindowOf(call.outputs[0])),
        sums_(context, call.outputs[0], BlockingFor(geometry_)) {
    sums_.LimitScratch(call.scratch_limit);
  }

  int64_t scratch_bytes() const override { return sums_.scratch_bytes(); }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    sums_.Run(As<float>(operands[2]), scratch, [&](const FilterSums::Task& task) {
      std::fill_n(task.sums, geometry_.taps() * sums_.blocking().filters, 0.0f);
      for (int64_t row = task.begin; row < task.end; ++row) AddRow(operands, task, row);
    });
    return absl::OkStatus();
  }

 private:
  static FilterSums::Blocking BlockingFor(const Geometry& geometry) {
    const auto& [depth, height, width] = geometry.axes;
    // Long enough for the hardware to prefetch, while the sums of 25 taps stay in L1.
    const int64_t filters = EvenBlock(geometry.channels, 256, kPanelWidth);
    return {.channels = 1,
            .filters = filters,
            .steps = geometry.batch * depth.out * height.out,
            .min_steps = DivideUp(kTaskElements, std::max<int64_t>(width.out, 1) * filters),
            .spare_floats = 0};
  }

  void AddRow(Operands operands, const FilterSums::Task& task, int64_t index) const {
    const auto [row, in, filter] = geometry_.RowAt(index);
    const int64_t channels = row.channels;
    const float* x = As<float>(operands[0]) + task.filter;
    const float* dy = As<float>(operands[1]) + task.filter;
    for (int64_t tap = 0; tap < row.window; ++tap) {
      // The results whose tap lies inside the input.
      const int64_t start = tap * row.dilation - row.low;
      const auto [first, end] = TapsInside(start, row.out_width, row.stride, row.width);
      for (int64_t d = 0; first < end && d < row.depth.count; ++d) {
        for (int64_t h = 0; h < row.height.count; ++h) {
          const int64_t line = in + d * row.depth.in_stride + h * row.height.in_stride;
          const int64_t taps = filter + d * row.depth.filter_stride + h * row.height.filter_stride;
          kernels_->add_products(end - first, task.filters,
                                 {x + line + (start + first * row.stride) * channels,
                                  end - first > 1 ? row.stride * channels : 0},
                                 {dy + (index * row.out_width + first) * channels, channels},
                                 task.sums + (taps / channels + tap) * sums_.blocking().filters);
        }
      }
    }
  }

  const KernelTable* kernels_;
  Geometry geometry_;
  FilterSums sums_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDepthwiseInputGrad(const CpuContext& context, const KernelCall& call) {
  const Operand& filters = call.inputs[1];
  return std::make_unique<Spread>(
      context, call, /*dy_input=*/0, WindowOf(filters),
      WeightSource(context, {std::string(kDepthwisePacking)}, filters, /*is_packed=*/false));
}

std::unique_ptr<Kernel> MakeDepthwiseFilterGrad(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<DepthwiseFilterGrad>(context, call);
}

std::unique_ptr<Kernel> MakePoolGrad(const CpuContext& context, const KernelCall& call) {
  if (call.attributes.GetString("kind") == "max")
    return std::make_unique<MaxPoolGrad>(context, call);
  return std::make_unique<Spread>(context, call, /*dy_input=*/1, call.attributes.GetInts("window"));
}

}  // namespace thimble
