#include "passes/match.h"

#include <cmath>
#include <cstring>

namespace thimble {
namespace {

double RelativeTolerance(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return 1e-14;
    case DType::kF16:
      return 2e-3;
    case DType::kBF16:
      return 1.6e-2;
    default:
      return 1e-6;
  }
}

}  // namespace

const ScalarProgram* ProgramOf(const Node& node) {
  const char* key = node.op == Op::kMap ? "program" : "epilogue";
  return std::get_if<ScalarProgram>(node.attributes.Find(key));
}

std::vector<ValueId> ProgramInputs(const Node& node) {
  if (node.op == Op::kMap) return node.inputs;
  std::vector<ValueId> inputs = {node.output()};
  inputs.insert(inputs.end(), node.inputs.end() - EpilogueOperandCount(node.attributes),
                node.inputs.end());
  return inputs;
}

std::optional<ScalarOp> ScalarOpOf(const Node& node) {
  if (node.op != Op::kMap) return std::nullopt;
  const ScalarProgram& program = node.attributes.GetProgram("program");
  const ScalarInstruction& first = program.code.front();
  if (program.code.size() != 1 || program.input_count != Arity(first.op)) return std::nullopt;
  for (int i = 0; i < program.input_count; ++i) {
    if (first.args[i] != i) return std::nullopt;
  }
  return first.op;
}

const Node* MatchMap(const Editor& editor, ValueId x, ScalarOp op) {
  const Node* node = editor.Producer(x);
  return node != nullptr && ScalarOpOf(*node) == op ? node : nullptr;
}

const Node* MatchReduce(const Editor& editor, ValueId x, std::string_view kind) {
  const Node* node = editor.Producer(x, Op::kReduce);
  return node != nullptr && node->attributes.GetString("kind") == kind ? node : nullptr;
}

std::optional<double> MatchScalar(Editor& editor, ValueId x) {
  if (const Node* broadcast = editor.Producer(x, Op::kBroadcast)) x = broadcast->inputs[0];
  if (!editor.IsConstant(x)) return std::nullopt;
  const Node* leaf = editor.Producer(x, Op::kConstant);
  const bool is_literal = leaf != nullptr && leaf->attributes.GetConstant("value").is_literal();
  if (!is_literal && ElementCount(editor.shape(x)) != 1) return std::nullopt;
  const Tensor* value = editor.Peek(x);
  if (value == nullptr || value->size() == 0) return std::nullopt;
  // All elements are equal if shifting them by one changes nothing.
  const int64_t width = ByteSize(value->dtype());
  if (std::memcmp(value->data(), value->data() + width, value->byte_size() - width) != 0) {
    return std::nullopt;
  }
  return value->GetAsDouble(0);
}

std::optional<WithScalar> MatchWithScalar(Editor& editor, ValueId x, ScalarOp op) {
  const Node* node = MatchMap(editor, x, op);
  if (node == nullptr) return std::nullopt;
  for (const int side : {0, 1}) {
    if (editor.shape(node->inputs[side]) != editor.shape(x)) continue;
    if (const std::optional<double> scalar = MatchScalar(editor, node->inputs[1 - side])) {
      return WithScalar{node->inputs[side], *scalar};
    }
  }
  return std::nullopt;
}

std::optional<WithScalar> MatchScaled(Editor& editor, ValueId x) {
  if (!IsFloat(editor.dtype(x))) return std::nullopt;
  std::optional<WithScalar> scaled = MatchWithScalar(editor, x, ScalarOp::kMul);
  if (const Node* div = MatchMap(editor, x, ScalarOp::kDiv)) {
    const std::optional<double> divisor = MatchScalar(editor, div->inputs[1]);
    if (divisor && editor.shape(div->inputs[0]) == editor.shape(x)) {
      scaled = {div->inputs[0], 1 / *divisor};
    }
  }
  return scaled && std::isnormal(scaled->scalar) ? scaled : std::nullopt;
}

bool NearlyEqual(double a, double b, DType dtype) {
  return std::abs(a - b) <= RelativeTolerance(dtype) * std::abs(b);
}

}  // namespace thimble
