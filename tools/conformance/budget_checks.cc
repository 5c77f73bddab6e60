#include "tools/conformance/budget_checks.h"

#include <memory>
#include <utility>
#include <vector>

#include "backends/executor.h"
#include "exporter/codec.h"
#include "gtest/gtest.h"
#include "ir/random.h"
#include "ir/status.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "passes/lower/lower.h"
#include "passes/lower/pack_weights.h"
#include "passes/memory/fit.h"
#include "passes/memory/replay.h"
#include "passes/memory/swap/swap.h"
#include "passes/pipeline.h"
#include "passes/train/random_model.h"

namespace thimble {
namespace {

constexpr int kThreads = 2;

struct Case {
  Graph graph;
  std::vector<Tensor> inputs;
};

absl::StatusOr<Case> RandomCase(const Target& target, int seed) {
  if (seed % 2 == 0) {
    ASSIGN_OR_RETURN(const auto step, BuildRandomStep(RandomModel(seed, /*in_double=*/false),
                                                      RandomStepSpec(seed), target));
    return Case{step.graph, FirstInputs(step, seed)};
  }
  Case made = {RandomGraph(seed)};
  made.inputs = RandomInputs(made.graph, seed);
  RETURN_IF_ERROR(Optimize(made.graph, target));
  return made;
}

absl::StatusOr<std::shared_ptr<const Program>> Load(const Plan& plan, const Device& device) {
  Program program = {.spill_folder = testing::TempDir(),
                     .account = std::make_shared<MemoryAccount>()};
  ASSIGN_OR_RETURN(const std::string stored, EncodePlan(plan));
  ASSIGN_OR_RETURN(program.plan, DecodePlan(stored));
  ASSIGN_OR_RETURN(program.rules, CheckPlan(program.plan, device.target()));
  ASSIGN_OR_RETURN(const auto weights, HostBlock::Allocate(plan.weight_bytes, nullptr));
  RETURN_IF_ERROR(PackWeights(plan, device.target(), weights->data()));
  if (plan.budget && device.memory().is_host()) {
    ASSIGN_OR_RETURN(program.weights_file,
                     FileBlock::Spill(program.spill_folder, plan.weight_bytes));
    RETURN_IF_ERROR(
        program.weights_file->Write(0, absl::MakeSpan(weights->data(), plan.weight_bytes)));
  } else {
    program.weights = {weights, weights->data()};
  }
  return std::make_shared<const Program>(std::move(program));
}

struct Outcome {
  std::vector<Tensor> outputs;
  int64_t peak_bytes;
};

absl::StatusOr<Outcome> RunTwice(const Plan& plan, const Device& device,
                                 std::vector<Tensor> inputs) {
  ASSIGN_OR_RETURN(const auto program, Load(plan, device));
  ASSIGN_OR_RETURN(std::vector<Tensor> state, AllocateState(*program, device));
  for (size_t i = 0; i < state.size(); ++i) {
    Tensor& input = inputs[plan.signature.state[i].input];
    RETURN_IF_ERROR(input.CopyTo(state[i]));
    input = state[i];
  }
  ASSIGN_OR_RETURN(const auto executor, Executor::Create(program, device, kThreads));
  RETURN_IF_ERROR(executor->Run(inputs).status());
  ASSIGN_OR_RETURN(const auto results, executor->Run(inputs));
  Outcome outcome = {{}, program->account->peak_bytes()};
  for (const Tensor& result : results) {
    ASSIGN_OR_RETURN(outcome.outputs.emplace_back(), result.ToPlain());
  }
  return outcome;
}

absl::StatusOr<bool> Check(const Device& device, int seed) {
  ASSIGN_OR_RETURN(const Case made, RandomCase(device.target(), seed));
  SizedPlan sized;
  ASSIGN_OR_RETURN(const Plan plain, Lower(made.graph, device.target()));
  Graph swapped = made.graph;
  if (seed % 4 == 2) RETURN_IF_ERROR(InsertSwaps(swapped).status());
  ASSIGN_OR_RETURN(sized.plan, Lower(swapped, device.target()));
  ASSIGN_OR_RETURN(sized.plan.bounds, BindSymbols(sized.plan.signature, made.inputs));
  ASSIGN_OR_RETURN(const auto queue, device.OpenQueue({.threads = kThreads}));
  const auto scratch_of = [&](const KernelCall& call) -> absl::StatusOr<int64_t> {
    ASSIGN_OR_RETURN(const auto command, queue->CreateCommand(call));
    return command->scratch_bytes();
  };
  ASSIGN_OR_RETURN(sized.scratch, ScratchBytes(sized.plan, scratch_of));

  Random random(seed);
  ASSIGN_OR_RETURN(const Minimum minimum, MinimumOf(sized));
  const int64_t bytes = minimum.bytes + random.Pick({0, 0, 1, 3}) * kPageBytes;
  ASSIGN_OR_RETURN(Plan plan, FitPlan(sized, bytes, {}));
  plan.budget->bytes = bytes;
  plan.budget->threads = kThreads;
  RETURN_IF_ERROR(Replay(plan, sized.plan, bytes));

  ASSIGN_OR_RETURN(const Outcome expected, RunTwice(plain, device, made.inputs));
  ASSIGN_OR_RETURN(const Outcome actual, RunTwice(plan, device, made.inputs));
  EXPECT_TRUE(actual.outputs == expected.outputs);
  // A device has copies of the inputs.
  int64_t allowed = bytes;
  for (const Tensor& input : made.inputs)
    allowed += device.memory().is_host() ? 0 : input.byte_size();
  EXPECT_LE(actual.peak_bytes, allowed);
  return ForecastRun(plan, {}).bytes_written > 0;
}

}  // namespace

bool CheckRandomBudget(const Device& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const absl::StatusOr<bool> wrote = Check(device, seed);
  EXPECT_EQ(wrote.status(), absl::OkStatus());
  return wrote.value_or(false);
}

}  // namespace thimble
