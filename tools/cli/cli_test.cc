#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "nlohmann/json.hpp"
#include "thimble/npy.h"
#include "thimble/runtime.h"
#include "tools/testing/onnx_text.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kLayer = R"(
    g (float[batch, 2] x) => (float[batch, 3] "out/y")
    <float[2, 3] w = {1, 0, -1, 0, 2, 1}> {
      [dense] product = MatMul(x, w)
      [clip] "out/y" = Relu(product)
    })";
constexpr std::string_view kLookup = R"(
    g (int64[n] ids, int64[n] mask) => (float[n] y) <float[1] table = {3}> {
      [lookup] rows = Gather(table, ids)
      weights = Cast<to = 1>(mask)
      y = Div(rows, weights)
    })";

// Runs the real binary as `bazel run` would from a fresh folder.
class Cli : public testing::Test {
 protected:
  Cli() {
    WriteModel("layer.onnx", kLayer);
    WriteTensor("x.npy", x_);
  }

  void Write(const std::string& name, std::string_view bytes) const {
    ASSERT_EQ(WriteFile(folder_ / name, bytes), absl::OkStatus());
  }
  void WriteModel(const std::string& name, std::string_view graph) const {
    Write(name, OnnxModelBytes(graph));
  }
  void WriteTensor(const std::string& name, const Tensor& tensor) const {
    ASSERT_EQ(WriteNpy(folder_ / name, tensor), absl::OkStatus());
  }

  Outcome Thimble(std::string_view line, bool closed_stdout = false) const {
    return RunSubprocess(
        absl::StrSplit(absl::StrCat("tools/thimble ", line), ' ', absl::SkipEmpty()),
        {{"BUILD_WORKING_DIRECTORY=" + folder_.path()}, closed_stdout});
  }

  std::string Stdout(std::string_view line) const {
    const Outcome outcome = Thimble(line);
    EXPECT_EQ(outcome.status, 0) << line << ": " << outcome.err;
    return outcome.out;
  }

  Tensor Saved(std::string_view line, const std::string& name = "out/y") const {
    EXPECT_EQ(Stdout(absl::StrCat(line, " --output out.npz")), "");
    return ReadNpz(folder_ / "out.npz").value().at(name);
  }

  // Expects a message that holds each of `parts`, and neither output nor a new file.
  void ExpectRefusal(int status, std::string_view line,
                     const std::vector<std::string>& parts) const {
    const std::vector<std::string> before = folder_.List();
    const Outcome outcome = Thimble(line);
    EXPECT_EQ(outcome.status, status) << line << ": " << outcome.err;
    EXPECT_EQ(outcome.out, "") << line;
    for (const std::string& part : parts) EXPECT_THAT(outcome.err, HasSubstr(part)) << line;
    EXPECT_EQ(folder_.List(), before) << line;
  }

  ScratchFolder folder_;
  Tensor x_ = Tensor::Of<float>({2, 2}, {1, 2, 4, 3});
  Tensor y_ = Tensor::Of<float>({2, 3}, {1, 4, 1, 4, 6, 0});
};

TEST_F(Cli, TakesInputsFromEachKindOfFile) {
  Write("x.pb", OnnxTensorBytes("float[2, 2] {1, 2, 4, 3}"));
  ASSERT_TRUE(WriteNpz(folder_ / "x.npz", {{"x", x_}}).ok());
  ASSERT_TRUE(WriteNpz(folder_ / "other.npz", {{"x", Tensor()}}).ok());
  EXPECT_EQ(Saved("run layer.onnx --input x=x.npy"), y_);
  EXPECT_EQ(Saved("run --input x=x.pb layer.onnx --threads 3 --device cpu"), y_);
  EXPECT_EQ(Saved("run layer.onnx --inputs x.npz --max-dim batch=8"), y_);
  EXPECT_EQ(Saved("run layer.onnx --inputs other.npz --input x=x.npy --dim batch=2"), y_);
}

TEST_F(Cli, ConvertsDoublesWithANoteAndTakesAnyPath) {
  WriteModel("模型 é.onnx", kLayer);
  WriteTensor("данные 1.npy", Tensor::Of<double>({2, 2}, {1, 2, 4, 3}));
  const Outcome outcome = RunSubprocess(
      {"tools/thimble", "run", "模型 é.onnx", "--input", "x=данные 1.npy", "--output", "出 力.npz"},
      {{"BUILD_WORKING_DIRECTORY=" + folder_.path()}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("note: converting input 'x' from f64 to f32"));
  EXPECT_EQ(ReadNpz(folder_ / "出 力.npz").value().at("out/y"), y_);
}

TEST_F(Cli, SplitsANameFromAPathWhenBothHoldAnEqualsSign) {
  WriteModel("m.onnx", R"(g (float[2, 2] "a=b") => (float[2, 2] y) { y = Abs("a=b") })");
  WriteTensor("c=d.npy", x_);
  EXPECT_EQ(Saved("run m.onnx --input a=b=c=d.npy", "y"), x_);
}

TEST_F(Cli, SummarisesOutputs) {
  EXPECT_EQ(Stdout("run layer.onnx --input x=x.npy"),
            "out/y: f32[2, 3]\n"
            "  values  1 4 1 4 6 0\n"
            "  range   0 to 6, mean 2.66667\n"
            "  top     6 at [1, 1], 4 at [0, 1], 4 at [1, 0], 1 at [0, 0], 1 at [0, 2]\n");
  WriteModel("same.onnx", "g (float[a] x, int64[b] i) => (float[a] x, int64[b] i) {}");
  WriteTensor("nan.npy", Tensor::Of<float>({2}, {NAN, 5}));
  WriteTensor("big.npy", Tensor::Of<int64_t>({2}, {9007199254740992, 9007199254740993}));
  EXPECT_THAT(Stdout("run same.onnx --input x=nan.npy --input i=big.npy"),
              AllOf(HasSubstr("NaN     1 of 2"), HasSubstr("5 to 5"),
                    HasSubstr("9007199254740992 to 9007199254740993")));
}

TEST_F(Cli, MakesUpSeededInputsOfTheGivenSizes) {
  const Tensor first = Saved("run layer.onnx --random-inputs --dim batch=010");
  EXPECT_EQ(first.shape(), (Ints{10, 3}));
  EXPECT_EQ(Saved("run layer.onnx --random-inputs --max-dim batch=10"), first);
  EXPECT_NE(Saved("run layer.onnx --random-inputs --dim batch=10 --seed 1"), first);
  EXPECT_THAT(Thimble("run layer.onnx --random-inputs").err, HasSubstr("'batch' as 1"));
}

TEST_F(Cli, MakesUpHarmlessIndicesAndMasks) {
  WriteModel("lookup.onnx", kLookup);
  WriteTensor("ids.npy", Tensor::Of<int64_t>({2}, {0, -1}));
  const Tensor threes = Tensor::Of<float>({2}, {3, 3});
  EXPECT_EQ(Saved("run lookup.onnx --random-inputs --dim n=2", "y"), threes);
  EXPECT_EQ(Saved("run lookup.onnx --random-inputs --input ids=ids.npy", "y"), threes);
}

TEST_F(Cli, ReportsTimesAndMemoryAsOneJsonObject) {
  const json report =
      json::parse(Stdout("run layer.onnx --input x=x.npy --repeat 3 --threads 2 --json"));
  for (const char* key :
       {"load_ms", "first_run_ms", "median_ms", "planned_bytes", "peak_rss_bytes"}) {
    EXPECT_GT(report.at(key).get<double>(), 0) << key;
  }
  EXPECT_EQ(report.at("threads"), 2);
  EXPECT_EQ(report.at("outputs").at(0).at("shape"), json({2, 3}));
  EXPECT_GT(json::parse(Stdout("run layer.onnx --max-dim batch=1000 --input x=x.npy --json"))
                .at("planned_bytes"),
            1000 * 3 * 4);
}

TEST_F(Cli, ProfilesStepsUnderTheirOnnxNames) {
  EXPECT_THAT(Stdout("run layer.onnx --input x=x.npy --profile --repeat 2"),
              AllOf(HasSubstr("GFLOP/s"), HasSubstr("dense (MatMul), clip (Relu)"),
                    HasSubstr("over 2 runs")));
  const json step =
      json::parse(Stdout("run layer.onnx --input x=x.npy --profile --json")).at("profile").at(0);
  EXPECT_EQ(step.at("nodes").at(0).at("name"), "dense");
  EXPECT_GT(step.at("gflops_per_second"), 0);
}

TEST_F(Cli, InspectsAModel) {
  EXPECT_THAT(Stdout("inspect layer.onnx"),
              AllOf(HasSubstr("x: f32[batch, 2]"), HasSubstr("out/y: f32[batch, 3]"),
                    HasSubstr("1 MatMul"), HasSubstr("6 elements"), HasSubstr("*batch")));
  WriteModel("m.onnx", "g (float[n, 5] a, float[5, 7] b) => (float[n, 7] y) { y = MatMul(a, b) }");
  EXPECT_EQ(json::parse(Stdout("inspect m.onnx --dim n=3 --json")).at("flops"), 2 * 3 * 5 * 7);
}

TEST_F(Cli, PrintsTheIrAfterPassesAndReadsItBack) {
  const std::string imported = Stdout("opt layer.onnx");
  EXPECT_THAT(imported, AllOf(HasSubstr("matmul"), Not(HasSubstr("epilogue"))));
  Write("layer.txt", imported);
  EXPECT_EQ(Stdout("opt layer.txt"), imported);
  EXPECT_THAT(Stdout("opt layer.txt --passes cse,default"), HasSubstr("epilogue"));
  EXPECT_EQ(Stdout("opt layer.txt --passes default --stop-after 0"), imported);
  Write("bad.txt", "\n%a = nonsense()");
  ExpectRefusal(1, "opt bad.txt", {"bad.txt:2:"});
}

TEST_F(Cli, DescribesItself) {
  EXPECT_EQ(Stdout("--version"), absl::StrCat("thimble ", Version(), "\n"));
  EXPECT_THAT(Stdout("--help"), HasSubstr("inspect"));
  EXPECT_THAT(Stdout("run --help"), HasSubstr("--max-dim"));
  EXPECT_THAT(Stdout("opt --help"), HasSubstr("\n  cse "));
  EXPECT_THAT(Stdout("devices"), testing::StartsWith("cpu"));
  EXPECT_EQ(json::parse(Stdout("devices --json")).at("devices").at(0).at("name"), "cpu");
}

TEST_F(Cli, ExitsWithTwoOnWrongUsage) {
  ExpectRefusal(2, "", {"expected a command"});
  ExpectRefusal(2, "fly", {"fly"});
  ExpectRefusal(2, "run", {"MODEL"});
  ExpectRefusal(2, "opt layer.onnx --passes magic", {"'magic'"});
  for (const char* flags :
       {"--fast", "--threads 0", "--threads two", "--threads 99999999999", "--repeat -1",
        "--dim batch", "--dim batch=-1", "--dim =1", "--seed 1", "--dim batch=1 --dim batch=2",
        "--input x.npy", "--input x=", "--output"}) {
    const std::string flag(flags, std::strcspn(flags, " "));
    ExpectRefusal(2, absl::StrCat("run layer.onnx ", flags), {flag});
  }
}

TEST_F(Cli, RefusesFilesThatAreNoModel) {
  const std::string whole = OnnxModelBytes(kLayer);
  Write("empty.onnx", "");
  Write("cut.onnx", whole.substr(0, whole.size() / 2));
  Write("page.onnx", "<!DOCTYPE html><title>Not found</title>");
  for (const char* file : {"absent.onnx", "empty.onnx", "cut.onnx", "page.onnx", "x.npy", "."}) {
    for (const char* command : {"run --random-inputs --output o.npz --json", "inspect", "opt"}) {
      ExpectRefusal(1, absl::StrCat(command, " ", file), {file});
    }
  }
}

TEST_F(Cli, RefusesACycle) {
  WriteModel("m.onnx", "g (float[1] x) => (float[1] y) { [hen] y = Add(x, z) [egg] z = Neg(y) }");
  ExpectRefusal(1, "run m.onnx --random-inputs", {"m.onnx", "cycle", "node '"});
  ExpectRefusal(1, "inspect m.onnx", {"cycle"});
}

TEST_F(Cli, ListsEveryUnsupportedOp) {
  WriteModel("m.onnx", "g (float[1] x) => (float[1] y) { z = Darn(x) y = Stitch(z) }");
  ExpectRefusal(1, "run m.onnx --random-inputs", {"m.onnx", "Darn", "Stitch"});
  EXPECT_THAT(Stdout("inspect m.onnx"), AllOf(HasSubstr("1 Darn"), HasSubstr("unknown: ")));
}

TEST_F(Cli, RefusesInputsThatDoNotFit) {
  WriteTensor("wide.npy", x_.Reshaped({1, 4}));
  WriteTensor("ints.npy", Tensor::Of<int32_t>({1, 2}, {1, 2}));
  const auto refuses = [&](std::string_view flags, const std::vector<std::string>& parts) {
    ExpectRefusal(1, absl::StrCat("run layer.onnx --output o.npz ", flags), parts);
  };
  refuses("", {"'x' (f32[batch, 2]) is missing"});
  refuses("--input x=x.npy --input z=x.npy", {"no input 'z'"});
  refuses("--input x=x.npy --input x=x.npy", {"'x' is given twice"});
  refuses("--input x=wide.npy", {"'x' is f32[1, 4]", "f32[batch, 2]"});
  refuses("--input x=ints.npy", {"'x' is i32[1, 2]", "f32[batch, 2]"});
  refuses("--input x=absent.npy", {"'x'", "absent.npy"});
  refuses("--inputs x.npy", {"x.npy", ".npz"});
  refuses("--input x=x.npy --dim batch=3", {"'batch' is fixed at 3"});
  refuses("--input x=x.npy --max-dim batch=1", {"'batch' has a bound of 1"});
  refuses("--input x=x.npy --dim length=3", {"'length'", "batch"});
  refuses("--input x=x.npy --device abacus", {"'abacus'"});
}

TEST_F(Cli, KeepsTheOldOutputWhenAnIndexIsOutOfRange) {
  WriteModel("lookup.onnx", kLookup);
  WriteTensor("ids.npy", Tensor::Of<int64_t>({2}, {0, 41}));
  Write("o.npz", "old");
  ExpectRefusal(1, "run lookup.onnx --input ids=ids.npy --random-inputs --output o.npz",
                {"'lookup'", "41"});
  EXPECT_EQ(ReadFile(folder_ / "o.npz").value(), "old");
}

TEST_F(Cli, NeverWritesItsOutputOverTheModel) {
  ExpectRefusal(1, "run layer.onnx --input x=x.npy --output ./layer.onnx", {"would replace"});
  ExpectRefusal(1, "dataset layer.onnx --inputs x.npz --count 1 --output layer.onnx",
                {"would replace"});
  EXPECT_EQ(ReadFile(folder_ / "layer.onnx").value(), OnnxModelBytes(kLayer));
}

TEST_F(Cli, DiffFindsTheNodeWhoseWeightHasChanged) {
  WriteModel("changed.onnx", absl::StrReplaceAll(kLayer, {{"2, 1}", "2, 1.5}"}}));
  for (const std::string name : {"layer", "changed"}) {
    Write(name + ".json", absl::StrCat(R"({"common_dump_settings": {"path": ")", name,
                                       R"("}, "e2e_dump_settings": {"enable": true}})"));
    Stdout(absl::StrCat("run ", name, ".onnx --input x=x.npy --dump ", name, ".json"));
  }
  ASSERT_TRUE(WriteNpz(folder_ / "peer.npz", {{"out/y", y_}}).ok());
  EXPECT_EQ(json::parse(Stdout("diff layer peer.npz --json"))["first_divergence"], nullptr);
  EXPECT_THAT(Stdout("diff changed layer --atol 2"), HasSubstr("no divergence"));

  const Outcome outcome = Thimble("diff changed layer --json --html d.html");
  EXPECT_EQ(outcome.status, 1);
  const json first = json::parse(outcome.out)["first_divergence"];
  EXPECT_EQ(first["node"], "dense");
  EXPECT_EQ(first["tensor"], "out/y");
  EXPECT_EQ(first["weights"], json({"w"}));
  EXPECT_EQ(first["absolute"], 1);
  EXPECT_THAT(ReadFile(folder_ / "d.html").value(), HasSubstr("First divergence: out/y"));
  EXPECT_THAT(Thimble("diff changed peer.npz").out,
              AllOf(HasSubstr("first divergence: out/y"), HasSubstr("2 against 1 at [0, 2]")));

  ASSERT_TRUE(WriteNpz(folder_ / "other.npz", {{"z", y_}}).ok());
  ExpectRefusal(1, "diff layer other.npz --json --html e.html", {"in common", "'out/y'", "'z'"});
  ExpectRefusal(1, "diff layer peer.npz --html peer.npz", {"would replace"});
  ExpectRefusal(2, "diff layer peer.npz --rtol -1", {"--rtol"});
  ExpectRefusal(2, "diff layer", {"B"});
}

TEST_F(Cli, CheckWritesAReproducerAndTheCommandThatShowsItsFault) {
  WriteModel("m.onnx", R"(g (float[9, 200] x, float[200, 9] w) => (float[9, 9] y) {
                            a = Abs(x) [dense] p = MatMul(a, w) y = Softmax(p) })");
  const std::vector<std::string> before = folder_.List();
  EXPECT_EQ(json::parse(Stdout("check m.onnx --random-inputs --json"))["first_divergence"],
            nullptr);
  // With no tolerance, the rounding of a sum counts as a fault.
  const std::string exact = "check m.onnx --random-inputs --rtol 0 --atol 0";
  EXPECT_THAT(Thimble(exact + " --no-reproducer").out, HasSubstr("cause: kernel matmul"));
  EXPECT_EQ(folder_.List(), before);

  const Outcome outcome = Thimble(exact + " --json");
  EXPECT_EQ(outcome.status, 1);
  const json first = json::parse(outcome.out)["first_divergence"];
  EXPECT_EQ(first["node"], "dense");
  EXPECT_EQ(first["tensor"], "p");
  EXPECT_EQ(first["command"], "thimble check m.repro --rtol 0 --atol 0");
  const Outcome again = Thimble("check m.repro --rtol 0 --atol 0 --json");
  EXPECT_EQ(again.status, 1);
  EXPECT_EQ(json::parse(again.out)["first_divergence"]["absolute"], first["absolute"]);
  ExpectRefusal(1, "check m.onnx", {"'x'", "missing"});
  ExpectRefusal(1, "check .", {"reproducer"});
}

TEST_F(Cli, ReportsOutputThatCannotBeWritten) {
  ExpectRefusal(1, "run layer.onnx --input x=x.npy --output absent/o.npz", {"absent/o.npz"});
  const Outcome outcome = Thimble("run layer.onnx --input x=x.npy", /*closed_stdout=*/true);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("stdout"));
}

}  // namespace
}  // namespace thimble
