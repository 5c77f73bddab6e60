// The gradient of a dense or grouped convolution's filters, as a matrix product whose depth is the
// pixels: the input's windows are read where they lie, and dy is packed a stretch at a time.
#include <array>
#include <utility>

#include "backends/cpu/filter_sums.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/lean_gemm.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/padded_input.h"
#include "backends/cpu/winograd.h"

namespace thimble {
namespace {

// The packed stretch of dy is at most 256 KiB, and stays in L2 while the sums stream past. Smaller
// blocks would gather the input, or pack dy, more often.
constexpr int64_t kPixels = 256;
constexpr int64_t kBlockFilters = 256;
constexpr int64_t kBlockRows = 512;
// The rows of one call of the product.
constexpr int64_t kMaxFilterRows = 192;

FilterSums::Blocking BlockingFor(const KernelCall& call, const Geometry& geometry) {
  const int64_t groups = call.attributes.GetInt("groups");
  const int64_t channels = geometry.channels / groups;
  const int64_t filters = EvenBlock(call.outputs[0].shape[0] / groups, kBlockFilters, kPanelWidth);
  // Whole cache lines of the input.
  const int64_t limit = RoundUp(DivideUp(kBlockRows, geometry.taps()), kPanelWidth);
  return {.groups = groups,
          .channels = std::min(channels, EvenBlock(channels, limit, kPanelWidth)),
          .filters = filters,
          .steps = geometry.out_pixels(),
          .min_steps = 4 * kPixels,
          .spare_floats = kPixels * filters};
}

class ConvFilterGrad final : public Kernel {
 public:
  ConvFilterGrad(const CpuContext& context, const KernelCall& call, const Geometry& geometry)
      : context_(context),
        input_(geometry, call.inputs[0]),
        windows_(input_.Windows()),
        taps_(input_.Taps().All()),
        sums_(context, call.outputs[0], BlockingFor(call, geometry)),
        group_channels_(call.outputs[0].shape[1]),
        filters_(call.outputs[0].shape[0]) {}

  int64_t scratch_bytes() const override { return input_.scratch_bytes() + sums_.scratch_bytes(); }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* x = input_.Get(context_, As<float>(operands[0]), As<float>(scratch));
    sums_.Run(As<float>(operands[2]), scratch + input_.scratch_bytes(),
              [&](const FilterSums::Task& task) { Sum(x, As<float>(operands[1]), task); });
    return absl::OkStatus();
  }

 private:
  void Sum(const float* x, const float* dy, const FilterSums::Task& task) const {
    x += task.group * group_channels_ + task.channel;
    dy += task.group * (filters_ / sums_.blocking().groups) + task.filter;
    const int64_t stretch = EvenBlock(task.end - task.begin, kPixels);
    std::array<int64_t, kPixels> offsets;
    for (int64_t pixel = task.begin; pixel < task.end; pixel += stretch) {
      const auto windows = absl::MakeSpan(offsets).first(std::min(stretch, task.end - pixel));
      windows_.Fill(int64_t{0}, pixel, windows);
      PackPanels(*context_.kernels, std::ssize(windows), task.filters,
                 {dy + pixel * filters_, filters_}, task.spare);
      // Whole rows of dy are as long packed as not, so the product can fetch them in advance.
      const bool fetches = task.filters == filters_ && pixel + stretch < task.end;
      Multiply(x, windows, task, /*accumulate=*/pixel > task.begin,
               fetches ? dy + (pixel + stretch) * filters_ : nullptr);
    }
  }

  // Rows go by tap and then by channel, so that neighbours share the input's cache lines.
  void Multiply(const float* x, std::span<const int64_t> windows, const FilterSums::Task& task,
                bool accumulate, const float* next) const {
    const int64_t taps = std::ssize(taps_);
    std::array<const float*, kMaxFilterRows> rows;
    std::array<int64_t, kMaxFilterRows> places;
    int64_t count = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = 0; channel < task.channels; ++channel) {
        rows[count] = x + taps_[tap] + channel;
        places[count] = (channel * taps + tap) * sums_.blocking().filters;
        if (++count < kMaxFilterRows && (tap + 1 < taps || channel + 1 < task.channels)) continue;
        context_.kernels->gemm({.rows = std::span(rows).first(count),
                                .run_offsets = windows,
                                .run_length = 1,
                                .panels = task.spare,
                                .columns = RoundUp(task.filters, kPanelWidth),
                                .out = task.sums,
                                .next_panels = std::exchange(next, nullptr),
                                .out_offsets = places.data(),
                                .accumulate = accumulate});
        count = 0;
      }
    }
  }

  CpuContext context_;
  PaddedInput input_;
  OffsetMap windows_;
  Ints taps_;
  FilterSums sums_;
  int64_t group_channels_, filters_;
};

}  // namespace

std::unique_ptr<Kernel> MakeConvFilterGrad(const CpuContext& context, const KernelCall& call) {
  const Geometry geometry(call.attributes, call.inputs[0], call.inputs[1],
                          WindowOf(call.outputs[0]));
  std::unique_ptr<Kernel> kernel;
  if (WinogradPays(call, geometry, call.inputs[0], call.inputs[1]))
    kernel = IfWithinLimit(call, MakeWinogradFilterGrad(context, call, geometry));
  if (kernel == nullptr)
    kernel = IfWithinLimit(call, std::make_unique<ConvFilterGrad>(context, call, geometry));
  return kernel != nullptr ? std::move(kernel) : MakeLeanConvFilterGrad(context, call, geometry);
}

}  // namespace thimble
