// The gradient of a dense or grouped convolution's input. The inputs of one phase of the stride are
// a convolution of dy with only the taps that read them, so no inserted zero is ever multiplied.
#include <array>
#include <optional>

#include "backends/cpu/blocked_gemm.h"
#include "backends/cpu/denormals.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/lean_gemm.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/padded_input.h"
#include "backends/cpu/winograd.h"

namespace thimble {
namespace {

// The pixels of one phase in a task: enough to repay reading the filters, and few enough for all
// the phases to be still in the cache for the epilogue.
constexpr int64_t kMinRows = 24;
constexpr int64_t kRows = 128;
constexpr int64_t kMaxPixelRows = 192;  // Of one call of the product.
constexpr int64_t kColumns = 64;

// dy as an input, padded with all the results that some phase reads and that do not exist.
Geometry PaddingOfGradient(Geometry geometry, const Operand& dy) {
  geometry.channels = dy.shape.back();
  int64_t stride = geometry.channels;
  for (size_t i = geometry.axes.size(); i-- > 0;) {
    Geometry::Axis padded = {.in = geometry.axes[i].out, .in_stride = stride};
    for (const Geometry::Phase& phase : geometry.axes[i].Phases()) {
      if (phase.taps == 0) continue;
      const int64_t end = phase.start + phase.inputs + (phase.taps - 1) * phase.out_step;
      padded.low = std::max(padded.low, -phase.start);
      padded.high = std::max(padded.high, end - padded.in);
    }
    geometry.axes[i] = padded;
    stride *= padded.in;
  }
  return geometry;
}

class ConvInputGrad final : public Kernel {
 public:
  ConvInputGrad(const CpuContext& context, const KernelCall& call, const Geometry& geometry)
      : context_(context),
        geometry_(geometry),
        groups_(call.attributes.GetInt("groups")),
        depth_(call.inputs[1].shape[0] / groups_),
        columns_(geometry.channels / groups_),
        padding_(PaddingOfGradient(geometry, call.inputs[0])),
        gradient_(padding_, call.inputs[0]),
        weights_(context, {std::string(kAdjointFilterPacking), {groups_}}, call.inputs[1],
                 /*is_packed=*/false),
        epilogue_(*context.kernels, call, /*in_registers=*/false) {
    FindPhases();
    if (std::ranges::any_of(geometry.axes, [](const auto& axis) { return axis.stride > 1; }))
      return;
    const auto& [depth, height, width] = geometry.axes;
    whole_.emplace(context, call,
                   GemmProblem{.rows = OffsetMap({geometry.batch, depth.in, height.in, width.in},
                                                 gradient_.strides()),
                               .run_offsets = phases_[0].stretches[0].offsets,
                               .run_length = depth_,
                               .columns = columns_,
                               .a_batches = OffsetMap({groups_}, {depth_}),
                               .b_batches = OffsetMap({groups_}, {1}),
                               .side_by_side = true});
  }

  int64_t scratch_bytes() const override {
    return weights_.scratch_bytes() + gradient_.scratch_bytes();
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* filters = weights_.Get(operands[1], scratch);
    const float* dy = gradient_.Get(context_, As<float>(operands[0]),
                                    As<float>(scratch + weights_.scratch_bytes()));
    if (whole_) {
      whole_->Run(dy, filters, operands);
      return absl::OkStatus();
    }
    const int64_t pixels = geometry_.in_pixels();
    const int64_t block = std::clamp(DivideUp(pixels, kTasksPerThread * context_.pool->threads()),
                                     kMinRows * std::ssize(phases_), kRows * std::ssize(phases_));
    context_.pool->Run(DivideUp(pixels, block), [&](int64_t task, int) {
      const int64_t begin = task * block;
      const int64_t end = std::min(pixels, begin + block);
      for (const Phase& phase : phases_)
        RunPhase(phase, begin, end, dy, filters, As<float>(operands.back()));
      epilogue_.ApplyRest(operands, begin, 0, end - begin, geometry_.channels);
    });
    return absl::OkStatus();
  }

 private:
  // Taps that follow each other in the packed filters, and where each finds its pixel of dy.
  struct Stretch {
    int64_t tap;
    Ints offsets;
  };
  struct Phase {
    Ints first;  // Its first input along each axis.
    std::vector<Stretch> stretches;
  };

  void FindPhases() {
    struct Tap {
      int64_t number, offset;
    };
    std::vector<std::pair<Ints, std::vector<Tap>>> found = {{{}, {{0, 0}}}};
    for (size_t i = 0; i < geometry_.axes.size(); ++i) {
      const std::vector<Geometry::Phase> phases = geometry_.axes[i].Phases();
      for (const auto& [outer_first, outer_taps] : std::exchange(found, {})) {
        for (int64_t p = 0; p < std::ssize(phases); ++p) {
          auto& [first, taps] = found.emplace_back(outer_first, std::vector<Tap>());
          first.push_back(p);
          const Geometry::Phase& phase = phases[p];
          for (const Tap& outer : outer_taps) {
            for (int64_t t = phase.taps; t-- > 0;) {
              const int64_t out = padding_.axes[i].low + phase.start + t * phase.out_step;
              taps.push_back(
                  {outer.number * geometry_.axes[i].window + phase.last_tap - t * phase.tap_step,
                   outer.offset + out * gradient_.strides()[i + 1]});
            }
          }
        }
      }
    }
    for (const auto& [first, taps] : found) {
      std::vector<Stretch> stretches;
      for (size_t i = 0; i < taps.size(); ++i) {
        if (i == 0 || taps[i].number != taps[i - 1].number + 1)
          stretches.push_back({taps[i].number});
        stretches.back().offsets.push_back(taps[i].offset);
      }
      phases_.push_back({first, std::move(stretches)});
    }
  }

  // For the pixels of dx from `begin` until before `end`.
  void RunPhase(const Phase& phase, int64_t begin, int64_t end, const float* dy,
                const float* filters, float* dx) const {
    const auto& [depth, height, width] = geometry_.axes;
    const Ints& strides = gradient_.strides();
    std::array<const float*, kMaxPixelRows> rows;
    std::array<int64_t, kMaxPixelRows> places;
    int64_t count = 0;
    const auto flush = [&] {
      Multiply(phase, std::span(rows).first(std::exchange(count, 0)), places.data(), filters, dx);
    };
    for (int64_t line = begin / width.in; line * width.in < end; ++line) {
      const int64_t d = line / height.in % depth.in;
      const int64_t h = line % height.in;
      if (d % depth.stride != phase.first[0] || h % height.stride != phase.first[1]) continue;
      const int64_t start = line / height.in / depth.in * strides[0] +
                            d / depth.stride * strides[1] + h / height.stride * strides[2];
      const int64_t first = line * width.in + phase.first[2];
      const int64_t stop = std::min(end, (line + 1) * width.in);
      if (first >= stop) continue;
      const int64_t last = (stop - 1 - first) / width.stride;
      for (int64_t j = first < begin ? (begin - 1 - first) / width.stride + 1 : 0; j <= last; ++j) {
        const int64_t place = (first + j * width.stride) * geometry_.channels;
        if (phase.stretches.empty()) {
          std::fill_n(dx + place, geometry_.channels, 0.0f);
          continue;
        }
        rows[count] = dy + start + j * strides[3];
        places[count] = place;
        if (++count == kMaxPixelRows) flush();
      }
    }
    flush();
  }

  // Moves `rows` on from group to group.
  void Multiply(const Phase& phase, std::span<const float*> rows, const int64_t* places,
                const float* filters, float* dx) const {
    const ScopedFlushDenormals flush;
    const int64_t full_depth = geometry_.taps() * depth_;
    const std::vector<Stretch>& stretches = phase.stretches;
    for (int64_t group = 0; group < groups_; ++group) {
      const auto panels = [&](int64_t column, const Stretch& stretch) {
        return filters + group * PackedFloats(full_depth, columns_) + column * full_depth +
               stretch.tap * depth_ * kPanelWidth;
      };
      for (int64_t column = 0; column < columns_; column += kColumns) {
        for (size_t i = 0; i < stretches.size(); ++i) {
          const int64_t next = i + 1 < stretches.size() ? column : column + kColumns;
          context_.kernels->gemm(
              {.rows = rows,
               .run_offsets = stretches[i].offsets,
               .run_length = depth_,
               .panels = panels(column, stretches[i]),
               .columns = std::min(kColumns, columns_ - column),
               .out = dx + group * columns_ + column,
               .next_panels =
                   next < columns_ ? panels(next, stretches[(i + 1) % stretches.size()]) : nullptr,
               .panel_stride = full_depth * kPanelWidth,
               .out_offsets = places,
               .accumulate = i > 0});
        }
      }
      for (const float*& row : rows) row += depth_;
    }
  }

  CpuContext context_;
  Geometry geometry_;
  int64_t groups_;
  int64_t depth_, columns_;  // The filters and the channels of one group.
  Geometry padding_;
  PaddedInput gradient_;
  WeightSource weights_;
  Epilogue epilogue_;
  std::vector<Phase> phases_;
  std::optional<BlockedGemm> whole_;  // Without strides, it is one ordinary product.
};

}  // namespace

std::unique_ptr<Kernel> MakeConvInputGrad(const CpuContext& context, const KernelCall& call) {
  const Geometry geometry(call.attributes, call.outputs[0], call.inputs[0],
                          WindowOf(call.inputs[1]));
  std::unique_ptr<Kernel> kernel;
  if (WinogradPays(call, geometry, call.outputs[0], call.inputs[0]))
    kernel = IfWithinLimit(call, MakeWinogradConv(context, call, geometry, FilterForm::kAdjoint));
  if (kernel == nullptr)
    kernel = IfWithinLimit(call, std::make_unique<ConvInputGrad>(context, call, geometry));
  return kernel != nullptr ? std::move(kernel) : MakeLeanConvInputGrad(context, call, geometry);
}

}  // namespace thimble
