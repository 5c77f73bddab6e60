#include "passes/train/optimizer.h"

#include "ir/testing/tensors.h"
#include "passes/train/testing.h"

namespace thimble {
namespace {

using enum OptimizerSpec::Kind;

// The loss is mean(a * a * b) * x.
StepRunner StepWith(const OptimizerSpec& optimizer, bool accumulates = false) {
  StepRunner step(*StepOf(R"(input %x: f64[] %a = constant {value=weight a f64[2] [1, -2]}
      %s = mul(%a, %a) %p = mul(%s, weight b f64[1] 0.5) %y = mul(%p, %x) output y %y)",
                          {.loss = {.kind = LossSpec::Kind::kModelOutput},
                           .optimizer = optimizer,
                           .accumulates = accumulates}));
  step["x"] = Tensor::Scalar(DType::kF64, 1);
  step[kLearningRateInput] = Tensor::Scalar(DType::kF32, 0.125);
  return step;
}

struct Case {
  OptimizerSpec optimizer;
  double a0, a1, b;  // After three updates by torch.optim, with clip_grad_norm_ before each.
};

constexpr Case kCases[] = {
    {{}, 0.9255018085, -1.8510036170, -0.3490926772},
    {{.momentum = 0.9, .weight_decay = 0.1}, 0.7633497918, -1.5266995836, -1.0841388551},
    {{.momentum = 0.9, .nesterov = true, .weight_decay = 0.1, .clip_norm = 2.25},
     0.8599033519,
     -1.7198067038,
     -1.4281299662},
    {{.kind = kAdamW}, 0.6406137661, -1.6371779615, 0.1282577342},
    {{.kind = kAdamW,
      .beta1 = 0.5,
      .beta2 = 0.75,
      .epsilon = 0.01,
      .weight_decay = 0.1,
      .clip_norm = 2.25},
     0.6251509592,
     -1.5783774521,
     0.1162614558},
};

TEST(Optimizer, FollowsPyTorchWithOneBatchOrTwoToAnUpdate) {
  for (const Case& c : kCases) {
    for (const bool accumulates : {false, true}) {
      StepRunner step = StepWith(c.optimizer, accumulates);
      for (int update = 1; update <= 3; ++update) {
        if (c.optimizer.kind == kAdamW) step[kStepInput] = Tensor::Scalar(DType::kI64, update);
        if (accumulates) {
          step["x"] = Tensor::Scalar(DType::kF64, -2);
          step[kApplyInput] = Tensor::Scalar(DType::kBool, 0);
          ASSERT_EQ(step.Run().status(), absl::OkStatus());
          step["x"] = Tensor::Scalar(DType::kF64, 3);
          step[kApplyInput] = Tensor::Scalar(DType::kBool, 1);
        }
        ASSERT_EQ(step.Run().status(), absl::OkStatus());
      }
      EXPECT_TRUE(AllClose({step.Parameter("a"), step.Parameter("b")},
                           {Tensor::Of<double>({2}, {c.a0, c.a1}), Tensor::Of<double>({1}, {c.b})},
                           1e-9));
    }
  }
}

TEST(Optimizer, TakesOneMapForEachTensorThatItWrites) {
  for (const Case& c : kCases) {
    const StepRunner step = StepWith(c.optimizer);
    const Graph& graph = step.graph();
    const auto writes_a = [&](const Node& node) {
      return node.role == Role::kUpdate && graph.shape(node.output()) == Shape{2};
    };
    EXPECT_EQ(2 * std::ranges::count_if(graph.nodes(), writes_a), graph.state.size());
  }
}

TEST(Optimizer, RefusesSettingsOutOfRange) {
  EXPECT_EQ(CheckOptimizer({.beta2 = 1}).message(),
            "beta2 is 1, but must be at least 0 and below 1");
  EXPECT_EQ(CheckOptimizer({.momentum = -1}).message(),
            "the momentum is -1, but must be at least 0 and finite");
  EXPECT_EQ(CheckOptimizer({.nesterov = true}).message(),
            "Nesterov's method needs SGD with a momentum");
}

}  // namespace
}  // namespace thimble
