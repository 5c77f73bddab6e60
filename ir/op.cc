#include "ir/op.h"

#include <algorithm>
#include <limits>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "ir/op_types.h"
#include "ir/status.h"

namespace thimble {
namespace {

// In the order of Op.
const std::vector<OpInfo>& Table() {
  using enum AttributeKind;
  constexpr int kMany = std::numeric_limits<int>::max();
  constexpr AttributeSpec kAxis = {"axis", kInt};
  constexpr AttributeSpec kKind = {"kind", kString};
  constexpr AttributeSpec kWindow = {"window", kInts};
  constexpr AttributeSpec kStrides = {"strides", kInts};
  constexpr AttributeSpec kDilations = {"dilations", kInts};
  constexpr AttributeSpec kLow = {"low", kDims};
  constexpr AttributeSpec kHigh = {"high", kDims};
  constexpr AttributeSpec kChannelsLast = {"channels_last", kInt, true};
  constexpr AttributeSpec kEpilogue = {"epilogue", kProgram, true};
  constexpr AttributeSpec kBlock = {"block", kInt, true};
  constexpr AttributeSpec kGroups = {"groups", kInt};
  constexpr AttributeSpec kEpsilon = {"epsilon", kFloat};
  constexpr AttributeSpec kCenter = {"center", kInt, true};
  constexpr AttributeSpec kScale = {"scale", kFloat};
  constexpr AttributeSpec kZeroNans = {"zero_nans", kInt, true};
  constexpr AttributeSpec kHideAtMost = {"hide_at_most", kFloat, true};
  constexpr AttributeSpec kSymbols = {"symbols", kDims};
  constexpr AttributeSpec kShapes = {"shapes", kDims};
  static const absl::NoDestructor<std::vector<OpInfo>> table({
      {"constant", 0, 0, {{"value", kConstant}}, InferConstant},
      {"dims", 0, 0, {{"values", kDims}}, InferDims},
      {"iota", 0, 0, {{"size", kDims}}, InferIota},
      {"map", 1, kMaxScalarInputs, {{"program", kProgram}, {"deferred", kInt, true}}, InferMap},
      {"reshape", 1, 1, {{"shape", kDims}}, InferReshape},
      {"transpose", 1, 1, {{"perm", kInts}}, InferTranspose},
      {"broadcast", 1, 1, {{"shape", kDims}}, InferBroadcast},
      {"slice", 1, 1, {{"starts", kDims}, {"sizes", kDims}, {"steps", kInts}}, InferSlice},
      {"pad", 2, 2, {kLow, kHigh}, InferPad},
      {"concat", 1, kMany, {kAxis, {"eager", kInt, true}}, InferConcat},
      {"unfold", 1, 1, {kAxis, kWindow, kStrides, kDilations}, InferUnfold},
      {"fold", 1, 1, {kAxis, {"sizes", kDims}, kStrides, kDilations}, InferFold},
      {"gather", 2, kMany, {kAxis}, InferGather},
      {"scatter", 3, kMany, {kAxis, {"combine", kString}}, InferScatter},
      {"reduce", 1, 1, {kKind, {"axes", kInts}}, InferReduce},
      {"scan", 1, 1, {kKind, kAxis}, InferScan},
      {"sort", 1, 1, {kAxis, {"descending", kInt, true}}, InferSort},
      {"matmul", 2, 4, {kBlock, kEpilogue}, InferMatMul},
      {"all_reduce", 1, 1, {}, InferAllReduce},
      {"swap_out", 1, 1, {}, InferSwap},
      {"swap_in", 1, 1, {}, InferSwap},
      {"bind", 1, 1, {kSymbols}, InferBind},
      {"if", 1, kMany, {kSymbols, kShapes, {"then", kBody}, {"else", kBody}}, InferIf},
      {"while",
       0,
       kMany,
       {kSymbols,
        kShapes,
        {"carried", kInt},
        {"trips", kDims, true},
        {"conditional", kInt, true},
        {"body", kBody}},
       InferWhile},
      {"result", 1, 1, {{"index", kInt}, {"type", kString}, {"shape", kDims}}, InferResult},
      {"conv",
       2,
       4,
       {kStrides, kDilations, kLow, kHigh, kGroups, kChannelsLast, kBlock, kEpilogue},
       InferConv},
      {"pool",
       1,
       1,
       {kKind, kWindow, kStrides, kDilations, kLow, kHigh, kChannelsLast, kEpilogue},
       InferPool},
      {"softmax", 1, 1, {}, InferRowwise},
      {"norm", 1, 1, {kEpsilon, kCenter, kEpilogue}, InferRowwise},
      {"attention", 3, 4, {kScale, kZeroNans, kHideAtMost}, InferAttention},
      {"map_reduce",
       1,
       kMaxScalarInputs,
       {{"program", kProgram}, kKind, {"axes", kInts}},
       InferMapReduce},
      {"conv_input_grad",
       2,
       2,
       {{"sizes", kDims}, kStrides, kDilations, kLow, kHigh, kGroups, kChannelsLast, kEpilogue},
       InferConvInputGrad},
      {"conv_filter_grad",
       2,
       2,
       {kWindow, kStrides, kDilations, kLow, kHigh, kGroups, kChannelsLast},
       InferConvFilterGrad},
      {"pool_grad",
       2,
       2,
       {kKind, kWindow, kStrides, kDilations, kLow, kHigh, kChannelsLast},
       InferPoolGrad},
      {"norm_grad", 2, 2, {kEpsilon, kCenter, kEpilogue}, InferNormGrad},
      {"attention_grad", 4, 5, {kScale, kZeroNans, kHideAtMost}, InferAttentionGrad},
  });
  return *table;
}

absl::Status CheckAttributes(const OpInfo& info, const Attributes& attributes) {
  for (const auto& [key, value] : attributes) {
    const auto spec = std::ranges::find(info.attributes, key, &AttributeSpec::key);
    if (spec == info.attributes.end()) return Invalid("there is no attribute '", key, "'");
    if (spec->kind != KindOf(value)) return Invalid("attribute '", key, "' is of the wrong kind");
  }
  for (const AttributeSpec& spec : info.attributes) {
    if (!spec.optional && !attributes.Has(spec.key)) {
      return Invalid("attribute '", spec.key, "' is missing");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorType> Infer(const OpInfo& info, absl::Span<const TensorType> inputs,
                                 const Attributes& attributes) {
  RETURN_IF_ERROR(CheckAttributes(info, attributes));
  const int64_t own = std::ssize(inputs) - EpilogueOperandCount(attributes);
  if (own < info.min_inputs || own > info.max_inputs) return Invalid("wrong number of inputs");
  ASSIGN_OR_RETURN(TensorType result, info.infer(inputs.subspan(0, own), attributes));
  RETURN_IF_ERROR(CheckShape(result.shape));
  if (attributes.Has("epilogue")) {
    std::vector<TensorType> operands = {result};
    operands.insert(operands.end(), inputs.begin() + own, inputs.end());
    ASSIGN_OR_RETURN(const TensorType mapped,
                     InferMap(operands, {{"program", attributes.GetProgram("epilogue")}}));
    if (mapped != result) return Invalid("the epilogue turns ", result, " into ", mapped);
  }
  return result;
}

}  // namespace

const OpInfo& Info(Op op) { return Table()[static_cast<size_t>(op)]; }

std::optional<Op> ParseOp(std::string_view name) {
  const auto found = std::ranges::find(Table(), name, &OpInfo::name);
  if (found == Table().end()) return std::nullopt;
  return static_cast<Op>(found - Table().begin());
}

bool TakesEpilogue(Op op) {
  return std::ranges::count(Info(op).attributes, "epilogue", &AttributeSpec::key) > 0;
}

int EpilogueOperandCount(const Attributes& attributes) {
  if (!attributes.Has("epilogue")) return 0;
  return std::max(attributes.GetProgram("epilogue").input_count - 1, 0);
}

absl::StatusOr<TensorType> InferType(Op op, absl::Span<const TensorType> inputs,
                                     const Attributes& attributes) {
  absl::StatusOr<TensorType> type = Infer(Info(op), inputs, attributes);
  if (type.ok()) return type;
  return WithContext(type.status(), absl::StrCat(Name(op), "(", absl::StrJoin(inputs, ", "), ")"));
}

}  // namespace thimble
