#include "passes/testing.h"

#include <algorithm>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "passes/pipeline.h"

namespace thimble {
namespace {

std::string Call(std::string_view name, absl::Span<const std::string> arguments) {
  return absl::StrCat(name, "(", absl::StrJoin(arguments, ", "), ")");
}

std::string Apply(const ScalarProgram& program, std::vector<std::string> registers) {
  for (const ScalarInstruction& step : program.code) {
    std::vector<std::string> arguments(Arity(step.op));
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = registers[step.args[i]];
    registers.push_back(Call(Name(step.op), arguments));
  }
  return registers.back();
}

std::string Expression(const Graph& graph, ValueId x) {
  const Node* node = graph.producer(x);
  if (node == nullptr) return std::ranges::find(graph.inputs(), x, &Port::value)->name;
  if (node->op == Op::kConstant && graph.shape(x).empty()) {
    const Constant& value = node->attributes.GetConstant("value");
    if (value.is_literal()) return absl::StrCat(value.Load()->GetAsDouble(0));
  }
  if (graph.value(x).is_constant) return "c";
  std::vector<std::string> inputs;
  inputs.reserve(node->inputs.size());
  for (const ValueId input : node->inputs) inputs.push_back(Expression(graph, input));
  if (node->op == Op::kMap) {
    const ScalarProgram& program = node->attributes.GetProgram("program");
    std::string text = Apply(program, inputs);
    return program.code.size() == 1 ? text : "[" + text + "]";
  }
  if (!node->attributes.Has("epilogue")) return Call(Name(node->op), inputs);
  const auto operands = inputs.end() - EpilogueOperandCount(node->attributes);
  std::vector<std::string> registers = {
      Call(Name(node->op), std::vector(inputs.begin(), operands))};
  registers.insert(registers.end(), operands, inputs.end());
  return "[" + Apply(node->attributes.GetProgram("epilogue"), registers) + "]";
}

bool IsStep(const Graph& graph, const Node& node, Op op) {
  return node.op == op && !graph.value(node.output()).is_constant;
}

}  // namespace

bool FakeTarget::AcceptsEpilogue(const Graph&, const Node&, const ScalarProgram& epilogue,
                                 absl::Span<const ValueId>) const {
  return epilogue.code.size() <= max_epilogue;
}

absl::StatusOr<KernelChoice> FakeTarget::ChooseKernel(const Graph&, const Node&) const {
  return absl::UnimplementedError("the fake target has no kernels");
}

Graph Parse(std::string_view text) {
  absl::StatusOr<Graph> graph = ParseGraph(text);
  CHECK_OK(graph.status()) << "in:\n" << text;
  return *std::move(graph);
}

Graph Rewritten(std::string_view passes, std::string_view text, const FakeTarget& target) {
  const Graph original = Parse(text);
  Graph graph = original;
  std::vector<std::string> names = absl::StrSplit(passes, ',');
  if (passes == "all") names = DefaultPipeline();
  CHECK_OK(RunPasses(graph, target, names, {.verify_each = true})) << "in:\n" << text;
  for (const uint64_t seed : {1, 2}) {
    const std::vector<Tensor> inputs = RandomInputs(original, seed);
    const absl::StatusOr<std::vector<Tensor>> expected = Evaluate(original, inputs);
    const absl::StatusOr<std::vector<Tensor>> actual = Evaluate(graph, inputs);
    CHECK_OK(expected.status()) << "in:\n" << text;
    CHECK_OK(actual.status()) << "in:\n" << PrintGraph(graph);
    const bool is_narrow = expected->front().dtype() == DType::kF16;
    EXPECT_TRUE(AllClose(*actual, *expected, is_narrow ? 4e-3 : 1e-5)) << PrintGraph(graph);
  }
  return graph;
}

std::string Outline(const Graph& graph) {
  return absl::StrJoin(graph.outputs, "; ", [&](std::string* text, const Port& output) {
    *text += Expression(graph, output.value);
  });
}

bool Fires(std::string_view pass, std::string_view text, const FakeTarget& target) {
  Graph graph = Parse(text);
  const std::string before = PrintGraph(graph);
  const auto found = std::ranges::find(AllPasses(), pass, &Pass::name);
  CHECK(found != AllPasses().end()) << pass;
  const absl::StatusOr<bool> changed = found->run(graph, target);
  CHECK_OK(changed.status());
  EXPECT_EQ(*changed, PrintGraph(graph) != before);
  return *changed;
}

int Count(const Graph& graph, Op op) {
  return static_cast<int>(std::ranges::count_if(
      graph.nodes(), [&](const Node& node) { return IsStep(graph, node, op); }));
}

const Node& Find(const Graph& graph, Op op) {
  const auto found = std::ranges::find_if(
      graph.nodes(), [&](const Node& node) { return IsStep(graph, node, op); });
  CHECK(found != graph.nodes().end()) << "no " << Name(op) << " in:\n" << PrintGraph(graph);
  return *found;
}

std::string OriginsOf(const Node& node) {
  return absl::StrJoin(node.origins, " ",
                       [](std::string* text, const Origin& origin) { *text += origin.name; });
}

}  // namespace thimble
