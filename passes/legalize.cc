#include "passes/legalize.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/rules/decompose.h"
#include "ir/status.h"
#include "passes/editor.h"
#include "passes/match.h"
#include "passes/unfuse.h"

namespace thimble {
namespace {

// Adds the types that `program` computes in, given the types of its inputs. A cast needs none.
void AddProgramTypes(const ScalarProgram& program, std::vector<DType> registers,
                     std::vector<DType>& types) {
  for (const ScalarInstruction& step : program.code) {
    if (step.op != ScalarOp::kCast) types.push_back(registers[step.args[Arity(step.op) - 1]]);
    registers.push_back(step.type);
  }
}

// Whether an op other than a map does more than move the elements of its first input.
bool Computes(const Node& node) {
  switch (node.op) {
    case Op::kScatter:
      return node.attributes.GetString("combine") != "replace";
    case Op::kFold:
    case Op::kReduce:
    case Op::kScan:
    case Op::kSort:
    case Op::kMatMul:
      return true;
    default:
      return IsComposite(node.op);
  }
}

// A type that `node` computes in and the target does not.
std::optional<DType> MissingType(const Editor& editor, const Node& node, const Target& target) {
  std::vector<DType> types;
  if (Computes(node)) types.push_back(editor.dtype(node.inputs[0]));
  if (const ScalarProgram* program = ProgramOf(node)) {
    std::vector<DType> inputs;
    for (const ValueId x : ProgramInputs(node)) inputs.push_back(editor.dtype(x));
    AddProgramTypes(*program, inputs, types);
  }
  const auto missing = std::ranges::find_if(types, [&](DType t) { return !target.ComputesIn(t); });
  return missing != types.end() ? std::optional(*missing) : std::nullopt;
}

// The casts with which this pass has rounded results to a 16-bit float.
using Roundings = absl::flat_hash_set<ValueId>;

// `x` as it was before this pass rounded it, or kNoValue.
ValueId Unrounded(Editor& editor, ValueId x, const Roundings& roundings, int depth = 0) {
  constexpr int kMaxViews = 8;
  const Node* node = editor.Producer(x);
  if (node == nullptr || depth > kMaxViews) return kNoValue;
  if (roundings.contains(x)) return node->inputs[0];
  if (!IsView(node->op)) return kNoValue;
  const ValueId source = Unrounded(editor, node->inputs[0], roundings, depth + 1);
  return source == kNoValue ? kNoValue : editor.Emit(node->op, {source}, node->attributes);
}

// Whether a small change of an operand can make the result jump.
bool Jumps(const Editor& editor, const Node& node) {
  using enum ScalarOp;
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  return !IsFloat(editor.dtype(node.output())) || op == kFloor || op == kCeil || op == kRound ||
         op == kRem || op == kSign || op == kPow;
}

// op(x: f16) => cast(op(cast(x, f32)), f16), where a chain of such ops rounds only at its end
ValueId ComputeInF32(Editor& editor, const Node& node, DType missing, Roundings& roundings) {
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (editor.dtype(input) != missing) continue;
    const ValueId wide = Jumps(editor, node) ? kNoValue : Unrounded(editor, input, roundings);
    input = wide != kNoValue ? wide : editor.Cast(input, DType::kF32);
  }
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  const ValueId result =
      op ? editor.Map(*op, inputs) : editor.Emit(node.op, inputs, node.attributes);
  const ValueId rounded = editor.Cast(result, editor.dtype(node.output()));
  if (rounded != result) roundings.insert(rounded);
  return rounded;
}

ValueId LegalizeNode(Editor& editor, const Node& node, const Target& target, Roundings& roundings) {
  if (editor.IsConstant(node.output())) return kNoValue;
  if (HasNarrowWeights(node.attributes) && !target.ReadsNarrowWeights(editor.graph(), node)) {
    return UnfuseNode(editor, node);
  }
  if (const std::optional<DType> missing = MissingType(editor, node, target)) {
    if (const ValueId split = UnfuseNode(editor, node); split != kNoValue) return split;
    if (*missing == DType::kF16 || *missing == DType::kBF16) {
      return ComputeInF32(editor, node, *missing, roundings);
    }
    return editor.Fail(Unsupported("the ", target.name(), " target cannot compute in ", *missing));
  }
  // composite(x) => its primitives
  const bool declined = IsComposite(node.op) && !target.Claims(editor.graph(), node);
  return declined ? Decompose(editor, node) : kNoValue;
}

}  // namespace

absl::StatusOr<bool> Legalize(Graph& graph, const Target& target) {
  Roundings roundings;
  const auto rule = [&](Editor& editor, const Node& node) {
    return LegalizeNode(editor, node, target, roundings);
  };
  return Editor(graph).Run({rule}, Editor::Reach::kAll);
}

}  // namespace thimble
