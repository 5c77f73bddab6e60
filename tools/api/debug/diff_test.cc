#include <cmath>
#include <limits>

#include "gmock/gmock.h"
#include "ir/io/scratch_folder.h"
#include "thimble/dump.h"
#include "thimble/npy.h"
#include "tools/api/debug/difference.h"
#include "tools/api/debug/testing.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of<float>({std::ssize(values)}, values);
}

std::string Parting(const absl::StatusOr<DiffReport>& report) {
  if (!report.ok()) return report.status().ToString();
  if (!report->first_divergence) return "none";
  const ComparedTensor& row = *report->first_divergence;
  return absl::StrCat(row.name, " is ", row.Place(), " and ", row.difference.Verdict());
}

class DiffTest : public testing::Test {
 protected:
  struct Run {
    std::string model = ConvNet();
    std::shared_ptr<const Device> device;
    DumpConfig config;
    std::vector<TensorMap> inputs = {ConvNetInputs()};
  };

  std::string DumpOf(Run run) {
    run.config.path = folder_ / absl::StrCat("dump", ++count_);
    const Executable executable =
        CompileFor(Model::FromBytes(run.model).value(), run.inputs[0], {run.device}).value();
    Runner runner =
        Runner::Create(executable, {run.device, 1, Dumper::Open(run.config).value()}).value();
    for (const TensorMap& inputs : run.inputs) {
      EXPECT_EQ(runner.Run(inputs).status(), absl::OkStatus());
    }
    EXPECT_EQ(runner.FlushDump(), absl::OkStatus());
    return run.config.path;
  }

  std::string Archive(const TensorMap& tensors) {
    const std::string path = folder_ / absl::StrCat(++count_, ".npz");
    EXPECT_EQ(WriteNpz(path, tensors), absl::OkStatus());
    return path;
  }

  ScratchFolder folder_;
  int count_ = 0;
};

TEST_F(DiffTest, DumpsOfEitherModeLayoutAndDeviceAgree) {
  const std::string plain = DumpOf({});
  for (const std::string& other : {DumpOf({.config = {.mode = DumpConfig::Mode::kAsynchronous}}),
                                   DumpOf({.config = {.onnx_layout = false}}),
                                   DumpOf({.device = OpenDevice("opencl").value()})}) {
    const absl::StatusOr<DiffReport> report = Diff(plain, other);
    ASSERT_EQ(Parting(report), "none") << other;
    std::vector<std::string> results;
    for (const ComparedTensor& row : report->tensors) {
      if (row.kind == ComparedTensor::Kind::kOutput) results.push_back(row.name);
    }
    EXPECT_THAT(results, testing::IsSupersetOf({"a1", "a2", "c3", "logits", "y"}));
  }
}

TEST_F(DiffTest, LocatesAFaultyWeight) {
  const std::string good = DumpOf({});
  const std::string bad = DumpOf({.model = ConvNet(0.5)});
  const absl::StatusOr<DiffReport> report = Diff(bad, good);
  ASSERT_THAT(Parting(report), HasSubstr("a2 is an output of nodes 'conv2' (Conv)"));
  EXPECT_THAT(report->differing_weights, ElementsAre("w2"));
  EXPECT_EQ(Parting(Diff(bad, good, {.absolute = 10})), "none");
  // One that changes no result by much is still found.
  EXPECT_THAT(Parting(Diff(bad, good, {.relative = 0, .absolute = 0.4})),
              HasSubstr("w2 is a weight of nodes 'conv2'"));
}

TEST_F(DiffTest, LocatesAFaultyKernelAlsoByStatisticsAlone) {
  const std::string good = DumpOf({});
  const DumpConfig statistics = {.saved_data = DumpConfig::SavedData::kStatistic};
  EXPECT_THAT(Parting(Diff(DumpOf({.device = WithFaultyConv("cpu", 0.5)}), good)),
              testing::ContainsRegex("a2 is .*'conv2'.* 1 element: .* at .0, 0, 0, 0."));
  EXPECT_EQ(Parting(Diff(DumpOf({.config = statistics}), good)), "none");
  EXPECT_THAT(
      Parting(Diff(DumpOf({.device = WithFaultyConv("cpu", 0.5), .config = statistics}), good)),
      testing::ContainsRegex("a2 is .*'conv2'.*by statistics alone"));
  EXPECT_THAT(
      Parting(Diff(DumpOf({.device = WithFaultyConv("cpu", NAN), .config = statistics}), good)),
      HasSubstr("1 NaN, 0 -inf, 0 inf against 0 NaN"));
}

TEST_F(DiffTest, AlignsIterationsByNumberOrTheTwoThatAreNamed) {
  const TensorMap other = {{"x", RandomTensor(DType::kF32, {2, 2, 6, 6}, 8)}};
  const std::string a = DumpOf({.inputs = {ConvNetInputs(), ConvNetInputs()}});
  const std::string b = DumpOf({.inputs = {ConvNetInputs(), other}});
  EXPECT_THAT(Parting(Diff(a, b)), HasSubstr("x is an input of the graph, iteration 2"));
  EXPECT_EQ(Parting(Diff(a + "/Net/device_0/iteration_2", b + "/Net/device_0/iteration_1")),
            "none");
  EXPECT_THAT(Parting(Diff(a, DumpOf({.config = {.iterations = {{3, 3}}},
                                      .inputs = std::vector(3, other)}))),
              HasSubstr("no iteration in common"));
}

TEST_F(DiffTest, FollowsTheDumpsOrderAgainstAnArchiveOnEitherSide) {
  const std::string dump = DumpOf({});
  const DumpReader reader = DumpReader::Open(dump).value();
  TensorMap tensors = {{"elsewhere", Floats({1})}};
  for (const char* name : {"a1", "a2", "logits", "c3", "y"}) {
    tensors[name] = reader.Read(1, name).value().Clone();
  }
  const absl::StatusOr<DiffReport> report = Diff(dump, Archive(tensors));
  ASSERT_EQ(Parting(report), "none");
  EXPECT_EQ(report->tensors.size(), 5);
  EXPECT_EQ(report->only_in_b, 1);

  tensors["y"].SetFromDouble(0, 7);
  tensors["logits"].SetFromDouble(4, INFINITY);
  EXPECT_THAT(Parting(Diff(Archive(tensors), dump)),
              testing::ContainsRegex("logits is .*'dense'.*inf against .* at .1, 1."));
}

TEST_F(DiffTest, NothingInCommonIsAnError) {
  const std::string dump = DumpOf({});
  for (const TensorMap& tensors :
       {TensorMap{{"other", Floats({1})}}, ConvNetInputs(), TensorMap()}) {
    EXPECT_THAT(Parting(Diff(dump, Archive(tensors))), HasSubstr("no computed tensor in common"));
  }
  EXPECT_THAT(Parting(Diff(dump, folder_ / "missing")), HasSubstr("missing"));
  EXPECT_THAT(Parting(Diff(dump, dump, {.relative = NAN})), HasSubstr("tolerance"));
}

TEST_F(DiffTest, NamesStayTextOnThePage) {
  const std::string name = "<script>alert(\"{{rows}}\")</script>";
  const std::string page = ToHtml(Diff(Archive({{name, Floats({1, NAN})}, {"same", Floats({1})}}),
                                       Archive({{name, Floats({2, 0})}, {"same", Floats({1})}}))
                                      .value());
  EXPECT_THAT(page, testing::Not(HasSubstr("<script")));
  EXPECT_THAT(page, HasSubstr("First divergence: &lt;script&gt;alert(&quot;{{rows}}&quot;)"));
  EXPECT_THAT(page, testing::Not(testing::ContainsRegex("[xy]=\"-?(nan|inf)")));
}

TEST(Measure, GivesTheThreeErrors) {
  const Difference difference = Measure(Floats({4, 3}), Floats({3, 4}), {0.26, 0});
  EXPECT_DOUBLE_EQ(difference.absolute, 1);
  EXPECT_DOUBLE_EQ(difference.relative, 1 / std::sqrt(12.5));
  EXPECT_NEAR(difference.cosine, 1 - 24.0 / 25, 1e-12);
  EXPECT_EQ(difference.Verdict(), "differs in 1 element: 4 against 3 at [0]");
}

TEST(Measure, WantsNanAndInfinitiesInTheSamePlaces) {
  const Limits loose = {1e9, 1e9};
  EXPECT_TRUE(Measure(Floats({NAN, INFINITY, 1}), Floats({-NAN, INFINITY, 2}), loose).agrees);
  EXPECT_EQ(Measure(Floats({NAN, INFINITY, 1}), Floats({1, -INFINITY, NAN}), loose).non_finite, 3);
}

TEST(Measure, SeesPastAMask) {
  const float mask = std::numeric_limits<float>::lowest();
  EXPECT_FALSE(Measure(Floats({mask, 1.1}), Floats({mask, 1}), {1e-3, 0}).agrees);
}

TEST(Measure, ComparesWidthsByValueAndRefusesOtherTypesAndShapes) {
  EXPECT_EQ(Measure(Floats({1}), Tensor::Of<double>({1}, {1}), {}).Verdict(),
            "agrees: f32 against f64");
  EXPECT_EQ(Measure(Floats({1}), Tensor::Of<int32_t>({1}, {1}), {}).Verdict(),
            "differs: type: f32[1] against i32[1]");
  EXPECT_EQ(Measure(Floats({1, 1}), Floats({1, 1}).Reshaped({2, 1}), {}).Verdict(),
            "differs: shape: f32[2] against f32[2, 1]");
  const int64_t large = int64_t{1} << 60;
  EXPECT_FALSE(
      Measure(Tensor::Of<int64_t>({}, {large}), Tensor::Of<int64_t>({}, {large + 1}), {1, 0})
          .agrees);
}

}  // namespace
}  // namespace thimble
