#include "backends/opencl/kernels/opencl_target.h"

#include <algorithm>
#include <vector>

#include "absl/base/no_destructor.h"
#include "backends/cpu/cpu_target.h"
#include "backends/opencl/kernels/products/products.h"
#include "backends/opencl/kernels/scalar_source.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Whether products/ decides on `node`.
bool IsProduct(const Graph& graph, const Node& node) {
  if (node.op == Op::kMatMul) return graph.type(node.output()).dtype == DType::kF32;
  return node.op == Op::kConv || node.op == Op::kConvInputGrad || node.op == Op::kConvFilterGrad ||
         node.op == Op::kAttention || node.op == Op::kAttentionGrad;
}

// Every kernel but the products is chosen as on the CPU, so that the host can take over any step
// that a device turns out to be unable to run.
class OpenCl final : public Target {
 public:
  std::string_view name() const override { return "opencl"; }
  bool PrefersChannelsLast() const override { return true; }
  bool ComputesIn(DType dtype) const override { return CpuTarget().ComputesIn(dtype); }

  bool Claims(const Graph& graph, const Node& node) const override {
    return IsProduct(graph, node) ? opencl::ClaimsProduct(graph, node)
                                  : CpuTarget().Claims(graph, node);
  }

  // Doubles stay in maps of their own, or they would take a whole layer to the host with them.
  bool AcceptsEpilogue(const Graph& graph, const Node& node, const ScalarProgram& epilogue,
                       absl::Span<const ValueId> operands) const override {
    std::vector<DType> types;
    for (const ValueId operand : operands) types.push_back(graph.type(operand).dtype);
    if (!Claims(graph, node) || opencl::UsesDoubles(epilogue, types)) return false;
    return IsProduct(graph, node) ? opencl::ProductAcceptsEpilogue(graph, node, operands)
                                  : CpuTarget().AcceptsEpilogue(graph, node, epilogue, operands);
  }

  absl::StatusOr<KernelChoice> ChooseKernel(const Graph& graph, const Node& node) const override {
    const auto operands =
        absl::MakeConstSpan(node.inputs).last(EpilogueOperandCount(node.attributes));
    if ((IsComposite(node.op) && !Claims(graph, node)) || HasNarrowWeights(node.attributes) ||
        (node.attributes.Has("epilogue") &&
         !AcceptsEpilogue(graph, node, node.attributes.GetProgram("epilogue"), operands))) {
      return NoKernel(graph, node);
    }
    if (IsProduct(graph, node)) return opencl::ChooseProductKernel(graph, node);
    absl::StatusOr<KernelChoice> choice = CpuTarget().ChooseKernel(graph, node);
    if (!choice.ok()) return NoKernel(graph, node);
    // These operands are the only ones that kernels here do not read through strides.
    if (node.op == Op::kScan) choice->inputs[0].access = Access::kDense;
    if (node.op == Op::kScatter || node.op == Op::kPoolGrad) {
      choice->inputs[1].access = Access::kDense;
    }
    return choice;
  }

  int64_t PackedSize(const Packing& packing, DType dtype, const Ints& shape) const override {
    return CpuTarget().PackedSize(packing, dtype, shape);
  }

  void Pack(const Packing& packing, const Tensor& value, std::byte* destination) const override {
    CpuTarget().Pack(packing, value, destination);
  }

  std::optional<PackedLayout> LayoutOf(const Packing& packing, const Ints& shape) const override {
    return CpuTarget().LayoutOf(packing, shape);
  }

  PackingCuts CutsOf(const Packing& packing, const Ints& shape) const override {
    return CpuTarget().CutsOf(packing, shape);
  }

 private:
  static absl::Status NoKernel(const Graph& graph, const Node& node) {
    return Unsupported("OpenCL has no kernel for this ", Name(node.op), " of ",
                       graph.type(node.inputs[0]));
  }
};

}  // namespace

const Target& OpenClTarget() {
  static const absl::NoDestructor<OpenCl> target;
  return *target;
}

}  // namespace thimble
