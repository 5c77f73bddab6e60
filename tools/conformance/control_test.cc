// Branches, loops and sizes from data, through the public API.
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "ir/eval/evaluator.h"
#include "ir/io/scratch_folder.h"
#include "ir/rules/verify.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "thimble/compiler.h"
#include "thimble/state.h"
#include "tools/conformance/device_checks.h"
#include "tools/conformance/random_control.h"
#include "tools/testing/allocations.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

using testing::HasSubstr;

Model OnnxText(std::string_view text) {
  return Model::FromBytes(OnnxModelBytes(text), "model.onnx").value();
}

Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of<float>({std::ssize(values)}, values);
}
Tensor Truth(bool value) { return Tensor::Scalar(DType::kBool, value ? 1 : 0); }
Tensor Number(int value) { return Tensor::Scalar(DType::kI64, value); }

Runner RunnerOf(const Model& model) {
  return Runner::Create(Compile(model).value(), {.threads = 1}).value();
}

constexpr std::string_view kRunningSum = R"(
    g (float[t] x, bool c) => (float[t] y) {
      zero = Constant<value = float {0}>()
      y = If(c) <
        then_branch = a() => (float[t] sums) {
          last, sums = Scan<num_scan_inputs = 1, body = f(float s, float e) => (float n, float o) {
            n = Add(s, e)
            o = Identity(n)
          }>(zero, x)
        },
        else_branch = b() => (float[t] minus) { minus = Neg(x) }>
    })";

constexpr std::string_view kPositives = R"(
    g (float[n] x) => (float[m] y) {
      zero = Constant<value = float {0}>()
      mask = Greater(x, zero)
      y = Compress(x, mask)
    })";

TEST(Control, RandomGraphsAgreeWithTheEvaluator) {
  const std::shared_ptr<const Device> device = OpenDevice("cpu").value();
  for (int seed = 0; seed < 150; ++seed) CheckRandomControl(device, seed);
}

TEST(Control, RandomGraphsSurviveTheTextFormAndAnExport) {
  for (int seed = 1000; seed < 1020; ++seed) {
    const Graph graph = RandomControlGraph(seed);
    const Graph parsed = ParseGraph(PrintGraph(graph)).value();
    EXPECT_EQ(PrintGraph(parsed), PrintGraph(graph));
    const ScratchFolder folder;
    ASSERT_EQ(CompileAndExport(Model::FromGraph(parsed).value(), folder / "e", folder / "e",
                               {.max_dims = {{"n", 300}}})
                  .status(),
              absl::OkStatus());
    Runner runner = Runner::Create(Executable::Load(folder / "e").value(), {.threads = 1}).value();
    const std::vector<Tensor> inputs = RandomControlInputs(seed);
    EXPECT_TRUE(AllClose(runner.Run(inputs).value(), Evaluate(graph, inputs).value(), 0)) << seed;
  }
}

TEST(Control, ARepeatedRunOfBranchesAndLoopsAllocatesNothing) {
  Runner runner = RunnerOf(OnnxText(kRunningSum));
  const std::vector<Tensor> sums = {Floats({1, 2, 3, 4}), Truth(true)};
  const std::vector<Tensor> negated = {Floats({1, 2, 3, 4}), Truth(false)};
  EXPECT_EQ(runner.Run(sums).value()[0], Floats({1, 3, 6, 10}));
  EXPECT_EQ(runner.Run(negated).value()[0], Floats({-1, -2, -3, -4}));
  const int64_t before = AllocationCount();
  const bool ran = runner.Run(sums).ok() && runner.Run(negated).ok();
  EXPECT_EQ(AllocationCount(), before);
  EXPECT_TRUE(ran);
}

TEST(Control, MemorySettlesAndAResultMayBeTheNextInput) {
  Runner runner = RunnerOf(OnnxText(kPositives));
  const auto run = [&](int count) {
    std::vector<float> values(5000, -1);
    std::fill_n(values.begin(), count, 1);
    return runner.Run({Floats(values)}).value()[0].size();
  };
  EXPECT_EQ(run(5000), 5000);
  const int64_t bytes = runner.planned_bytes();
  for (int count = 0; count < 5000; count += 499) EXPECT_EQ(run(count), count);
  EXPECT_EQ(runner.planned_bytes(), bytes);

  const Tensor first = runner.Run({Floats({3, -1, 2})}).value()[0];
  EXPECT_EQ(runner.Run({first}).value()[0], Floats({3, 2}));
  std::vector<Tensor> outputs = {Floats({9})};
  ASSERT_EQ(runner.Run({Floats({5, 6, -1, 7})}, absl::MakeSpan(outputs)), absl::OkStatus());
  EXPECT_EQ(outputs[0], Floats({5, 6, 7}));
}

TEST(Control, BranchesShareAWeightThatCanBeSwapped) {
  const auto model = [](std::string_view weights) {
    return OnnxText(
        absl::StrCat("g (float[2] x, bool c) => (float[2] y) <float[2] w = {", weights, R"(}> {
      y = If(c) <then_branch = a() => (float[2] p) { p = Mul(x, w) },
                 else_branch = b() => (float[2] s) { s = Add(x, w) }> })"));
  };
  EXPECT_EQ(Compile(model("1, 2")).value().weight_bytes(), 64);
  const ScratchFolder folder;
  ASSERT_TRUE(CompileAndExport(model("1, 2"), folder / "e", folder / "e").ok());
  ASSERT_EQ(ExportWeightsFor(model("3, 4"), folder / "e", folder / "w").status(), absl::OkStatus());
  Runner runner =
      Runner::Create(Executable::Load(folder / "e", {.weights = folder / "w"}).value()).value();
  EXPECT_EQ(runner.Run({Floats({2, 2}), Truth(true)}).value()[0], Floats({6, 8}));
  EXPECT_EQ(runner.Run({Floats({2, 2}), Truth(false)}).value()[0], Floats({5, 6}));
}

TEST(Control, ABranchRequiresOnlyWhenItRunsAndASessionThenFixesTheSizes) {
  const Model model = OnnxText(R"(g (float[n] x, float[m] z, bool c) => (float[n] y) {
      y = If(c) <then_branch = a() => (float[n] s) { s = Add(x, z) },
                 else_branch = b() => (float[n] i) { i = Identity(x) }> })");
  Runner runner = RunnerOf(model);
  EXPECT_THAT(runner.Run({Floats({1, 2}), Floats({5}), Truth(true)}).status().message(),
              HasSubstr("must be equal"));
  EXPECT_EQ(runner.Run({Floats({1, 2}), Floats({5}), Truth(false)}).value()[0], Floats({1, 2}));
  const Session session = Session::Create(model).value();
  const std::vector<Tensor> inputs = {Floats({1, 2}), Floats({5}), Truth(true)};
  for (int i = 0; i < 2; ++i) EXPECT_EQ(session.Run(inputs).value()[0], Floats({6, 7}));
  EXPECT_EQ(session.compilations(), 2);
}

TEST(Control, ALoopGrowsWhatItCarriesUntilItsConditionFails) {
  Runner runner = RunnerOf(OnnxText(R"(
      g (int64 most, float[1] seed) => (float[n] all, int64[k] trips) {
        yes = Constant<value = bool {1}>()
        all, trips = Loop<body = f(int64 i, bool c, float[n] v) => (bool on, float[m] w, int64 j) {
          sum = ReduceSum(v)
          w = Concat<axis = 0>(v, sum)
          limit = Constant<value = float[1] {5}>()
          on = Less(sum, limit)
          j = Identity(i)
        }>(most, yes, seed) })"));
  EXPECT_TRUE(AllClose(runner.Run({Number(100), Floats({1})}).value(),
                       {Floats({1, 1, 2, 4, 8}), Tensor::Of<int64_t>({4}, {0, 1, 2, 3})}, 0));
  EXPECT_EQ(runner.Run({Number(2), Floats({1})}).value()[0], Floats({1, 1, 2}));
  EXPECT_TRUE(AllClose(runner.Run({Number(-1), Floats({1})}).value(),
                       {Floats({1}), Tensor::Of<int64_t>({0}, {})}, 0));
}

TEST(Control, SizesAndSlicesComeFromData) {
  Runner runner = RunnerOf(OnnxText(R"(
      g (float[n] x) => (float[k] tail, float[m, 2] wide) {
        least = ReduceMin(x)
        start = Cast<to = 7>(least)
        end = Constant<value = int64[1] {1000}>()
        tail = Slice(x, start, end)
        most = ReduceMax(x)
        rows = Cast<to = 7>(most)
        one = Constant<value = int64[1] {1}>()
        shape = Concat<axis = 0>(rows, one)
        pair = Constant<value = float[2] {8, 9}>()
        wide = Expand(pair, shape) })"));
  EXPECT_TRUE(AllClose(runner.Run({Floats({2, -2, 0, 1})}).value(),
                       {Floats({0, 1}), Tensor::Of<float>({2, 2}, {8, 9, 8, 9})}, 0));
  EXPECT_THAT(runner.Run({Floats({-3})}).status().message(),
              testing::AllOf(HasSubstr("Expand"), HasSubstr("-3 as a size")));
  EXPECT_EQ(runner.Run({Floats({1, 3, 2})}).value()[0], Floats({3, 2}));
}

TEST(Control, AnEmptySelectionCanBeSlicedAndItsFirstElementBroadcasts) {
  const std::string slices = R"({
      zero = Constant<value = float {0}>()
      mask = Greater(x, zero)
      kept = Compress(x, mask)
      start = Constant<value = int64[1] {0}>()
      one = Constant<value = int64[1] {1}>()
      end = Constant<value = int64[1] {1000}>()
      head = Slice(kept, start, one)
      rest = Slice(kept, one, end))";
  Runner parts = RunnerOf(OnnxText("g (float[n] x) => (head, rest)" + slices + "}"));
  EXPECT_TRUE(AllClose(parts.Run({Floats({-1})}).value(), {Floats({}), Floats({})}, 0));
  Runner offsets = RunnerOf(OnnxText("g (float[n] x) => (y)" + slices + " y = Sub(rest, head) }"));
  EXPECT_EQ(offsets.Run({Floats({2, -1, 5, 9})}).value()[0], Floats({3, 7}));
}

TEST(Control, AnLstmOfAnyLengthIsCompiledOnce) {
  const Model model = OnnxText(R"(
      g (float[t, 2, 3] x, float[2, 8, 3] w, float[2, 8, 2] r, int32[2] lengths) => (y, h, c) {
        y, h, c = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r, "", lengths) })");
  Runner looped = RunnerOf(model);
  for (const int steps : {1, 5}) {
    const std::vector<Tensor> inputs = {
        RandomTensor(DType::kF32, {steps, 2, 3}, 1), RandomTensor(DType::kF32, {2, 8, 3}, 2),
        RandomTensor(DType::kF32, {2, 8, 2}, 3), Tensor::Of<int32_t>({2}, {steps, steps / 2})};
    Runner unrolled = Runner::Create(Compile(model, {.dims = {{"t", steps}}}).value()).value();
    EXPECT_TRUE(AllClose(looped.Run(inputs).value(), unrolled.Run(inputs).value(), 1e-5));
  }
}

TEST(Control, ALoopOverAnUnboundTensorAppendsWithoutBeingUnrolled) {
  Runner runner = RunnerOf(OnnxText(R"(
      g (float[2, t] x) => (float[2, t] stacked, float[n] joined) {
        one = Constant<value = int64 {1}>()
        columns = SplitToSequence<axis = 1, keepdims = 0>(x, one)
        count = SequenceLength(columns)
        none = SequenceEmpty()
        zero = Constant<value = float[2] {0, 0}>()
        sums, last = Loop<body = f(int64 i, bool c, seq(float[2]) l, float[2] s) =>
                                  (bool on, seq(float[2]) m, float[2] n) {
          on = Identity(c)
          column = SequenceAt(columns, i)
          n = Add(s, column)
          m = SequenceInsert(l, n)
        }>(count, "", none, zero)
        stacked = ConcatFromSequence<axis = 1, new_axis = 1>(sums)
        joined = ConcatFromSequence<axis = 0>(sums) })"));
  EXPECT_TRUE(AllClose(runner.Run({Floats({1, 2, 3, 4, 5, 6}).Reshaped({2, 3})}).value(),
                       {Floats({1, 3, 6, 4, 9, 15}).Reshaped({2, 3}), Floats({1, 4, 3, 9, 6, 15})},
                       0));
  EXPECT_EQ(runner.Run({Floats({1, 2}).Reshaped({2, 1})}).value()[1], Floats({1, 2}));
}

TEST(Control, StateMayPassThroughALoopOrHaveASizeFromData) {
  const Model model =
      OnnxText(R"(g (float[1] s, float[n] kept, float[t] x) => (float[1] next, float[m] more) {
      next = Scan<num_scan_inputs = 1, body = f(float[1] a, float e) => (float[1] b) {
        p = Mul(e, s)
        b = Add(a, p)
      }>(s, x)
      zero = Constant<value = float {0}>()
      mask = Greater(x, zero)
      new = Compress(x, mask)
      more = Concat<axis = 0>(kept, new) })")
          .WithState({{"s", "next"}, {"kept", "more"}})
          .value();
  Runner runner = RunnerOf(model);
  State state = runner.CreateState().value();
  ASSERT_EQ(state.Set("s", Floats({1})), absl::OkStatus());
  for (const Tensor& x : {Floats({2, -1, 3}), Floats({}), Floats({1})}) {
    ASSERT_EQ(runner.Run({{"x", x}}, state).status(), absl::OkStatus());
  }
  EXPECT_EQ(state.Get("s").value(), Floats({10}));
  EXPECT_EQ(state.Get("kept").value(), Floats({2, 3, 1}));
}

TEST(Control, ABudgetUnrollsWhatItCanAndRefusesTheRest) {
  const CompileOptions options = {.memory_budget = MemoryBudget{.bytes = 64 << 20}};
  const Session sums = Session::Create(OnnxText(kRunningSum), {.compile = options}).value();
  EXPECT_EQ(sums.Run(std::vector{Floats({1, 2, 3}), Truth(true)}).value()[0], Floats({1, 3, 6}));
  const Session positives = Session::Create(OnnxText(kPositives), {.compile = options}).value();
  EXPECT_THAT(
      positives.Run(std::vector{Floats(std::vector<float>(100))}).status().message(),
      testing::AllOf(HasSubstr("Compress"),
                     HasSubstr("a memory budget does not support a size that depends on data")));
}

TEST(Control, SequencesAndOptionalsGoByName) {
  const Session session = Session::Create(OnnxText(R"(
      g (seq(float[n]) s, optional(float[n]) more) => (seq(float[n]) longer) {
        has = OptionalHasElement(more)
        longer = If(has) <
          then_branch = a() => (seq(float[n]) p) { x = OptionalGetElement(more) p = SequenceInsert(s, x) },
          else_branch = b() => (seq(float[n]) q) { q = Identity(s) }> })"))
                              .value();
  const Tensor one = Floats({1});
  const Tensor two = Floats({2, 2});
  EXPECT_EQ(session.Run(TensorMap{{"s[0]", one}, {"more", two}}).value(),
            (TensorMap{{"longer[0]", one}, {"longer[1]", two}}));
  EXPECT_EQ(session.Run(TensorMap{{"s[0]", one}, {"s[1]", two}}).value().size(), 2);
  EXPECT_EQ(session.Run(TensorMap{}).value(), TensorMap{});
  EXPECT_THAT(session.Run(TensorMap{{"s[1]", one}}).status().message(),
              HasSubstr("no input 's[1]'"));
  EXPECT_THAT(Compile(session.model()).status().message(), HasSubstr("input 's' is a sequence"));
}

TEST(Control, TheVerifierKnowsWhereEachSymbolIsSet) {
  const auto fault = [](std::string_view nodes) {
    return std::string(
        Verify(ParseGraph(absl::StrCat("input %c: bool[] input %n: i64[] ", nodes)).value())
            .message());
  };
  EXPECT_EQ(fault("%b = bind(%n) {symbols=[k]} %i = iota {size=[k]}"), "");
  EXPECT_THAT(fault("%i = iota {size=[k]} %b = bind(%n) {symbols=[k]}"), HasSubstr("symbol 'k'"));
  EXPECT_THAT(fault("%a = bind(%n) {symbols=[k]} %b = bind(%n) {symbols=[k]}"), HasSubstr("twice"));
  EXPECT_THAT(fault("%r = result(%n) {index=0, type=f32, shape=[]}"), HasSubstr("no if or while"));
  EXPECT_THAT(fault(R"(%f = if(%c, %n) {symbols=[], shapes=[], else={input %m: i64[]},
                         then={input %m: i64[] %b = bind(%m) {symbols=[k]}}}
                       %i = iota {size=[k]})"),
              HasSubstr("symbol 'k'"));
}

}  // namespace
}  // namespace thimble
