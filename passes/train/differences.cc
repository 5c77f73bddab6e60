#include "passes/train/differences.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <variant>

#include "absl/log/check.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "passes/train/gradients.h"

namespace thimble {
namespace {

DType InDouble(DType dtype) { return IsFloat(dtype) ? DType::kF64 : dtype; }

// Reading bits, and casting to or from a compact type, work only in the types as they are.
bool KeepsItsTypes(const Graph& graph, const Node& node) {
  if (node.op != Op::kMap) return false;
  const auto is_compact = [&](ValueId x) { return IsCompact(graph.type(x).dtype); };
  return std::ranges::any_of(node.inputs, is_compact) ||
         std::ranges::any_of(node.attributes.GetProgram("program").code, [](const auto& step) {
           return step.op == ScalarOp::kBitcast || IsCompact(step.type);
         });
}

void Widen(Attribute& attribute) {
  if (auto* program = std::get_if<ScalarProgram>(&attribute)) {
    for (ScalarInstruction& step : program->code) step.type = InDouble(step.type);
  } else if (auto* constant = std::get_if<Constant>(&attribute)) {
    const Tensor wide = thimble::InDouble(*constant->Load());
    *constant =
        constant->is_literal() ? Constant::Literal(wide) : Constant::Weight(constant->name(), wide);
  }
}

}  // namespace

Tensor InDouble(const Tensor& tensor) {
  if (!IsFloat(tensor.dtype())) return tensor;
  const ScalarProgram cast = ScalarProgram::Of(ScalarOp::kCast, InDouble(tensor.dtype()));
  return *EvaluateOp(Op::kMap, {{"program", cast}}, {tensor});
}

Graph InDouble(const Graph& graph) {
  Graph wide;
  wide.requirements = graph.requirements;
  Builder b(wide);
  std::vector<ValueId> mapped(graph.value_count());
  for (const auto& [name, x] : graph.inputs()) {
    mapped[Index(x)] = b.Input(name, {InDouble(graph.type(x).dtype), graph.shape(x)});
  }
  for (const Node& node : graph.nodes()) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& x : inputs) x = mapped[Index(x)];
    if (KeepsItsTypes(graph, node)) {
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = b.Cast(inputs[i], graph.type(node.inputs[i]).dtype);
      mapped[Index(node.output())] = b.Cast(b.Emit(node.op, std::move(inputs), node.attributes),
                                            InDouble(graph.type(node.output()).dtype));
      continue;
    }
    Attributes attributes;
    for (Attributes::Entry entry : node.attributes) {
      Widen(entry.second);
      attributes.Set(entry.first, std::move(entry.second));
    }
    mapped[Index(node.output())] = b.Emit(node.op, std::move(inputs), std::move(attributes));
  }
  for (const auto& [name, y] : graph.outputs) b.Output(name, mapped[Index(y)]);
  CHECK_OK(b.status());
  return wide;
}

std::optional<double> Slope(absl::FunctionRef<double(double)> f) {
  constexpr double kStep = 1e-6;
  const double here = f(0);
  if (std::abs(here) > 1e4) return std::nullopt;
  const double left = (here - f(-kStep)) / kStep;
  const double right = (f(kStep) - here) / kStep;
  // In the middle of a jump, as sign has at 0, the two sides agree.
  const bool jumps = std::abs(left) * kStep > 1e-2;
  if (jumps || !(std::abs(left - right) <= 1e-3 * (1 + std::abs(left)))) return std::nullopt;
  return (left + right) / 2;
}

Tensor Moved(const Tensor& x, const Tensor& direction, double t) {
  Tensor moved = x.Clone();
  for (int64_t i = 0; i < x.size(); ++i) moved.values<double>()[i] += t * direction.GetAsDouble(i);
  return moved;
}

double Dot(const Tensor& a, const Tensor& b) {
  CHECK(a.shape() == b.shape());
  const absl::Span<const double> left = a.values<double>();
  return std::inner_product(left.begin(), left.end(), b.values<double>().begin(), 0.0);
}

Comparisons CheckGradients(const Graph& graph, const std::vector<Tensor>& inputs, uint64_t seed) {
  const Tensor dy = RandomTensor(DType::kF64, Evaluate(graph, inputs)->front().shape(), seed);
  Graph backward = graph;
  const ValueId y = std::exchange(backward.outputs, {})[0].value;
  std::vector<ValueId> sources;
  sources.reserve(inputs.size());
  for (const Port& input : graph.inputs()) sources.push_back(input.value);
  const auto added = AddGradients(backward, y, backward.AddInput("dy", graph.type(y)), sources);
  CHECK_OK(added.status());
  for (const ValueId gradient : *added) backward.outputs.push_back({"", gradient});
  std::vector<Tensor> with_dy = inputs;
  with_dy.push_back(dy);
  const std::vector<Tensor> gradients = Evaluate(backward, with_dy).value();

  Comparisons counts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != DType::kF64) continue;
    const Tensor direction = RandomTensor(DType::kF64, inputs[i].shape(), seed + 100);
    const std::optional<double> slope = Slope([&](double t) {
      std::vector<Tensor> moved = inputs;
      moved[i] = Moved(inputs[i], direction, t);
      const absl::StatusOr<std::vector<Tensor>> outputs = Evaluate(graph, moved);
      return outputs.ok() ? Dot(outputs->front(), dy) : NAN;
    });
    ++(slope ? counts.made : counts.at_kinks);
    if (!slope) continue;
    EXPECT_NEAR(Dot(gradients[i], direction), *slope, 1e-5 * (1 + std::abs(*slope)))
        << "for input '" << graph.inputs()[i].name << "'";
  }
  return counts;
}

}  // namespace thimble
