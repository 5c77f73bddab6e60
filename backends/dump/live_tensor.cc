#include "backends/dump/live_tensor.h"

#include <memory>
#include <numeric>
#include <utility>

#include "backends/file_block.h"
#include "ir/status.h"

namespace thimble {

std::vector<int> HomeBuffers(const Plan& plan) {
  std::vector<int> homes(plan.buffers.size());
  std::iota(homes.begin(), homes.end(), 0);
  for (const Step& step : plan.steps) {
    if (step.kernel != kTransferKernel) continue;
    const int home = homes[step.inputs[0].buffer];
    const int copy = step.outputs[0].buffer;
    const Buffer::Kind kind = plan.buffers[home].kind;
    if ((kind == Buffer::Kind::kWeight || kind == Buffer::Kind::kInput) &&
        plan.buffers[copy].kind == Buffer::Kind::kTemporary) {
      homes[copy] = home;
    }
  }
  return homes;
}

const PlanWeight* WeightAt(const Plan& plan, int home) {
  const Buffer& buffer = plan.buffers[home];
  return buffer.kind == Buffer::Kind::kWeight ? &plan.weights[buffer.index] : nullptr;
}

absl::StatusOr<Elements> ArrangementOf(const LiveRun& run, const View& view,
                                       const PlanWeight* weight) {
  Elements elements = {view.type.dtype, Evaluate(view.type.shape, *run.dims)};
  if (weight == nullptr || weight->packing.format.empty()) {
    elements.layout = StridedLayout(Evaluate(view.strides, *run.dims));
    elements.origin = view.offset.Substitute(*run.dims).value();
    return elements;
  }
  std::optional<PackedLayout> layout =
      run.device->target().LayoutOf(weight->packing, elements.shape);
  if (!layout) return Unsupported("the packing '", weight->packing.format, "' cannot be undone");
  elements.layout = *std::move(layout);
  return elements;
}

absl::Status Fetch(const LiveRun& run, int buffer, Elements& elements) {
  if (elements.count() == 0) return absl::OkStatus();
  const Address start = run.buffers[buffer];
  if (start.host != nullptr) {
    elements.data = start.host;
  } else if (run.program->plan.buffers[buffer].is_slow) {
    elements.read_file = [start](int64_t offset, absl::Span<std::byte> to) {
      return static_cast<const FileBlock*>(start.block)->Read(start.offset + offset, to);
    };
  } else {
    const auto [first, end] = elements.Extent();
    ASSIGN_OR_RETURN(Tensor copy, Tensor::Zeros(elements.dtype, {end - first}));
    RETURN_IF_ERROR(run.queue->Read(start + ByteSize(elements.dtype, first),
                                    absl::MakeSpan(copy.data(), copy.byte_size())));
    elements.origin -= first;
    elements.data = copy.data();
    elements.owner = std::make_shared<Tensor>(std::move(copy));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReadOperand(const LiveRun& run, const View& view) {
  const Plan& plan = run.program->plan;
  const int home = plan.budget ? HomeBuffers(plan)[view.buffer] : view.buffer;
  ASSIGN_OR_RETURN(Elements elements, ArrangementOf(run, view, WeightAt(plan, home)));
  RETURN_IF_ERROR(Fetch(run, view.buffer, elements));
  return elements.ToTensor();
}

}  // namespace thimble
