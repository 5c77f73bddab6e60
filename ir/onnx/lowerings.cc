#include "ir/onnx/lowerings.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_split.h"
#include "ir/onnx/supported_ops.h"
#include "ir/status.h"

namespace thimble {
namespace {

OnnxResult Standard(OnnxCall& c) { return c.UseStandardFunction(); }

// The ops whose definitions in the standard use only ops that have lowerings. Listing them keeps
// the slow schema registry out of the search for unsupported ops.
constexpr auto kStandardFunctions = std::to_array<OnnxLowering>({
    {"AffineGrid", Standard, 2, 2, "align_corners"},
    {"BlackmanWindow", Standard, 1, 1, "output_datatype periodic"},
    {"CausalConvWithState", Standard, 2, 4, "activation"},
    {"CenterCropPad", Standard, 2, 2, "axes"},
    {"HammingWindow", Standard, 1, 1, "output_datatype periodic"},
    {"HannWindow", Standard, 1, 1, "output_datatype periodic"},
    {"MeanVarianceNormalization", Standard, 1, 1, "axes", OnnxLowering::kWide},
    {"NegativeLogLikelihoodLoss", Standard, 2, 3, "ignore_index reduction"},
    {"RotaryEmbedding", Standard, 3, 4, "interleaved num_heads rotary_embedding_dim"},
    {"SoftmaxCrossEntropyLoss", Standard, 2, 3, "ignore_index reduction"},
});

using Table = std::map<std::string_view, const OnnxLowering*>;

Table MakeTable() {
  Table table;
  for (const absl::Span<const OnnxLowering> rows : {ElementwiseLowerings(),
                                                    AttentionLowerings(),
                                                    FeatureLowerings(),
                                                    FusedLowerings(),
                                                    FusedAttentionLowerings(),
                                                    OptimizerLowerings(),
                                                    RandomLowerings(),
                                                    RegressorLowerings(),
                                                    SampleLowerings(),
                                                    SignalLowerings(),
                                                    IndexLowerings(),
                                                    MatrixLowerings(),
                                                    NormLowerings(),
                                                    QuantizedLowerings(),
                                                    RecurrentLowerings(),
                                                    ReduceLowerings(),
                                                    ResizeLowerings(),
                                                    ShapeLowerings(),
                                                    ControlLowerings(),
                                                    SelectLowerings(),
                                                    SequenceLowerings(),
                                                    WindowLowerings(),
                                                    absl::MakeConstSpan(kStandardFunctions)}) {
    for (const OnnxLowering& row : rows) table.emplace(row.op, &row);
  }
  return table;
}

}  // namespace

std::set<std::string> SupportedOnnxOps() {
  std::set<std::string> ops = {"Constant"};
  for (const auto& [op, row] : MakeTable()) ops.emplace(op);
  return ops;
}

const OnnxLowering* FindLowering(std::string_view op) {
  static const absl::NoDestructor<Table> table(MakeTable());
  const auto found = table->find(op);
  return found == table->end() ? nullptr : found->second;
}

absl::Status RunLowering(const OnnxLowering& lowering, const OnnxNode& node, OnnxCall& call) {
  if (node.inputs.size() > lowering.max_inputs) {
    return Invalid("takes at most ", lowering.max_inputs, " inputs, but has ", node.inputs.size());
  }
  for (size_t i = 0; i < lowering.min_inputs; ++i) {
    if (!call.Has(i)) return Invalid("input ", i, " is missing");
  }
  if (!TakesContainers(node.op) &&
      !std::ranges::all_of(call.inputs(), [&](ValueId x) { return call.run.IsTensor(x); })) {
    return Invalid("takes tensors, but got a sequence or an empty optional");
  }
  if (node.outputs.empty()) return Invalid("has no output");
  const std::vector<std::string_view> known = absl::StrSplit(lowering.attributes, ' ');
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::count(known, name) == 0) {
      return Unsupported("attribute '", name, "' is not supported");
    }
  }
  const OnnxResult first = lowering.lower(call);
  // The builder's error came first, and may have caused the other.
  RETURN_IF_ERROR(call.b.status());
  RETURN_IF_ERROR(first.status());
  call.Set(0, *first);
  return absl::OkStatus();
}

}  // namespace thimble
