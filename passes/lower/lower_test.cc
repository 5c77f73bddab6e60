#include "passes/lower/lower.h"

#include <algorithm>
#include <array>

#include "absl/log/check.h"
#include "gtest/gtest.h"
#include "ir/text/text.h"
#include "passes/lower/pack_weights.h"

namespace thimble {
namespace {

// Maps read through strides and in place; matmul reads rows, and wants its weights backwards.
class FakeTarget final : public Target {
 public:
  std::string_view name() const override { return "fake"; }
  bool PrefersChannelsLast() const override { return false; }
  bool ComputesIn(DType) const override { return true; }
  bool Claims(const Graph&, const Node&) const override { return true; }
  bool AcceptsEpilogue(const Graph&, const Node&, const ScalarProgram&,
                       absl::Span<const ValueId>) const override {
    return false;
  }

  absl::StatusOr<KernelChoice> ChooseKernel(const Graph&, const Node& node) const override {
    if (node.op == Op::kMatMul)
      return KernelChoice{"matmul", {{Access::kRows}, {.packing = {"reversed"}}}};
    const OperandUse use =
        node.op == Op::kMap ? OperandUse{Access::kStrided, {}, true} : OperandUse{};
    return KernelChoice{std::string(Name(node.op)), std::vector(node.inputs.size(), use)};
  }

  int64_t PackedSize(const Packing&, DType dtype, const Ints& shape) const override {
    return ByteSize(dtype, ElementCount(shape));
  }
  void Pack(const Packing&, const Tensor& value, std::byte* destination) const override {
    std::ranges::reverse_copy(value.values<float>(), reinterpret_cast<float*>(destination));
  }
};

Plan PlanOf(std::string_view text) {
  const absl::StatusOr<Graph> graph = ParseGraph(text);
  CHECK_OK(graph);
  absl::StatusOr<Plan> plan = Lower(*graph, FakeTarget());
  CHECK_OK(plan);
  return *std::move(plan);
}

std::string Kernels(const Plan& plan) {
  std::string names;
  for (const Step& step : plan.steps) names += (names.empty() ? "" : " ") + step.kernel;
  return names;
}

bool IsInPlace(const Step& step) {
  return std::ranges::count(step.inputs, step.outputs[0].buffer, &View::buffer) > 0;
}

TEST(Lower, MovementBecomesStridesEvenWithSymbols) {
  const Plan plan = PlanOf(R"(
    input %x: f32[b, s, 24]
    %k = slice(%x) {starts=[0, 0, 8], sizes=[b, s, 8], steps=[1, 1, 1]}
    %heads = reshape(%k) {shape=[b, s, 2, 4]}
    %t = transpose(%heads) {perm=[0, 2, 1, 3]}
    %y = neg(%t)
    output y %y)");
  ASSERT_EQ(Kernels(plan), "map");
  EXPECT_EQ(ToString(plan.steps[0].inputs[0].strides), "[24*s, 4, 24, 1]");
  EXPECT_EQ(plan.steps[0].inputs[0].offset, 8);
}

TEST(Lower, AViewThatAKernelCannotReadIsCopiedOnce) {
  EXPECT_EQ(Kernels(PlanOf(R"(
    input %x: f32[3, 4]
    %t = transpose(%x) {perm=[1, 0]}
    %flat = reshape(%t) {shape=[12]}
    %y = softmax(%t)
    %z = neg(%flat)
    output y %y
    output z %z)")),
            "copy softmax map");
}

TEST(Lower, AChainOfMapsSharesTheOutputsBuffer) {
  const Plan plan = PlanOf(R"(
    input %x: f32[n]
    %a = neg(%x)
    %b = mul(%a, %a)
    %c = add(%x, %b)
    output c %c)");
  ASSERT_EQ(plan.buffers.size(), 2);
  EXPECT_FALSE(IsInPlace(plan.steps[0]));
  const Buffer& shared = plan.buffers[plan.steps[0].outputs[0].buffer];
  EXPECT_EQ(shared.kind, Buffer::Kind::kOutput);
  EXPECT_EQ(shared.first_step, 0);
  EXPECT_EQ(shared.last_step, 3);
}

TEST(Lower, ABufferIsNotOverwrittenWhileAnythingStillNeedsIt) {
  for (const char* rest :
       {"%y = neg(%a) output y %y output a %a",
        "%v = reshape(%a) {shape=[16]} %y = neg(%a) %z = softmax(%v) output y %y output z %z",
        "%t = transpose(%a) {perm=[1, 0]} %y = add(%a, %t) output y %y",
        "%r = slice(%a) {starts=[0, 0], sizes=[1, 4], steps=[1, 1]} %y = add(%a, %r) output y %y",
        "%y = cast<f64>(%a) output y %y"}) {
    const Plan plan = PlanOf(std::string("input %x: f32[4, 4] %a = abs(%x) ") + rest);
    EXPECT_FALSE(IsInPlace(plan.steps[1])) << rest;
  }
}

TEST(Lower, EveryOutputGetsABufferOfItsOwn) {
  const Plan plan = PlanOf(R"(
    input %x: f32[4]
    %a = neg(%x)
    %c = constant {value=f32[2] [1, 2]}
    output same %x
    output a %a
    output again %a
    output c %c)");
  EXPECT_EQ(Kernels(plan), "map copy copy copy");
  EXPECT_EQ(std::ranges::count(plan.buffers, Buffer::Kind::kOutput, &Buffer::kind), 4);
}

TEST(Lower, AnEagerConcatCopiesEachPartAsSoonAsItExists) {
  const std::string parts = "input %x: f32[4] %a = neg(%x) %b = softmax(%x) ";
  EXPECT_EQ(Kernels(PlanOf(parts + "%y = concat(%b, %x, %a) {axis=0} output y %y")),
            "map softmax copy copy copy");
  const Plan plan = PlanOf(parts + "%y = concat(%b, %x, %a) {axis=0, eager=1} output y %y");
  ASSERT_EQ(Kernels(plan), "map copy softmax copy copy");
  EXPECT_EQ(plan.steps[1].outputs[0].offset, 8);
  EXPECT_EQ(plan.steps[3].outputs[0].offset, 0);
  EXPECT_EQ(plan.steps[4].outputs[0].offset, 4);
  EXPECT_EQ(plan.buffers[plan.steps[1].outputs[0].buffer].kind, Buffer::Kind::kOutput);
}

TEST(Lower, RecipesRunWhenWeightsArePacked) {
  const Plan plan = PlanOf(R"(
    input %x: f32[1, 2]
    %w = constant {value=weight "w" f32[2, 2] [1, 2, 3, 4]}
    %scaled = mul(%w, f32[] 10)
    %wide = broadcast(f32[] 7) {shape=[1000, 2]}
    %a = matmul(%x, %scaled)
    %b = matmul(%a, %scaled)
    %y = add(%b, %wide)
    output y %y)");
  EXPECT_EQ(Kernels(plan), "matmul matmul map");
  ASSERT_EQ(plan.weight_bytes, 128);
  alignas(64) std::array<float, 32> packed = {};
  ASSERT_TRUE(PackWeights(plan, FakeTarget(), reinterpret_cast<std::byte*>(packed.data())).ok());
  EXPECT_EQ(packed, (std::array<float, 32>{40, 30, 20, 10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7}));
}

bool WritesToInput(const Plan& plan, int step) {
  return plan.buffers[plan.steps[step].outputs[0].buffer].kind == Buffer::Kind::kInput;
}

TEST(Lower, StateIsWrittenInPlaceAfterItsLastReader) {
  const Plan plan = PlanOf(R"(
    input %w: f32[4]
    %g = softmax(%w)
    %next = sub(%w, %g)
    output next %next updates %w)");
  ASSERT_EQ(Kernels(plan), "softmax map");
  EXPECT_FALSE(WritesToInput(plan, 0));
  EXPECT_TRUE(WritesToInput(plan, 1));
  EXPECT_EQ(std::ranges::count(plan.buffers, Buffer::Kind::kOutput, &Buffer::kind), 0);
}

TEST(Lower, StateThatIsStillNeededIsCopiedAfterItsLastReader) {
  const Plan plan = PlanOf(R"(
    input %w: f32[4]
    %next = neg(%w)
    %late = softmax(%w)
    %y = softmax(%late)
    output y %y
    output next %next updates %w)");
  ASSERT_EQ(Kernels(plan), "map softmax copy softmax");
  EXPECT_FALSE(WritesToInput(plan, 0));
  EXPECT_TRUE(WritesToInput(plan, 2));
}

TEST(Lower, StateIsNotWrittenByAStepThatReadsItOutOfOrder) {
  EXPECT_EQ(Kernels(PlanOf(R"(
    input %w: f32[4, 4]
    %t = transpose(%w) {perm=[1, 0]}
    %next = add(%w, %t)
    output next %next updates %w)")),
            "map copy");
}

TEST(Lower, StateThatNeverChangesCostsNoStep) {
  EXPECT_EQ(Kernels(PlanOf("input %w: f32[4] output next %w updates %w")), "");
}

TEST(Lower, AnAllReduceIsAwaitedOnlyByItsReader) {
  const Plan plan = PlanOf(R"(
    input %x: f32[4]
    %g = neg(%x)
    %sum = all_reduce(%g)
    %other = softmax(%x)
    %y = add(%sum, %other)
    %kept = all_reduce(%x)
    output y %y
    output kept %kept)");
  ASSERT_EQ(Kernels(plan), "map all_reduce softmax wait map copy all_reduce wait");
  EXPECT_TRUE(IsInPlace(plan.steps[1]));
  EXPECT_EQ(plan.steps[3].outputs[0].buffer, plan.steps[1].outputs[0].buffer);
}

}  // namespace
}  // namespace thimble
