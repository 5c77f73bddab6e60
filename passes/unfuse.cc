#include "passes/unfuse.h"

#include <utility>
#include <vector>

#include "ir/rules/blocks.h"
#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

ValueId EmitEach(Builder& builder, const ScalarProgram& program, std::vector<ValueId> registers) {
  for (const ScalarInstruction& instruction : program.code) {
    std::vector<ValueId> operands(Arity(instruction.op));
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = registers[instruction.args[i]];
    registers.push_back(
        builder.Map(ScalarProgram::Of(instruction.op, instruction.type), std::move(operands)));
  }
  return registers.back();
}

// map{deferred}(x) => map(x)
ValueId Undefer(Editor& editor, const Node& node) {
  if (!node.attributes.Has("deferred")) return kNoValue;
  return editor.Emit(Op::kMap, node.inputs, {{"program", node.attributes.GetProgram("program")}});
}

}  // namespace

// map{f(g($0))}(x) => f(g(x)), and op{epilogue = f}(x) => f(op(x))
ValueId UnfuseNode(Builder& builder, const Node& node) {
  ValueId result = kNoValue;
  if (node.op == Op::kMap && !ScalarOpOf(node)) {
    result = EmitEach(builder, node.attributes.GetProgram("program"), node.inputs);
  } else if (node.attributes.Has("epilogue")) {
    const auto operands = node.inputs.end() - EpilogueOperandCount(node.attributes);
    Attributes own = node.attributes;
    own.Erase("epilogue");
    std::vector<ValueId> registers = {builder.Emit(node.op, {node.inputs.begin(), operands}, own)};
    registers.insert(registers.end(), operands, node.inputs.end());
    result = EmitEach(builder, node.attributes.GetProgram("epilogue"), std::move(registers));
  } else if (HasNarrowWeights(node.attributes)) {
    result = WidenWeights(builder, node);
  } else {
    return kNoValue;
  }
  // A program may ignore the operand that gives the result its shape.
  return builder.Broadcast(result, builder.shape(node.output()));
}

absl::StatusOr<bool> Unfuse(Graph& graph) {
  return Editor(graph).Run({UnfuseNode, Undefer}, Editor::Reach::kAll);
}

}  // namespace thimble
