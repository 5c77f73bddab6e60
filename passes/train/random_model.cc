#include "passes/train/random_model.h"

#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "ir/builder.h"
#include "ir/random.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "passes/train/differences.h"

namespace thimble {
namespace {

// A tensor that broadcasts to `x`.
Tensor RandomLike(const Builder& b, ValueId x, Random& random) {
  Ints shape;
  for (const Dim& size : b.shape(x)) shape.push_back(size.is_static() ? size.value() : 1);
  return RandomTensor(b.dtype(x), shape, random.Bits());
}

}  // namespace

TrainableModel RandomModel(uint64_t seed, bool in_double) {
  const Graph source = in_double ? InDouble(RandomGraph(seed)) : RandomGraph(seed);
  Random random(seed);
  TrainableModel model;
  model.graph.requirements = source.requirements;
  Builder b(model.graph);
  b.SetOrigins({{"model", "Random"}});
  std::vector<ValueId> mapped(source.value_count());
  for (const auto& [name, value] : source.inputs()) {
    const TensorType& type = source.type(value);
    ValueId& x = mapped[Index(value)] = b.Input(name, type);
    if (!IsFloat(type.dtype)) continue;
    const ValueId offset = b.Const(Constant::Weight(name + ".offset", RandomLike(b, x, random)));
    x = b.Add(x, b.Mul(offset, b.ScalarLike(x, 0.125)));
  }
  for (const Node& node : source.nodes()) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& x : inputs) x = mapped[Index(x)];
    mapped[Index(node.output())] = b.Emit(node.op, std::move(inputs), node.attributes);
  }
  const DType dtype = in_double ? DType::kF64 : DType::kF32;
  ValueId loss = b.Const(Constant::Weight("loss.offset", Tensor::Scalar(dtype, 1)));
  for (const Port& output : source.outputs) {
    ValueId y = mapped[Index(output.value)];
    if (!IsFloat(b.dtype(y))) continue;
    // Clamped, as a result may be infinite, and curved, so that its elements' gradients differ.
    y = b.Cast(b.Select(b.Map(ScalarOp::kLess, {b.Map(ScalarOp::kAbs, {y}), b.ScalarLike(y, 100)}),
                        y, b.ScalarLike(y, 0)),
               dtype);
    y = b.Map(ScalarOp::kSin, {b.Add(y, b.Literal(RandomLike(b, y, random)))});
    loss = b.Add(loss, b.Reshape(b.rank(y) > 0 ? b.Reduce("sum", y, Axes(b.rank(y))) : y, {}));
  }
  b.Output("loss", loss);
  CHECK_OK(b.status());
  return model;
}

StepSpec RandomStepSpec(uint64_t seed) {
  Random random(seed);
  StepSpec spec = {.loss = {.kind = LossSpec::Kind::kModelOutput}};
  OptimizerSpec& optimizer = spec.optimizer;
  if (random.OneIn(2)) {
    optimizer.kind = OptimizerSpec::Kind::kAdamW;
    // A small one would blow up the rounding noise of a gradient that is 0.
    optimizer.epsilon = 0.5;
  } else if (!random.OneIn(3)) {
    optimizer.momentum = 0.75;
    optimizer.nesterov = random.OneIn(2);
  }
  optimizer.weight_decay = random.Pick({0.0, 0.25});
  optimizer.clip_norm = random.Pick({0.0, 0.0, 0.5});
  spec.accumulates = random.OneIn(3);
  spec.processes = random.Pick({1, 1, 2});
  return spec;
}

absl::StatusOr<TrainingStep> BuildRandomStep(const TrainableModel& model, StepSpec spec,
                                             const Target& target) {
  while (true) {
    absl::StatusOr<TrainingStep> step = BuildTrainingStep(model, spec, target);
    const std::vector<std::string> parts =
        absl::StrSplit(step.status().message(), "has no gradient, so the weight '");
    if (parts.size() < 2) return step;
    spec.frozen.push_back(parts[1].substr(0, parts[1].find('\'')));
  }
}

std::vector<Tensor> FirstInputs(const TrainingStep& step, uint64_t seed) {
  std::vector<Tensor> inputs = RandomInputs(step.graph, seed);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = step.graph.inputs()[i].name;
    if (const auto initial = step.initial.find(name); initial != step.initial.end()) {
      inputs[i] = initial->second.Load()->Clone();
    } else if (name == kLossScaleInput || name == kStepInput || name == kApplyInput) {
      inputs[i] = Tensor::Scalar(inputs[i].dtype(), 1);
    } else if (name == kLearningRateInput) {
      inputs[i] = Tensor::Scalar(DType::kF32, 0x1p-6);
    } else if (name.starts_with("thimble/")) {
      inputs[i] = *Tensor::Zeros(inputs[i].dtype(), inputs[i].shape());
    }
  }
  return inputs;
}

}  // namespace thimble
