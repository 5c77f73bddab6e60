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
        geometry_(call.attributes, call.inputs[0], call.outputs[0], window),
        kind_(kind),
        filters_(std::move(filters)),
        epilogue_(*context.kernels, call) {}

  int64_t scratch_bytes() const override { return filters_ ? filters_->scratch_bytes() : 0; }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* filters = filters_ ? filters_->Get(operands[1], scratch) : nullptr;
    const auto& [depth, height, width] = geometry_.axes;
    // Several taps cost about as much as one element of a map, which also loads and stores.
    const int64_t work = width.out * geometry_.channels * DivideUp(geometry_.taps(), 8);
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
  void RunRow(Operands operands, const float* filters, int64_t index) const {
    auto [row, in, filter] = geometry_.RowAt(index);
    row.kind = kind_;
    row.in = As<float>(operands[0]) + in;
    row.filter = filters == nullptr ? nullptr : filters + filter;
    row.out = As<float>(operands.back()) + index * row.out_width * row.channels;
    row.finish = epilogue_.FinishAt(operands, index * row.out_width, 0);
    context_.kernels->window_row(row);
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
      context, call, WindowOf(filters), WindowRow::Kind::kFilter,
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
