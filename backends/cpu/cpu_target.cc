#include "backends/cpu/cpu_target.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/packing.h"
#include "ir/status.h"

namespace thimble {
namespace {

OperandUse Use(Access access, bool may_overwrite = false) {
  return {.access = access, .may_overwrite = may_overwrite};
}

// A kernel that multiplies its first input by weights. Constant weights are packed ahead of time.
KernelChoice WithWeights(const Graph& graph, const Node& node, std::string kernel, Access input,
                         Access weights, Packing packing) {
  if (!graph.value(node.inputs[1]).is_constant)
    return {std::move(kernel), {Use(input), Use(weights)}};
  return {kernel + "_packed", {Use(input), {.packing = std::move(packing)}}};
}

bool IsDepthwise(const Node& node, const Shape& filters) {
  const int64_t groups = node.attributes.GetInt("groups");
  return filters[0] == groups && filters[1] == 1 && groups > 1;
}

KernelChoice ChooseConv(const Graph& graph, const Node& node) {
  if (IsDepthwise(node, graph.shape(node.inputs[1]))) {
    return WithWeights(graph, node, "depthwise", Access::kDense, Access::kDense,
                       {std::string(kDepthwisePacking)});
  }
  return WithWeights(graph, node, "conv", Access::kStrided, Access::kDense,
                     {std::string(kFilterPacking), {node.attributes.GetInt("groups")}});
}

// A product reads a transposed matrix in place a little slower than a dense one. That beats copying
// an activation for the gradient of weights, which is where the second factor is no constant.
Access FirstFactorAccess(const Graph& graph, const Node& node) {
  return graph.value(node.inputs[1]).is_constant ? Access::kRows : Access::kStrided;
}

KernelChoice ChooseNarrow(const Graph& graph, const Node& node) {
  const DType input = graph.type(node.inputs[0]).dtype;
  const bool is_conv = node.op == Op::kConv;
  Packing packing = {std::string(is_conv ? kFilterPacking : kMatrixPacking)};
  if (LiesInPairs(input, graph.type(node.inputs[1]).dtype)) packing.format += kPairsSuffix;
  if (is_conv) packing.parameters = {node.attributes.GetInt("groups")};
  return {absl::StrCat(Name(node.op), input == DType::kI16 ? "_integer" : "_narrow"),
          {Use(is_conv ? Access::kStrided : Access::kRows), {.packing = std::move(packing)}}};
}

// Inputs past those listed are dense, as an epilogue's must be.
KernelChoice Choose(const Graph& graph, const Node& node) {
  if (HasNarrowWeights(node.attributes)) return ChooseNarrow(graph, node);
  const std::string name(Name(node.op));
  std::vector<OperandUse> strided(node.inputs.size(), Use(Access::kStrided));
  switch (node.op) {
    case Op::kMap:
      return {name, std::vector(node.inputs.size(), Use(Access::kStrided, /*may_overwrite=*/true))};
    case Op::kFold:
    case Op::kMapReduce:
      return {name, strided};
    case Op::kGather:
      strided[0] = Use(Access::kDense);
      return {name, strided};
    case Op::kScatter:
      strided[0].may_overwrite = true;
      strided[1] = Use(Access::kDense);
      return {name, strided};
    case Op::kReduce:
      return {node.attributes.GetString("kind").starts_with("arg") ? "arg_reduce" : name};
    case Op::kScan:
      return {name, {Use(Access::kDense, /*may_overwrite=*/true)}};
    case Op::kMatMul:
      if (graph.type(node.output()).dtype != DType::kF32)
        return {"matmul_typed", {Use(Access::kRows)}};
      return WithWeights(graph, node, name, FirstFactorAccess(graph, node), Access::kStrided,
                         {std::string(kMatrixPacking)});
    case Op::kConv:
      return ChooseConv(graph, node);
    case Op::kConvInputGrad:
      return {IsDepthwise(node, graph.shape(node.inputs[1])) ? "depthwise_input_grad" : name};
    case Op::kConvFilterGrad:
      if (IsDepthwise(node, graph.shape(node.output()))) return {"depthwise_filter_grad"};
      return {name, {Use(Access::kStrided)}};
    case Op::kNormGrad:
      return {name, std::vector(2, Use(Access::kRows, /*may_overwrite=*/true))};
    case Op::kSoftmax:
    case Op::kNorm:
      return {name, {Use(Access::kRows, /*may_overwrite=*/true)}};
    case Op::kAttention:
    case Op::kAttentionGrad:
      strided[0] = Use(Access::kRows);
      for (size_t i = 3; i < strided.size(); ++i) strided[i] = Use(Access::kRows);
      return {name, strided};
    default:
      return {name};
  }
}

// Whether `node` does more with f16 or bf16 elements than move and cast them.
bool CalculatesInNarrowFloats(const Graph& graph, const Node& node) {
  if (node.op == Op::kGather || node.inputs.empty()) return false;
  if (node.op == Op::kScatter && node.attributes.GetString("combine") == "replace") return false;
  if (node.op != Op::kMap && node.op != Op::kMapReduce)
    return IsNarrowFloat(graph.type(node.inputs[0]).dtype);
  const ScalarProgram& program = node.attributes.GetProgram("program");
  return std::ranges::any_of(program.code, [&](const ScalarInstruction& instruction) {
    if (instruction.op == ScalarOp::kCast || instruction.op == ScalarOp::kSelect) return false;
    const int arg = instruction.args[0];
    return IsNarrowFloat(arg < program.input_count ? graph.type(node.inputs[arg]).dtype
                                                   : program.code[arg - program.input_count].type);
  });
}

bool IsWindowed(const Node& node) { return IsComposite(node.op) && node.attributes.Has("strides"); }

Packer PackerFor(const Packing& packing, DType dtype, const Ints& shape) {
  return {SupportedKernels().front(), packing, {dtype, shape, DenseStrides(shape)}};
}

class Cpu final : public Target {
 public:
  std::string_view name() const override { return "cpu"; }
  bool PrefersChannelsLast() const override { return true; }
  bool ComputesIn(DType dtype) const override { return !IsNarrowFloat(dtype); }

  bool Claims(const Graph& graph, const Node& node) const override {
    if (node.op == Op::kMapReduce) {
      return graph.type(node.output()).dtype == DType::kF32 &&
             !CalculatesInNarrowFloats(graph, node);
    }
    const TensorType& type = graph.type(node.op == Op::kMatMul ? node.output() : node.inputs[0]);
    return type.dtype == DType::kF32 && (!IsWindowed(node) || type.rank() <= kMaxSpatialRank + 2);
  }

  // Kernels see their result as rows of its last axis, so an operand must vary along all of the
  // leading axes or none.
  bool AcceptsEpilogue(const Graph& graph, const Node& node, const ScalarProgram&,
                       absl::Span<const ValueId> operands) const override {
    if (!Claims(graph, node)) return false;
    const Shape& result = graph.shape(node.output());
    return std::ranges::all_of(operands, [&](ValueId operand) {
      const Shape& shape = graph.shape(operand);
      return shape.empty() || std::equal(shape.begin(), shape.end() - 1, result.begin()) ||
             std::all_of(shape.begin(), shape.end() - 1, [](const Dim& size) { return size == 1; });
    });
  }

  // A depthwise filter is so small that widening it at each run costs little.
  bool ReadsNarrowWeights(const Graph& graph, const Node& node) const override {
    return graph.value(node.inputs[1]).is_constant &&
           (node.op == Op::kMatMul ||
            (Claims(graph, node) && !IsDepthwise(node, graph.shape(node.inputs[1]))));
  }

  absl::StatusOr<KernelChoice> ChooseKernel(const Graph& graph, const Node& node) const override {
    const auto operands =
        absl::MakeConstSpan(node.inputs).last(EpilogueOperandCount(node.attributes));
    if (CalculatesInNarrowFloats(graph, node) || (IsComposite(node.op) && !Claims(graph, node)) ||
        (IsWindowed(node) && !node.attributes.GetFlag("channels_last")) ||
        (HasNarrowWeights(node.attributes) && !ReadsNarrowWeights(graph, node)) ||
        (node.attributes.Has("epilogue") &&
         !AcceptsEpilogue(graph, node, node.attributes.GetProgram("epilogue"), operands))) {
      return Unsupported("the CPU has no kernel for this ", Name(node.op), " of ",
                         graph.type(node.inputs[0]));
    }
    KernelChoice choice = Choose(graph, node);
    choice.inputs.resize(node.inputs.size());
    return choice;
  }

  int64_t PackedSize(const Packing& packing, DType dtype, const Ints& shape) const override {
    return PackerFor(packing, dtype, shape).bytes();
  }

  void Pack(const Packing& packing, const Tensor& value, std::byte* destination) const override {
    const Packer packer = PackerFor(packing, value.dtype(), value.shape());
    if (value.dtype() != DType::kF32) return packer.PackCodes(value.data(), destination);
    packer.Pack(value.values<float>().data(), As<float>(destination));
  }

  std::optional<PackedLayout> LayoutOf(const Packing& packing, const Ints& shape) const override {
    return PanelLayout(packing, shape);
  }

  PackingCuts CutsOf(const Packing& packing, const Ints& shape) const override {
    return PanelCuts(packing, shape);
  }
};

}  // namespace

const Target& CpuTarget() {
  static const absl::NoDestructor<Cpu> target;
  return *target;
}

}  // namespace thimble
