#include "tools/api/debug/check.h"

#include <cmath>
#include <filesystem>

#include "backends/cpu/cpu_target.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/onnx/import.h"
#include "ir/testing/random_graph.h"
#include "ir/text/text.h"
#include "thimble/memory.h"
#include "tools/api/debug/judge.h"
#include "tools/api/debug/reproducer.h"
#include "tools/api/debug/testing.h"

namespace thimble {
namespace {

using testing::HasSubstr;

std::string Finding(const absl::StatusOr<CheckReport>& report) {
  if (!report.ok()) return report.status().ToString();
  if (!report->first_divergence) return "none";
  const Fault& fault = *report->first_divergence;
  return absl::StrCat(Name(fault.cause), " ", fault.pass, ": ", fault.tensor.name, " is ",
                      fault.tensor.Place(), " and ", fault.tensor.difference.Verdict());
}

int64_t Differing(const std::vector<ComparedTensor>& rows) {
  return std::ranges::count_if(rows, [](const auto& row) { return !row.difference.agrees; });
}

Problem Imported(std::string bytes, std::vector<Tensor> inputs) {
  return {ImportOnnx(MemorySource("model", std::move(bytes)), {}).value(), std::move(inputs)};
}

// Replaces one scalar op by another, also in bodies, where `fires` says so.
void Miscompile(Graph& graph, ScalarOp from, ScalarOp to,
                const std::function<bool(const Graph&, const Node&)>& fires) {
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    Node& node = graph.node(static_cast<NodeId>(i));
    const Attributes originals = node.attributes;
    for (const auto& [key, value] : originals) {
      if (const auto* body = std::get_if<Subgraph>(&value)) {
        Graph copy = body->graph();
        Miscompile(copy, from, to, fires);
        node.attributes.Set(key, Subgraph(std::move(copy)));
      } else if (const auto* program = std::get_if<ScalarProgram>(&value);
                 program != nullptr && program->code.back().op == from && fires(graph, node)) {
        node.attributes.Set(key, ScalarProgram::Of(to, program->code.back().type));
      }
    }
  }
}

constexpr int kPlantedPass = 7;

std::vector<Stage> WithPlantedPass(
    ScalarOp from, ScalarOp to,
    const std::function<bool(const Graph&, const Node&)>& fires = [](auto&, auto&) {
      return true;
    }) {
  std::vector<Stage> stages = DefaultStages();
  stages.insert(stages.begin() + kPlantedPass - 1, {"planted", [=](Graph& graph, const Target&) {
                                                      Miscompile(graph, from, to, fires);
                                                      return absl::OkStatus();
                                                    }});
  return stages;
}

class CheckOn : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, CheckOn, testing::Values("cpu", "opencl"),
                         [](const auto& info) { return info.param; });

TEST_P(CheckOn, LocatesAFaultyKernelAndNothingAfterIt) {
  const ScratchFolder folder;
  const Model model = Model::FromBytes(ConvNet()).value();
  const CheckOptions sound = {.compile = {OpenDevice(GetParam()).value()}};
  const absl::StatusOr<CheckReport> clean = Check(model, ConvNetInputs(), sound);
  ASSERT_EQ(Finding(clean), "none");
  EXPECT_GE(clean->steps.size(), 5);
  EXPECT_GE(clean->tensors.size(), 5);

  CheckOptions faulty = {.compile = {WithFaultyConv(GetParam(), 1e-3)}, .reproducer = folder / "r"};
  const absl::StatusOr<CheckReport> report = Check(model, ConvNetInputs(), faulty);
  ASSERT_THAT(Finding(report), HasSubstr("kernel : a2 is an output of nodes 'conv2' (Conv)"));
  EXPECT_EQ(Differing(report->steps), 1);
  EXPECT_EQ(Differing(report->tensors), 1);
  const Fault& fault = *report->first_divergence;
  EXPECT_EQ(fault.tensor.difference.mismatches, 1);
  EXPECT_EQ(fault.reproducer_nodes, 1);

  faulty.reproducer.clear();
  EXPECT_THAT(Finding(CheckReproducer(fault.reproducer, faulty)), HasSubstr("kernel : "));
  EXPECT_EQ(Finding(CheckReproducer(fault.reproducer, sound)), "none");
}

TEST(Check, NamesAKernelThatGivesNan) {
  EXPECT_THAT(Finding(Check(Model::FromBytes(ConvNet()).value(), ConvNetInputs(),
                            {.compile = {WithFaultyConv("cpu", NAN)}})),
              testing::AllOf(HasSubstr("'conv2'"), HasSubstr("1 element: NaN against")));
}

TEST(Check, BlamesTheKernelForTheErrorThatItCausesLater) {
  const Model model = Model::FromBytes(OnnxModelBytes(R"(
      g (float[2, 2] x, float[4] table) => (float[2, 2] y) {
        [square] place = MatMul(x, x)
        index = Cast<to = 7>(place)
        y = Gather(table, index)
      })"))
                          .value();
  const auto device = std::make_shared<FaultyDevice>(
      OpenDevice("cpu").value(), [](const KernelCall& call) { return call.kernel == "matmul"; },
      99);
  const TensorMap inputs = {{"x", Tensor::Of<float>({2, 2}, {1, 0, 0, 1})},
                            {"table", RandomTensor(DType::kF32, {4}, 1)}};
  EXPECT_THAT(Finding(Check(model, inputs, {.compile = {device}})), HasSubstr("'square'"));
  // Without a fault, such an error is the answer.
  EXPECT_THAT(
      Check(model, {{"x", Tensor::Of<float>({2, 2}, {9, 0, 0, 1})}, {"table", inputs.at("table")}})
          .status()
          .message(),
      HasSubstr("81"));
}

TEST(Check, LocatesAFaultyPassAndWritesAReproducerThatStandsAlone) {
  const ScratchFolder folder;
  const std::vector<Stage> stages = WithPlantedPass(ScalarOp::kSigmoid, ScalarOp::kErf);
  const Problem problem = Imported(ConvNet(), {ConvNetInputs().at("x")});
  const absl::StatusOr<CheckReport> report =
      CheckProblem(problem, {.reproducer = folder / "r"}, stages);
  ASSERT_THAT(Finding(report), HasSubstr("pass planted: a2 is an output of nodes 'conv2'"));
  EXPECT_EQ(Differing(report->steps), 0);
  EXPECT_EQ(Differing(report->tensors), 1);
  EXPECT_EQ(report->first_divergence->pass_number, kPlantedPass);
  EXPECT_EQ(report->first_divergence->reproducer_nodes, 2);

  // A second one leaves the first alone.
  EXPECT_EQ(
      CheckProblem(problem, {.reproducer = folder / "r"}, stages)->first_divergence->reproducer,
      folder / "r-2");
  std::filesystem::rename(folder / "r", folder / "moved");
  EXPECT_THAT(Finding(CheckProblem(ReadReproducer(folder / "moved").value(), {}, stages)),
              HasSubstr("pass planted: a2"));
  EXPECT_EQ(Finding(CheckReproducer(folder / "moved")), "none");
}

TEST(Check, GrowsTheReproducerUntilThePassFires) {
  const ScratchFolder folder;
  const std::vector<Stage> stages =
      WithPlantedPass(ScalarOp::kTanh, ScalarOp::kErf, [](const Graph& graph, const Node& node) {
        return graph.producer(node.inputs[0]) != nullptr;
      });
  const Problem problem = Imported(OnnxModelBytes(R"(
      g (float[3, 3] x) => (float[3, 3] y, float[3, 3] c) {
        a = MatMul(x, x)
        b = Softmax(a)
        c = Softmax(b)
        y = Tanh(c)
      })"),
                                   {RandomTensor(DType::kF32, {3, 3}, 1)});
  const absl::StatusOr<CheckReport> report =
      CheckProblem(problem, {.reproducer = folder / "r"}, stages);
  ASSERT_THAT(Finding(report), HasSubstr("pass planted: y"));
  EXPECT_EQ(report->first_divergence->reproducer_nodes, 2);
  EXPECT_THAT(Finding(CheckProblem(ReadReproducer(folder / "r").value(), {}, stages)),
              HasSubstr("pass planted: y"));
}

TEST(Check, ReportsTheFaultAlsoIfTheReproducerCannotBeWritten) {
  const ScratchFolder folder;
  ASSERT_EQ(WriteFile(folder / "file", ""), absl::OkStatus());
  const absl::StatusOr<CheckReport> report =
      Check(Model::FromBytes(ConvNet()).value(), ConvNetInputs(),
            {.compile = {WithFaultyConv("cpu", 1)}, .reproducer = folder / "file/r"});
  ASSERT_THAT(Finding(report), HasSubstr("'conv2'"));
  EXPECT_THAT(report->first_divergence->reproducer_error.message(), HasSubstr("file/r"));
}

TEST(Check, BlamesLoweringIfNoKernelAndNoPassIsAtFault) {
  // Packs every weight with its first element wrong.
  class Mispacking final : public Target {
   public:
    std::string_view name() const override { return cpu_.name(); }
    bool PrefersChannelsLast() const override { return true; }
    bool ComputesIn(DType dtype) const override { return cpu_.ComputesIn(dtype); }
    bool Claims(const Graph& g, const Node& n) const override { return cpu_.Claims(g, n); }
    bool AcceptsEpilogue(const Graph&, const Node&, const ScalarProgram&,
                         absl::Span<const ValueId>) const override {
      return false;
    }
    absl::StatusOr<KernelChoice> ChooseKernel(const Graph& g, const Node& n) const override {
      return cpu_.ChooseKernel(g, n);
    }
    int64_t PackedSize(const Packing& p, DType dtype, const Ints& shape) const override {
      return cpu_.PackedSize(p, dtype, shape);
    }
    std::optional<PackedLayout> LayoutOf(const Packing& p, const Ints& shape) const override {
      return cpu_.LayoutOf(p, shape);
    }
    void Pack(const Packing& packing, const Tensor& value, std::byte* to) const override {
      Tensor wrong = value.Clone();
      wrong.SetFromDouble(0, 5);
      cpu_.Pack(packing, wrong, to);
    }

   private:
    const Target& cpu_ = CpuTarget();
  };
  class MispackingDevice final : public Device {
   public:
    const Target& target() const override { return target_; }
    std::string description() const override { return ""; }
    absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions& options) const override {
      return cpu_->OpenQueue(options);
    }

   private:
    Mispacking target_;
    std::shared_ptr<const Device> cpu_ = OpenDevice("cpu").value();
  };
  EXPECT_THAT(Finding(Check(Model::FromBytes(ConvNet()).value(), ConvNetInputs(),
                            {.compile = {std::make_shared<MispackingDevice>()}})),
              HasSubstr("lowering : c1 is an output of node 'conv1'"));
}

// A loop whose trips an input decides, a size that depends on data, and a branch.
Problem ControlFlow() {
  return Imported(OnnxModelBytes(R"(
      g (float[4, 4] x, int64 trips) => (float[n, 4] y)
      <int64[1] axis = {1}, float zero = {0}, int64 two = {2}> {
        start = Softmax(x)
        [loop] end = Loop(trips, , start) <body = b (int64 i, bool go, float[4, 4] h)
            => (bool again, float[4, 4] next) {
          again = Identity(go)
          [mix] mixed = MatMul(h, x)
          [squash] next = Tanh(mixed)
        }>
        sums = ReduceSum<keepdims = 0>(end, axis)
        keep = Greater(sums, zero)
        kept = Compress<axis = 0>(end, keep)
        weights = Softmax(kept)
        many = Greater(trips, two)
        y = If(many) <then_branch = t () => (float[n, 4] a) { [wave] a = Sin(weights) },
                      else_branch = e () => (float[n, 4] b) { b = Neg(weights) }>
      })"),
                  {RandomTensor(DType::kF32, {4, 4}, 3), Tensor::Scalar(DType::kI64, 3)});
}

TEST(Check, LocatesFaultsInLoopsAndAfterSizesThatDependOnData) {
  const Problem problem = ControlFlow();
  ASSERT_EQ(Finding(CheckProblem(problem, {}, DefaultStages())), "none");

  const auto device = std::make_shared<FaultyDevice>(
      OpenDevice("cpu").value(), [](const KernelCall& call) { return call.kernel == "matmul"; }, 1);
  EXPECT_THAT(Finding(CheckProblem(problem, {.compile = {device}}, DefaultStages())),
              HasSubstr("kernel : next is an output of nodes 'mix'"));

  for (const auto& [op, tensor] : {std::pair(ScalarOp::kTanh, "end"), {ScalarOp::kSin, "y"}}) {
    const ScratchFolder folder;
    const std::vector<Stage> stages = WithPlantedPass(op, ScalarOp::kErf);
    const std::string expected = absl::StrCat("pass planted: ", tensor);
    const absl::StatusOr<CheckReport> report =
        CheckProblem(problem, {.reproducer = folder / "r"}, stages);
    ASSERT_THAT(Finding(report), HasSubstr(expected));
    EXPECT_LE(report->first_divergence->reproducer_nodes, 3);
    EXPECT_THAT(Finding(CheckProblem(ReadReproducer(folder / "r").value(), {}, stages)),
                HasSubstr(expected));
  }
}

TEST(Check, RaisesNoAlarmOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Problem problem = {RandomGraph(seed)};
    problem.inputs = RandomInputs(problem.graph, seed);
    for (const Node& node : problem.graph.nodes()) {
      problem.graph.value(node.output()).names = {{absl::StrCat("v", Index(node.output()))}};
    }
    ASSERT_EQ(Finding(CheckProblem(problem, {.threads = 1}, DefaultStages())), "none")
        << "seed " << seed << "\n"
        << PrintGraph(problem.graph);
  }
}

TEST(Check, FollowsAPlanThatStreamsAndSplitsToHoldABudget) {
  const Model model = Model::FromGraph(ParseGraph(R"(
      input %x: f32[96, 128]
      %a = matmul(%x, weight "u" f32[128, 512] random(1)) names [a]
      %b = tanh(%a) names [b]
      %c = matmul(%b, weight "v" f32[512, 128] random(2)) names [c]
      %y = add(%c, %x) names [y]
      output y %y)")
                                           .value())
                          .value();
  const TensorMap inputs = {{"x", RandomTensor(DType::kF32, {96, 128}, 1)}};
  CheckOptions options = {.compile = {.memory_budget = MemoryBudget{0, 1}}, .threads = 1};
  options.compile.memory_budget->bytes =
      PlanMemoryFor(model, inputs, {options.compile}).value().minimum_budget_bytes;
  const absl::StatusOr<CheckReport> report = Check(model, inputs, options);
  ASSERT_EQ(Finding(report), "none");
  EXPECT_GE(report->steps.size(), 2);
}

// In each, f32 arithmetic is far from the exact answer somewhere, through no fault of a kernel.
TEST(Check, TellsRoundingFromFaultsWhereOpsAreIllConditioned) {
  for (const char* body : {
           // Sums that cancel, a large mean, a mask that swallows the scores, and thresholds.
           "m = ReduceMean(x, last) c = Sub(x, m) big = Mul(c, k) y = MatMul(big, ones)",
           "far = Add(x, k) y = LayerNormalization(far, unit)",
           "s = MatMul(x, x) hid = Sub(s, k) p = Softmax(hid) y = MatMul(p, x)",
           "s = MatMul(x, x) fine = Mul(s, k) r = Round(fine) y = Sub(fine, r)",
       }) {
    const std::string graph = absl::StrCat(
        "g (float[64, 64] x, float[64, 64] ones, float[64] unit) => (float[64, 64] y) "
        "<float k = {10000}, int64[1] last = {1}> {",
        body, "}");
    const TensorMap inputs = {{"x", RandomTensor(DType::kF32, {64, 64}, 1)},
                              {"ones", Tensor::Of<float>({64, 64}, std::vector<float>(4096, 1))},
                              {"unit", Tensor::Of<float>({64}, std::vector<float>(64, 1))}};
    EXPECT_EQ(Finding(Check(Model::FromBytes(OnnxModelBytes(graph)).value(), inputs)), "none")
        << body;
  }
}

TEST(Judge, ExcusesOnlyTheElementsThatRoundingCanMove) {
  const Problem problem = {
      ParseGraph("input %x: f32[2] %y = map(%x, f32[] 10) {program=floor(mul($0, $1))} output y %y")
          .value(),
      {Tensor::Of<float>({2}, {0.3, 0.35})}};
  const auto agrees = [&](float first, float second, const Tolerance& tolerance = {}) {
    return Judge(problem, Tensor::Of<float>({2}, {first, second}), tolerance).value().agrees;
  };
  EXPECT_TRUE(agrees(3, 3));
  EXPECT_TRUE(agrees(2, 3));
  EXPECT_FALSE(agrees(3, 2));
  EXPECT_FALSE(agrees(9, 3));
  EXPECT_FALSE(agrees(2, 3, {.relative = 1e-3}));
}

TEST(Judge, ExcusesNothingWhereNoOpRounds) {
  const Problem problem = {
      ParseGraph("input %x: f32[2] %y = reduce(%x) {kind=argmax, axes=[0]} output y %y").value(),
      {Tensor::Of<float>({2}, {1, 1})}};
  EXPECT_FALSE(Judge(problem, Tensor::Of<int64_t>({1}, {1}), {}).value().agrees);
}

TEST(Reproducer, KeepsInputsOfTypesThatNumPyLacksAndRefusesOtherVersions) {
  const ScratchFolder folder;
  const Tensor input = RandomTensor(DType::kBF16, {3}, 1);
  ASSERT_EQ(
      WriteReproducer({ParseGraph("input %x: bf16[3] output y %x").value(), {input}}, folder.path())
          .value(),
      folder.path());
  EXPECT_TRUE(ReadReproducer(folder.path()).value().inputs.at(0) == input);
  ASSERT_EQ(WriteFile(folder / "graph.txt", "# Thimble reproducer, version 2\n"), absl::OkStatus());
  EXPECT_THAT(ReadReproducer(folder.path()).status().message(), HasSubstr("version 1"));
}

}  // namespace
}  // namespace thimble
