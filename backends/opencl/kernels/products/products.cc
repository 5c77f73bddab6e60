#include "backends/opencl/kernels/products/products.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "backends/cpu/packing.h"
#include "backends/opencl/kernels/products/layouts.h"
#include "backends/opencl/kernels/products/steps.h"
#include "ir/status.h"

namespace thimble::opencl {
namespace {

static_assert(products::kPanel == kPanelWidth);

// Each combination of phases of the strides is a launch. Past this many, windows hardly overlap,
// and the decomposition's one product is the faster.
constexpr int64_t kMaxPhases = 64;

struct Entry {
  std::string_view kernel;
  absl::Status (*add)(products::Planner, const KernelCall&);
};

constexpr auto kEntries = std::to_array<Entry>({
    {"matmul", products::AddMatMul},
    {"matmul_packed", products::AddMatMul},
    {"conv", products::AddConv},
    {"conv_packed", products::AddConv},
    {"conv_input_grad", products::AddConvInputGrad},
    {"conv_filter_grad", products::AddConvFilterGrad},
    {"attention", products::AddAttention},
});

const Entry* Find(std::string_view kernel) {
  const auto* entry = std::ranges::find(kEntries, kernel, &Entry::kernel);
  return entry == kEntries.end() ? nullptr : entry;
}

bool IsConvolution(Op op) {
  return op == Op::kConv || op == Op::kConvInputGrad || op == Op::kConvFilterGrad;
}

bool IsDepthwise(const Graph& graph, const Node& node) {
  const Shape& w = graph.shape(node.op == Op::kConvFilterGrad ? node.output() : node.inputs[1]);
  return products::IsDepthwise(node.attributes.GetInt("groups"), w[0].value(), w[1].value());
}

// For the second input, if it is a constant. The empty format stands for none.
Packing PackingFor(const Graph& graph, const Node& node) {
  if (node.op == Op::kMatMul) return {std::string(kMatrixPacking)};
  if (node.op != Op::kConv) return {};
  if (IsDepthwise(graph, node)) return {std::string(kDepthwisePacking)};
  return {std::string(kFilterPacking), {node.attributes.GetInt("groups")}};
}

absl::Status CheckExtents(const Operand& operand) {
  int64_t span = 1;
  for (int i = 0; i < operand.rank(); ++i) {
    RETURN_IF_ERROR(products::CheckExtent(operand.shape[i]));
    span += std::max<int64_t>(operand.shape[i] - 1, 0) * std::abs(operand.strides[i]);
  }
  return products::CheckExtent(span);
}

}  // namespace

bool ClaimsProduct(const Graph& graph, const Node& node) {
  const TensorType& type = graph.type(node.output());
  if (type.dtype != DType::kF32) return false;
  if (!IsConvolution(node.op)) return node.op == Op::kMatMul || node.op == Op::kAttention;
  return type.rank() <= products::kMaxSpatialRank + 2 &&
         (node.op != Op::kConvInputGrad ||
          ElementCount(node.attributes.GetInts("strides")) <= kMaxPhases);
}

// Kernels see their result as rows of its last axis, so an operand must vary along all of the
// leading axes or none.
bool ProductAcceptsEpilogue(const Graph& graph, const Node& node,
                            absl::Span<const ValueId> operands) {
  const Shape& result = graph.shape(node.output());
  const auto fits = [&](ValueId operand) {
    const auto& [dtype, shape] = graph.type(operand);
    if (dtype != DType::kF32) return false;
    const auto leading = absl::MakeConstSpan(shape).first(shape.empty() ? 0 : shape.size() - 1);
    return ElementCount(leading) == 1 || std::equal(leading.begin(), leading.end(), result.begin());
  };
  return TakesEpilogue(node.op) && std::ssize(operands) <= products::kMaxEpilogueOperands &&
         std::ranges::all_of(operands, fits);
}

absl::StatusOr<KernelChoice> ChooseProductKernel(const Graph& graph, const Node& node) {
  const auto operands =
      absl::MakeConstSpan(node.inputs).last(EpilogueOperandCount(node.attributes));
  if (!ClaimsProduct(graph, node) ||
      (IsConvolution(node.op) && !node.attributes.GetFlag("channels_last")) ||
      (!operands.empty() && !ProductAcceptsEpilogue(graph, node, operands))) {
    return Unsupported("OpenCL has no kernel for this ", Name(node.op), " of ",
                       graph.type(node.inputs[0]));
  }
  KernelChoice choice = {std::string(Name(node.op))};
  if (IsConvolution(node.op)) {
    choice.inputs = {{IsDepthwise(graph, node) ? Access::kRows : Access::kStrided}};
  } else {
    choice.inputs.assign(node.inputs.size() - operands.size(), {Access::kStrided});
  }
  choice.inputs.resize(node.inputs.size() - operands.size());
  // One item reads an element of an epilogue's operand, and then writes that of the result.
  choice.inputs.resize(node.inputs.size(), {.may_overwrite = true});
  if (Packing packing = PackingFor(graph, node);
      graph.value(node.inputs[1]).is_constant && !packing.format.empty()) {
    choice.kernel += products::kPackedSuffix;
    choice.inputs[1] = {.packing = std::move(packing)};
  }
  return choice;
}

bool IsProductKernel(std::string_view kernel) { return Find(kernel) != nullptr; }

absl::StatusOr<Launches> PlanProductLaunches(const KernelCall& call, const DeviceTraits& device) {
  const Entry* entry = Find(call.kernel);
  if (entry == nullptr) return Invalid("'", call.kernel, "' is not a product");
  for (const Operand& input : call.inputs) RETURN_IF_ERROR(CheckExtents(input));
  RETURN_IF_ERROR(CheckExtents(call.outputs[0]));
  Launches launches;
  RETURN_IF_ERROR(entry->add({device, launches, call.scratch_limit == kLastResort}, call));
  return launches;
}

}  // namespace thimble::opencl
