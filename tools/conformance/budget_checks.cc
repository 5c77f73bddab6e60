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
  const auto scratch_of = [&](const KernelCall& call) { return queue->ScratchBytes(call); };
  ASSIGN_OR_RETURN(sized.scratch, FindScratchLimits(sized.plan, scratch_of));
  // Another method would round differently.
  for (Ints& methods : sized.scratch) methods.resize(1);
  sized.alignment = SlotAlignment(device.memory().is_host());

  Random random(seed);
  ASSIGN_OR_RETURN(const Fitter fitter, Fitter::Create(sized, {}));
  const int64_t bytes = fitter.minimum().bytes + random.Pick({0, 0, 1, 3}) * kPageBytes;
  ASSIGN_OR_RETURN(const Arrangement arrangement, fitter.Arrange(bytes));
  Plan plan = fitter.Write(arrangement);
  plan.budget->bytes = bytes;
  plan.budget->threads = kThreads;
  RETURN_IF_ERROR(Replay(plan, sized.plan, bytes));

  ASSIGN_OR_RETURN(const Outcome expected, RunTwice(plain, device, made.inputs));
  ASSIGN_OR_RETURN(const Outcome actual, RunTwice(plan, device, made.inputs));
  EXPECT_TRUE(actual.outputs == expected.outputs);
  // A device has copies of the inputs, and a page of words for errors.
  int64_t allowed = bytes + (device.memory().is_host() ? 0 : 1024);
  for (const Tensor& input : made.inputs)
    allowed += device.memory().is_host() ? 0 : input.byte_size();
  EXPECT_LE(actual.peak_bytes, allowed);
  return ForecastRun(plan, {}).bytes_written > 0;
}

absl::StatusOr<int> CheckLimits(const Device& device, int seed) {
  ASSIGN_OR_RETURN(const Case made, RandomCase(device.target(), seed));
  ASSIGN_OR_RETURN(Plan plan, Lower(made.graph, device.target()));
  ASSIGN_OR_RETURN(plan.bounds, BindSymbols(plan.signature, made.inputs));
  Random random(seed);
  for (auto& [name, bound] : plan.bounds) bound = random.Int(8, 1 << random.Int(4, 14));
  if (!CheckRequirements(plan.signature.requirements, plan.bounds).ok()) return 0;
  ASSIGN_OR_RETURN(const auto queue, device.OpenQueue({.threads = kThreads}));
  const auto scratch_of = [&](const KernelCall& call) { return queue->ScratchBytes(call); };
  const absl::StatusOr<std::vector<Ints>> found = FindScratchLimits(plan, scratch_of);
  // OpenCL refuses bounds at which a step spans 2^31 elements.
  if (!device.memory().is_host() && absl::IsOutOfRange(found.status())) return 0;
  ASSIGN_OR_RETURN(const std::vector<Ints> limits, found);
  int vetoes = 0;
  for (int trial = 0; trial < 4; ++trial) {
    DimValues dims = plan.bounds;
    for (auto& [name, size] : dims) size = random.Int(1, size >> random.Int(0, 3));
    if (!CheckRequirements(plan.signature.requirements, dims).ok()) continue;
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      ASSIGN_OR_RETURN(BoundCall bound, BindCall(plan, plan.steps[i], dims));
      if (bound.is_empty()) continue;
      ASSIGN_OR_RETURN(const int64_t wanted, scratch_of(bound.call));
      for (const int64_t limit : limits[i]) {
        bound.call.scratch_limit = limit;
        ASSIGN_OR_RETURN(const int64_t taken, scratch_of(bound.call));
        EXPECT_LE(taken, limit) << bound.call.kernel << " with " << ToString(dims);
        vetoes += wanted > limit ? 1 : 0;
      }
    }
  }
  return vetoes;
}

}  // namespace

int CheckRandomScratchLimits(const Device& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const absl::StatusOr<int> vetoes = CheckLimits(device, seed);
  EXPECT_EQ(vetoes.status(), absl::OkStatus());
  return vetoes.value_or(0);
}

bool CheckRandomBudget(const Device& device, int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const absl::StatusOr<bool> wrote = Check(device, seed);
  EXPECT_EQ(wrote.status(), absl::OkStatus());
  return wrote.value_or(false);
}

}  // namespace thimble
