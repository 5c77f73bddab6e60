#include "thimble/compiler.h"

#include <thread>

#include "gmock/gmock.h"
#include "thimble/builder.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr std::string_view kAdd = "g (float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }";
constexpr std::string_view kSumOverAxis = R"(
    g (float[n, 2] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) })";

Model Parse(std::string_view graph) { return Model::FromBytes(OnnxModelBytes(graph)).value(); }

Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of<float>({std::ssize(values)}, values);
}

Tensor Axis(int64_t axis) { return Tensor::Of<int64_t>({1}, {axis}); }
Tensor Square() { return Tensor::Of<float>({2, 2}, {1, 2, 3, 4}); }

Tensor RunOne(const Session& session, const std::vector<Tensor>& inputs) {
  return session.Run(inputs).value().at(0);
}

TEST(Model, NamesWhatItCannotLoad) {
  EXPECT_THAT(Model::Load("absent.onnx").status().message(), HasSubstr("absent.onnx"));
  EXPECT_THAT(Model::FromBytes("<html>", "page").status().message(), HasSubstr("page"));
  Graph graph;
  graph.outputs.push_back({"y", kNoValue});
  EXPECT_THAT(Model::FromGraph(graph, "built").status().message(), HasSubstr("built"));
}

TEST(Compile, FixesTheNamedDimensionsOnly) {
  const Executable executable = Compile(Parse(kAdd), {.dims = {{"m", 1}}}).value();
  EXPECT_EQ(executable.inputs()[0].type.ToString(), "f32[n]");
  EXPECT_EQ(executable.inputs()[1].type.ToString(), "f32[1]");
  EXPECT_EQ(executable.outputs()[0].type.ToString(), "f32[n]");
}

TEST(Compile, RefusesBadDimensionsByName) {
  const auto error = [](const CompileOptions& options) {
    return std::string(Compile(Parse(kAdd), options).status().message());
  };
  EXPECT_THAT(error({.dims = {{"k", 1}}}), AllOf(HasSubstr("'k'"), HasSubstr("m, n")));
  EXPECT_THAT(error({.max_dims = {{"k", 1}}}), HasSubstr("no dimension 'k'"));
  EXPECT_THAT(error({.max_dims = {{"n", -1}}}), HasSubstr("'n' must be from 0"));
  EXPECT_THAT(error({.dims = {{"n", 5}}, .max_dims = {{"n", 4}}}), HasSubstr("bound of 4"));
}

TEST(Compile, ChecksTheRequirementsOfABuiltGraph) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {Dim::Symbol("n")}});
  b.Output("y", b.Add(x, b.Literal(Floats({1, 2}))));
  const Model model = Model::FromGraph(graph).value();
  EXPECT_TRUE(Compile(model, {.dims = {{"n", 2}}}).ok());
  EXPECT_THAT(Compile(model, {.dims = {{"n", 3}}}).status().message(), HasSubstr("n=3"));
  EXPECT_THAT(Session::Create(model)->Run({Floats({1, 2, 3})}).status().message(),
              HasSubstr("n=3"));
}

TEST(Compile, NamesAnInputThatDecidesAnAxis) {
  EXPECT_THAT(Compile(Parse(kSumOverAxis)).status().message(), HasSubstr("'axes'"));
}

TEST(CompileFor, KeepsBoundedDimensionsSymbolic) {
  const TensorMap inputs = {{"a", Floats({1, 2})}, {"b", Floats({1})}};
  EXPECT_EQ(CompileFor(Parse(kAdd), inputs)->inputs()[0].type.ToString(), "f32[2]");
  EXPECT_EQ(CompileFor(Parse(kAdd), inputs, {.max_dims = {{"n", 9}}})->inputs()[0].type.ToString(),
            "f32[n]");
  EXPECT_THAT(CompileFor(Parse(kAdd), inputs, {.max_dims = {{"n", 1}}}).status().message(),
              HasSubstr("'n' has a bound of 1"));
  EXPECT_THAT(CompileFor(Parse(kAdd), inputs, {.dims = {{"n", 3}}}).status().message(),
              HasSubstr("'n' is fixed at 3"));
}

TEST(CompileFor, GivesAnExecutableThatRefusesOtherDecidingValues) {
  TensorMap inputs = {{"x", Square()}, {"axes", Axis(0)}};
  Runner runner = Runner::Create(CompileFor(Parse(kSumOverAxis), inputs).value()).value();
  EXPECT_EQ(runner.Run(inputs).value().at("y"), Floats({4, 6}));
  inputs["axes"].SetFromDouble(0, 1);
  EXPECT_THAT(runner.Run(inputs).status().message(), HasSubstr("input 'axes' decides"));
}

TEST(Session, CompilesOnceForAllSizes) {
  const Session session = Session::Create(Parse(kAdd)).value();
  const Tensor first = RunOne(session, {Floats({1, 2}), Floats({3, 4})});
  EXPECT_EQ(session.Run({{"a", Floats({1, 2, 3})}, {"b", Floats({1, 1, 1})}}).value().at("y"),
            Floats({2, 3, 4}));
  EXPECT_EQ(RunOne(session, {Floats({5}), Floats({6})}), Floats({11}));
  EXPECT_EQ(first, Floats({4, 6}));
  EXPECT_EQ(session.compilations(), 1);
}

TEST(Session, SpecialisesWhereASymbolBroadcasts) {
  const Session session = Session::Create(Parse(kAdd)).value();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(RunOne(session, {Floats({1, 2}), Floats({10})}), Floats({11, 12}));
    EXPECT_EQ(RunOne(session, {Floats({1, 2}), Floats({3, 4})}), Floats({4, 6}));
    EXPECT_FALSE(session.Run({Floats({1, 2}), Floats({1, 2, 3})}).ok());
  }
  EXPECT_EQ(session.compilations(), 2);
}

TEST(Session, SpecialisesOnAnUndeclaredRank) {
  const Session session =
      Session::Create(Parse("g (float[] x) => (float[] y) { y = Transpose(x) }")).value();
  EXPECT_FALSE(session.model().inputs()[0].type.has_value());
  EXPECT_EQ(RunOne(session, {Floats({1, 2})}), Floats({1, 2}));
  EXPECT_EQ(RunOne(session, {Square()}), Tensor::Of<float>({2, 2}, {1, 3, 2, 4}));
}

TEST(Session, DropsTheExecutableThatWasUsedLongestAgo) {
  const Session session = Session::Create(Parse(kSumOverAxis), {.max_executables = 2}).value();
  for (const auto& [axis, compilations] :
       {std::pair{0, 1}, {1, 2}, {0, 2}, {-1, 3}, {0, 3}, {1, 4}}) {
    EXPECT_EQ(RunOne(session, {Square(), Axis(axis)}), axis == 0 ? Floats({4, 6}) : Floats({3, 7}));
    EXPECT_EQ(session.compilations(), compilations);
  }
}

TEST(Session, ServesManyThreadsWhileItCompilesAndDrops) {
  for (const int capacity : {1, 2}) {
    const Session session =
        Session::Create(Parse(kSumOverAxis), {.threads = 1, .max_executables = capacity}).value();
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int run = 0; run < 20; ++run) {
          EXPECT_EQ(RunOne(session, {Square(), Axis(run % 2)}),
                    run % 2 == 0 ? Floats({4, 6}) : Floats({3, 7}));
        }
      });
    }
    threads.clear();
    if (capacity == 2) EXPECT_EQ(session.compilations(), 2);
  }
}

TEST(Session, RefusesBadInputsWithoutCompiling) {
  const Session session =
      Session::Create(Parse(kAdd), {.compile = {.max_dims = {{"n", 2}}}}).value();
  EXPECT_THAT(session.Run({{"a", Floats({1})}}).status().message(), HasSubstr("'b' (f32[m])"));
  EXPECT_THAT(session.Run({Floats({1})}).status().message(), HasSubstr("takes 2 inputs"));
  EXPECT_THAT(session.Run({Floats({1}), Axis(0)}).status().message(), HasSubstr("'b' is i64[1]"));
  EXPECT_THAT(session.Run({Floats({1, 2, 3}), Floats({1})}).status().message(), HasSubstr("'n'"));
  EXPECT_EQ(session.compilations(), 0);
  EXPECT_FALSE(Session::Create(Parse(kAdd), {.max_executables = 0}).ok());
}

}  // namespace
}  // namespace thimble
