#include "passes/memory/fit.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "gmock/gmock.h"
#include "ir/random.h"
#include "ir/status.h"
#include "passes/lower/buffers.h"
#include "passes/lower/views.h"
#include "passes/lower/waits.h"
#include "passes/memory/replay.h"

namespace thimble {
namespace {

using ::testing::HasSubstr;
using Kind = Buffer::Kind;

constexpr int64_t kMiB = 1 << 20;
// Against a swap of one MiB.
constexpr int64_t kCheap = 0;
constexpr int64_t kDear = 1'000'000'000;

// Writes plans by hand, with steps that mean nothing.
class Sketch {
 public:
  int Add(Kind kind, const Dim& bytes) {
    Plan& plan = sized_.plan;
    const TensorInfo port = {"", {DType::kU8, {bytes}}};
    if (kind == Kind::kInput) plan.signature.inputs.push_back(port);
    if (kind == Kind::kWeight) plan.weights.push_back({kNoValue, {}, 0, bytes.value()});
    plan.buffers.push_back({kind, counts_[kind]++, bytes});
    return static_cast<int>(plan.buffers.size()) - 1;
  }

  int State(int64_t bytes) {
    const int buffer = Add(Kind::kInput, bytes);
    sized_.plan.signature.state.push_back({sized_.plan.buffers[buffer].index, 0});
    return buffer;
  }

  int Write(int result, const std::vector<int>& operands, int64_t flops = kDear,
            std::string_view kernel = "work", Ints scratch = {0}) {
    Step step = {.kernel = std::string(kernel),
                 .attributes = {{"axis", int64_t{0}}},
                 .outputs = {Whole(result)},
                 .origins = {{absl::StrCat("s", sized_.plan.steps.size()), "Op"}},
                 .flops = flops};
    for (const int operand : operands) step.inputs.push_back(Whole(operand));
    sized_.plan.steps.push_back(std::move(step));
    sized_.scratch.push_back(std::move(scratch));
    return result;
  }

  int Make(const Dim& bytes, const std::vector<int>& operands, int64_t flops = kDear) {
    return Write(Add(Kind::kTemporary, bytes), operands, flops);
  }

  SizedPlan Finish() {
    AddWaits(sized_.plan);
    sized_.scratch.resize(sized_.plan.steps.size(), {0});
    SetLifetimes(sized_.plan);
    return sized_;
  }

 private:
  View Whole(int buffer) const {
    return DenseView(buffer, {DType::kU8, {sized_.plan.buffers[buffer].bytes}});
  }

  SizedPlan sized_;
  std::map<Kind, int> counts_;
};

absl::StatusOr<Minimum> MinimumOf(const SizedPlan& sized) {
  ASSIGN_OR_RETURN(const Fitter fitter, Fitter::Create(sized, {}));
  return fitter.minimum();
}

absl::StatusOr<Plan> FitPlan(const SizedPlan& sized, int64_t bytes, const Machine& machine) {
  ASSIGN_OR_RETURN(const Fitter fitter, Fitter::Create(sized, machine));
  ASSIGN_OR_RETURN(const Arrangement arrangement, fitter.Arrange(bytes));
  return fitter.Write(arrangement);
}

Plan Fit(const SizedPlan& sized, int64_t bytes, const Machine& machine = {}) {
  absl::StatusOr<Plan> plan = FitPlan(sized, bytes, machine);
  CHECK_OK(plan);
  EXPECT_EQ(Replay(*plan, sized.plan, bytes), absl::OkStatus());
  EXPECT_LE(FootprintOf(*plan).total(), bytes);
  return *std::move(plan);
}

int64_t Count(const Plan& plan, std::string_view kernel) {
  return std::ranges::count(plan.steps, kernel, &Step::kernel);
}

// Layers with a weight of 1 MiB each, and small activations.
SizedPlan Inference(int layers) {
  Sketch sketch;
  int x = sketch.Add(Kind::kInput, 4096);
  for (int i = 0; i < layers; ++i) x = sketch.Make(4096, {x, sketch.Add(Kind::kWeight, kMiB)});
  sketch.Write(sketch.Add(Kind::kOutput, 4096), {x});
  return sketch.Finish();
}

// Each layer keeps two activations of 1 MiB for the way back, and updates a parameter there.
SizedPlan Training(int layers, int64_t second_flops) {
  Sketch sketch;
  std::vector<std::array<int, 3>> kept;
  int x = sketch.Add(Kind::kInput, kMiB);
  for (int i = 0; i < layers; ++i) {
    const int parameter = sketch.State(4096);
    const int first = sketch.Make(kMiB, {x, parameter});
    x = sketch.Make(kMiB, {first}, second_flops);
    kept.push_back({parameter, first, x});
  }
  for (const auto& [parameter, first, second] : std::views::reverse(kept)) {
    x = sketch.Make(kMiB, {sketch.Make(kMiB, {x, second}), first, parameter});
    sketch.Write(parameter, {parameter, x}, kCheap);
  }
  sketch.Write(sketch.Add(Kind::kOutput, 4), {x});
  return sketch.Finish();
}

TEST(FitPlan, LeavesAPlanThatFitsAlone) {
  const SizedPlan sized = Inference(8);
  const Plan plan = Fit(sized, 9 * kMiB);
  EXPECT_EQ(plan.steps.size(), sized.plan.steps.size());
  EXPECT_EQ(FootprintOf(plan).weights, 8 * kMiB);
}

TEST(FitPlan, StreamsOnlyTheWeightsThatDoNotFitAndHidesTheirReading) {
  const SizedPlan sized = Inference(32);
  const Machine machine = {.read_bytes_per_second = 0.5e9, .stolen_share = 0};
  const Forecast forecast = ForecastRun(Fit(sized, 17 * kMiB, machine), machine);
  EXPECT_LE(forecast.bytes_read, 18 * kMiB);
  EXPECT_EQ(forecast.bytes_written, 0);
  EXPECT_LT(forecast.seconds(), 1.02 * ForecastRun(sized.plan, machine).seconds());
}

TEST(FitPlan, ReadsOnlyTheRowsOfAnEmbeddingThatItNeeds) {
  Sketch sketch;
  const int table = sketch.Add(Kind::kWeight, 100 * kMiB);
  sketch.Write(sketch.Add(Kind::kOutput, 4096), {table, sketch.Add(Kind::kInput, 8)}, 0, "gather");
  const SizedPlan sized = sketch.Finish();
  EXPECT_EQ(MinimumOf(sized)->bytes, 4096);
  const Plan plan = Fit(sized, kMiB);
  EXPECT_EQ(Count(plan, kGatherRowsKernel), 1);
  EXPECT_EQ(ForecastRun(plan, {}).bytes_read, 4096);
}

TEST(FitPlan, RecomputesWhatIsCheaperThanASwap) {
  const SizedPlan sized = Training(16, kCheap);
  const Plan plan = Fit(sized, 24 * kMiB);
  EXPECT_GT(Count(plan, "work"), Count(sized.plan, "work"));
  EXPECT_LT(ForecastRun(plan, {}).bytes_written, kMiB);
}

TEST(FitPlan, SwapsWhatIsDearToRecompute) {
  const SizedPlan sized = Training(16, kDear);
  const Plan plan = Fit(sized, 24 * kMiB);
  EXPECT_EQ(Count(plan, "work"), Count(sized.plan, "work"));
  EXPECT_THAT(ForecastRun(plan, {}).bytes_written,
              ::testing::AllOf(::testing::Ge(9 * kMiB), ::testing::Le(14 * kMiB)));
}

TEST(FitPlan, SwapsState) {
  Sketch sketch;
  for (int i = 0; i < 8; ++i) {
    const int moment = sketch.State(kMiB);
    sketch.Write(moment, {moment});
  }
  EXPECT_LE(FootprintOf(Fit(sketch.Finish(), 4 * kMiB)).state, 3 * kMiB);
}

// The scratch that each step of the sketch has.
Ints ScratchOf(const Plan& plan) {
  Ints bytes;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (plan.steps[i].kernel == "work")
      bytes.push_back(plan.budget->slots[plan.buffers.size() + i].bytes);
  }
  return bytes;
}

TEST(FitPlan, TakesALeanerMethodOnlyWhereTheFasterHasNoRoom) {
  Sketch sketch;
  const Ints methods = {8 * kMiB, 4 * kMiB, kMiB};
  const int small = sketch.Write(sketch.Add(Kind::kTemporary, kMiB), {}, kDear, "work", methods);
  sketch.Write(sketch.Add(Kind::kOutput, 4 * kMiB), {small}, kDear, "work", methods);
  const SizedPlan sized = sketch.Finish();
  EXPECT_EQ(MinimumOf(sized)->bytes, 6 * kMiB);
  EXPECT_EQ(ScratchOf(Fit(sized, 13 * kMiB)), Ints({8 * kMiB, 8 * kMiB}));
  EXPECT_EQ(ScratchOf(Fit(sized, 10 * kMiB)), Ints({8 * kMiB, 4 * kMiB}));
  EXPECT_EQ(ScratchOf(Fit(sized, 6 * kMiB)), Ints({4 * kMiB, kMiB}));
}

TEST(FitPlan, LeavesNoSlotAcrossTwoBlocks) {
  SizedPlan sized = Training(16, kDear);
  sized.block_bytes = 5 * kMiB / 2;
  const Plan plan = Fit(sized, 24 * kMiB);
  EXPECT_GT(plan.budget->arena_bytes, 4 * sized.block_bytes);
  for (const Slot& slot : plan.budget->slots) {
    EXPECT_LE(slot.offset % sized.block_bytes + slot.bytes, sized.block_bytes);
  }
}

TEST(MinimumOf, HoldsABufferThatIsLargestBelowTheBounds) {
  Sketch sketch;
  const Dim n = Dim::Symbol("n");
  sketch.Write(sketch.Add(Kind::kOutput, n * (2048 - n)), {sketch.Add(Kind::kInput, n)});
  SizedPlan sized = sketch.Finish();
  sized.plan.bounds["n"] = 2000;
  EXPECT_THAT(MinimumOf(sized)->bytes,
              ::testing::AllOf(::testing::Ge(kMiB), ::testing::Le(kMiB + kMiB / 64)));
}

TEST(MinimumOf, IsWhatTheLargestStepNeeds) {
  Sketch sketch;
  const int x = sketch.Make(kMiB, {sketch.Add(Kind::kWeight, kMiB)});
  const int y = sketch.Add(Kind::kTemporary, 2 * kMiB);
  sketch.Write(y, {x, sketch.Add(Kind::kWeight, 3 * kMiB)}, kDear, "work", /*scratch=*/{kMiB});
  sketch.Write(sketch.Add(Kind::kOutput, kMiB), {y});
  const SizedPlan sized = sketch.Finish();
  EXPECT_EQ(MinimumOf(sized)->bytes, 7 * kMiB);
  EXPECT_EQ(MinimumOf(sized)->set_by[0].name, "s1");
  EXPECT_TRUE(absl::IsResourceExhausted(FitPlan(sized, 7 * kMiB - 1, {}).status()));
}

TEST(MinimumOf, NeedsABoundOnEverySymbol) {
  Sketch sketch;
  const Dim n = Dim::Symbol("n");
  sketch.Write(sketch.Add(Kind::kOutput, n * 2), {sketch.Add(Kind::kInput, n)});
  SizedPlan sized = sketch.Finish();
  EXPECT_THAT(MinimumOf(sized).status().message(), HasSubstr("dimension 'n'"));
  sized.plan.bounds["n"] = kMiB;
  EXPECT_EQ(MinimumOf(sized)->bytes, 2 * kMiB);
}

TEST(Replay, FindsEachKindOfFault) {
  const SizedPlan sized = Training(8, kDear);
  const Plan good = Fit(sized, 8 * kMiB);
  const auto fault = [&](const Plan& plan, int64_t bytes = 8 * kMiB) {
    return std::string(Replay(plan, sized.plan, bytes).message());
  };
  EXPECT_THAT(fault(good, 3 * kMiB), HasSubstr("it takes"));

  Plan crowded = good;
  for (Slot& slot : crowded.budget->slots) slot.offset = 0;
  EXPECT_THAT(fault(crowded), HasSubstr("buffer"));

  Plan hasty = good;
  const auto wait =
      std::ranges::find_if(hasty.steps.rbegin(), hasty.steps.rend(), [&](const Step& step) {
        return step.kernel == kWaitKernel && !hasty.buffers[step.outputs[0].buffer].is_slow;
      });
  std::swap(*wait, *(wait - 1));
  EXPECT_THAT(fault(hasty), HasSubstr("has not arrived"));

  Plan other = good;
  std::ranges::find(other.steps, "work", &Step::kernel)->kernel = "play";
  EXPECT_THAT(fault(other), HasSubstr("differ"));
}

SizedPlan RandomPlan(Random& random, int steps) {
  Sketch sketch;
  const int64_t spread = random.Pick({0, 16});
  const auto size = [&] {
    return random.OneIn(8) ? 0 : random.Int(1, kMiB >> random.Int(0, spread));
  };
  std::vector<int> readable = {sketch.Add(Kind::kInput, size())};
  std::vector<int> writable;
  const auto pick = [&](const std::vector<int>& from) {
    const int64_t reach =
        random.OneIn(3) ? std::ssize(from) : std::min<int64_t>(3, std::ssize(from));
    return from[from.size() - 1 - random.Int(0, reach - 1)];
  };
  for (int i = 0; i < steps; ++i) {
    const int64_t kind = random.Int(0, 11);
    if (kind < 3) readable.push_back(sketch.Add(Kind::kWeight, size()));
    if (kind == 3) readable.push_back(writable.emplace_back(sketch.State(size())));
    const std::vector<int> operands = {pick(readable), pick(readable)};
    const int64_t flops = random.OneIn(2) ? kCheap : random.Int(0, kDear / 10);
    if (kind == 4 && !writable.empty()) {
      const int summed = pick(writable);
      sketch.Write(summed, {summed}, 0, kAllReduceKernel);
    } else if (kind <= 6 && kind > 4 && !writable.empty()) {
      sketch.Write(pick(writable), operands, flops);
    } else {
      const int result = sketch.Add(random.OneIn(20) ? Kind::kOutput : Kind::kTemporary, size());
      Ints scratch = {random.OneIn(2) ? 0 : size()};
      if (random.OneIn(4)) scratch.push_back(scratch[0] / 8);
      if (kind == 7) {
        sketch.Write(result, {sketch.Add(Kind::kWeight, size()), operands[0]}, 0, "gather");
      } else {
        sketch.Write(result, operands, flops, "work", scratch);
      }
      readable.push_back(writable.emplace_back(result));
    }
  }
  // What nothing reads could be lost unseen.
  for (const int buffer : writable) {
    if (random.OneIn(2)) sketch.Write(sketch.Add(Kind::kOutput, 4), {buffer});
  }
  return sketch.Finish();
}

TEST(FitPlan, RandomPlansHoldRandomBudgets) {
  int recomputing = 0;
  int swapping = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const SizedPlan sized = RandomPlan(random, static_cast<int>(random.Int(0, 40)));
    const int64_t minimum = MinimumOf(sized)->bytes;
    const int64_t whole = FootprintOf(Fit(sized, int64_t{1} << 40)).total();
    ASSERT_LE(minimum, whole);
    Fit(sized, minimum);
    const double speed = random.Pick({1e6, 4e9});
    const Plan plan = Fit(sized, random.Int(minimum, (minimum + whole) / 2),
                          {.read_bytes_per_second = speed, .write_bytes_per_second = speed});
    recomputing += Count(plan, "work") > Count(sized.plan, "work");
    swapping += ForecastRun(plan, {}).bytes_written > 0;
  }
  EXPECT_GT(recomputing, 3);
  EXPECT_GT(swapping, 30);
}

TEST(FitPlan, HandlesTenThousandSteps) { Fit(Training(2000, kCheap), 200 * kMiB); }

}  // namespace
}  // namespace thimble
