#include "backends/opencl/kernels/planner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/op.h"

namespace thimble::opencl {
namespace {

// Four warps, or two wavefronts. Larger groups leave phones' GPUs too few registers.
constexpr int64_t kGroupItems = 128;
// A kernel keeps at most one vector of 16 floats for each item in local memory.
constexpr int64_t kLocalBytesPerItem = 64;
// Items that read this many neighbours make whole memory transactions on any GPU.
constexpr int64_t kCoalescedItems = 32;
// With fewer elements for each member, a team spends its time at barriers.
constexpr int64_t kLeastPerMember = 4;
// Vectors make another program to build, which a smaller launch never repays.
constexpr int64_t kLeastForVectors = 1024;

int64_t PowerOfTwoAbove(int64_t n) { return std::bit_ceil(static_cast<uint64_t>(n)); }

// A stride that is never followed may be any number.
Array ArrayOf(const Operand& operand, size_t index) {
  Array array = {operand, {.index = static_cast<int>(index)}};
  const bool is_empty = ElementCount(array.shape) == 0;
  for (int i = 0; i < array.rank(); ++i) {
    if (is_empty || array.shape[i] == 1) array.strides[i] = 0;
  }
  return array;
}

}  // namespace

Array Array::AsBits() const {
  Array bits = *this;
  for (const DType type : {DType::kU8, DType::kU16, DType::kU32, DType::kU64}) {
    if (BitWidth(type) == BitWidth(dtype)) bits.dtype = type;
  }
  return bits;
}

std::vector<Layout::Axis> AxesOf(const Ints& shape, absl::Span<const Array> arrays) {
  std::vector<Layout::Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    Ints strides;
    for (const Array& array : arrays) {
      strides.push_back(array.shape.empty() || array.shape[i] == 1 ? 0 : array.strides[i]);
    }
    axes.push_back({shape[i], std::move(strides)});
  }
  return axes;
}

Ints BroadcastShape(absl::Span<const Array> operands) {
  Ints shape;
  for (const Array& operand : operands) {
    shape.resize(std::max(shape.size(), operand.shape.size()), 1);
    for (int i = 0; i < operand.rank(); ++i) {
      if (operand.shape[i] != 1) shape[i] = operand.shape[i];
    }
  }
  return shape;
}

Planner::Planner(const KernelCall& call, const DeviceTraits& device)
    : attributes_(&call.attributes),
      device_(&device),
      is_last_resort_(call.scratch_limit == kLastResort),
      result_(ArrayOf(call.outputs[0], call.inputs.size())) {
  for (const Operand& input : call.inputs) inputs_.push_back(ArrayOf(input, inputs_.size()));
}

absl::Span<const Array> Planner::epilogue_operands() const {
  return inputs().last(EpilogueOperandCount(*attributes_));
}

Array Planner::Scratch(DType dtype, Ints shape) {
  const MemoryArgument memory = {MemoryArgument::Kind::kScratch, 0, launches.scratch_bytes};
  launches.scratch_bytes += DivideUp(ByteSize(dtype, ElementCount(shape)), 64) * 64;
  Ints strides = DenseStrides(shape);
  return {{dtype, std::move(shape), std::move(strides)}, memory};
}

int Planner::group_items() const {
  const int64_t most =
      std::min({kGroupItems, device_->max_work_group_size, device_->max_work_item_sizes[0],
                device_->local_memory_bytes / kLocalBytesPerItem});
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
}

Team Planner::ChooseTeam(int64_t length, int64_t neighbours) const {
  const int64_t items = cooperating_items();
  const int64_t spacing = std::min({PowerOfTwoAbove(neighbours), kCoalescedItems, items});
  const int64_t size =
      std::min(PowerOfTwoAbove(DivideUp(length, kLeastPerMember)), items / spacing);
  return {static_cast<int>(items), static_cast<int>(size), static_cast<int>(spacing)};
}

int Planner::ChooseWidth(const Layout& layout, const Ints& strides, int64_t elements) const {
  const Layout::Axis& inner = layout.inner();
  // Narrow floats are converted one by one as they are loaded and stored.
  const auto is_narrow = [](const Array& array) { return IsNarrowFloat(array.dtype); };
  const bool converts = (attributes_->Has("program") || attributes_->Has("epilogue")) &&
                        (is_narrow(result_) || std::ranges::any_of(inputs_, is_narrow));
  const bool fits = !converts && elements >= kLeastForVectors &&
                    std::equal(strides.begin(), strides.end(), inner.strides.begin()) &&
                    std::ranges::all_of(inner.strides, [](int64_t s) { return s == 0 || s == 1; });
  for (const int width : {16, 8, 4}) {
    if (fits && width <= device_->float_vector_width && inner.size % width == 0) return width;
  }
  return 1;
}

}  // namespace thimble::opencl
