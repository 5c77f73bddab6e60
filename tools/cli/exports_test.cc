#include <sys/resource.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/testing/tensors.h"
#include "nlohmann/json.hpp"
#include "thimble/compiler.h"
#include "thimble/npy.h"
#include "tools/testing/onnx_text.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using nlohmann::json;
using testing::HasSubstr;

constexpr std::string_view kLayer = R"(
    g (float[batch, 2] x, float[1] shift) => (float[batch, 3] y)
    <float[2, 3] w = {1, 0, -1, 0, 2, 1}> {
      product = MatMul(x, w)
      y = Add(product, shift)
    })";

// A line starts with the program: `thimble` or `thimble-run`.
class Exports : public testing::Test {
 protected:
  Exports() {
    Write("layer.onnx", OnnxModelBytes(kLayer));
    EXPECT_TRUE(WriteNpy(folder_ / "x.npy", Tensor::Of<float>({1, 2}, {1, 2})).ok());
    EXPECT_TRUE(WriteNpy(folder_ / "shift.npy", Tensor::Of<float>({1}, {10})).ok());
    EXPECT_TRUE(WriteNpz(folder_ / "items.npz", {{"x", items_}}).ok());
    Stdout("thimble compile layer.onnx --executable-dir e --weights-dir e --max-dim batch=4");
    Stdout("thimble dataset layer.onnx --inputs items.npz --count 2 --output items.bin");
  }

  void Write(const std::string& name, std::string_view bytes) const {
    ASSERT_EQ(WriteFile(folder_ / name, bytes), absl::OkStatus());
  }
  Outcome Call(std::string_view line) const {
    return RunSubprocess(absl::StrSplit(absl::StrCat("tools/", line), ' '),
                         {{"BUILD_WORKING_DIRECTORY=" + folder_.path()}});
  }
  std::string Stdout(std::string_view line) const {
    const Outcome outcome = Call(line);
    EXPECT_EQ(outcome.status, 0) << line << ": " << outcome.err;
    return outcome.out;
  }
  json Json(std::string_view line) const {
    return json::parse(Stdout(absl::StrCat(line, " --json")));
  }
  Tensor Saved(std::string_view line) const {
    std::filesystem::remove(folder_ / "out.npz");
    Stdout(absl::StrCat(line, " --output out.npz"));
    return ReadNpz(folder_ / "out.npz").value().at("y");
  }
  void ExpectRefusal(int status, std::string_view line, const std::string& words) const {
    const std::vector<std::string> before = folder_.List();
    const Outcome outcome = Call(line);
    EXPECT_EQ(outcome.status, status) << line << ": " << outcome.err;
    EXPECT_EQ(outcome.out, "") << line;
    EXPECT_THAT(outcome.err, HasSubstr(words)) << line;
    EXPECT_EQ(folder_.List(), before) << line;
  }

  ScratchFolder folder_;
  const Tensor items_ = Tensor::Of<float>({3, 1, 2}, {1, 2, 4, 3, 9, 9});
  const Tensor y_ = Tensor::Of<float>({1, 3}, {11, 14, 11});
  const std::string inputs_ = " --input x=x.npy --input shift=shift.npy";
};

TEST_F(Exports, RememberTheirState) {
  Write("log.onnx",
        OnnxModelBytes(
            "g (float[n] x, float[m] old) => (float[k] y) { y = Concat<axis=0>(old, x) }"));
  const std::string compile =
      "thimble compile log.onnx --executable-dir s --weights-dir s --state ";
  ExpectRefusal(2, compile + "old", "INPUT=OUTPUT");
  ExpectRefusal(1, compile + "old=z", "no output 'z'");
  Stdout(compile + "old=y");
  EXPECT_THAT(Stdout("thimble inspect s"), HasSubstr("state"));
  ExpectRefusal(1, "thimble-run s --random-inputs --dim n=1 --dim m=1", "needs a State");
}

TEST_F(Exports, RunTheSameInBothPrograms) {
  EXPECT_EQ(Json("thimble compile layer.onnx --executable-dir a --weights-dir b")["files"],
            json({"a/layer.bin", "a/layer.json", "b/layer.weights.bin"}));
  for (const std::string run : {"thimble run ", "thimble-run "}) {
    EXPECT_EQ(Saved(absl::StrCat(run, "e --verify --dim batch=1", inputs_)), y_);
    EXPECT_EQ(Saved(absl::StrCat(run, "a/layer.json --weights b", inputs_)), y_);
    EXPECT_EQ(Saved(run + "e --random-inputs").shape(), (Ints{4, 3}));
    EXPECT_GT(Json(absl::StrCat(run, "e/layer.bin --repeat 2", inputs_))["load_ms"], 0);
    ExpectRefusal(1, absl::StrCat(run, "a", inputs_), "--weights");
    ExpectRefusal(1, run + "e --random-inputs --dim batch=5",
                  "'batch' is 5, but the model was compiled for at most 4");
    ExpectRefusal(1, absl::StrCat(run, "e --dim batch=2", inputs_), "--dim says 2");
    ExpectRefusal(1, absl::StrCat(run, "e --dim length=2", inputs_), "no dimension 'length'");
    ExpectRefusal(2, run + "e --no-such-flag", "--help");
  }
  ExpectRefusal(1, "thimble-run layer.onnx" + inputs_, "thimble compile");
  ExpectRefusal(1, "thimble run layer.onnx --weights e" + inputs_, "is an ONNX file");
}

TEST_F(Exports, TakeOnnxTensorsInTheSmallRunner) {
  Write("cast.onnx", OnnxModelBytes(R"(
      g (int8[2] a, int64[2] b, double[2] c, uint32[2] d, bool[2] e) => (float[10] y) {
        fa = Cast<to = 1>(a)  fb = Cast<to = 1>(b)  fc = Cast<to = 1>(c)
        fd = Cast<to = 1>(d)  fe = Cast<to = 1>(e)
        y = Concat<axis = 0>(fa, fb, fc, fd, fe)
      })"));
  Stdout("thimble compile cast.onnx --executable-dir c --weights-dir c");
  std::string line = "thimble-run c";
  char name = 'a';
  for (const char* text : {"int8[2] {-1, 2}", "int64[2] {-3, 4}", "double[2] {0.5, 6}",
                           "uint32[2] {7, 8}", "bool[2] {0, 1}"}) {
    const std::string input(1, name++);
    Write(input + ".pb", OnnxTensorBytes(text));
    absl::StrAppend(&line, " --input ", input, "=", input, ".pb");
  }
  EXPECT_EQ(Saved(line), Tensor::Of<float>({10}, {-1, 2, -3, 4, 0.5, 6, 7, 8, 0, 1}));
  Write("a.pb", OnnxTensorBytes("int8[2] {1}"));
  ExpectRefusal(1, line, "a.pb: holds 1 elements, but its shape is [2]");
}

TEST_F(Exports, RefuseWrongUsageOfCompile) {
  ExpectRefusal(2, "thimble compile layer.onnx", "--executable-dir");
  ExpectRefusal(2, "thimble compile layer.onnx --for e", "--weights-dir");
  ExpectRefusal(2, "thimble compile layer.onnx --for e --weights-dir a --executable-dir a",
                "--for");
  ExpectRefusal(1, "thimble compile layer.onnx --weights-dir a --target abacus", "'abacus'");
  EXPECT_THAT(Stdout("thimble compile --help"), HasSubstr("--weights-dir"));
}

TEST_F(Exports, StackTheOutputsOfADataset) {
  for (const std::string run : {"thimble run layer.onnx", "thimble run e", "thimble-run e"}) {
    EXPECT_EQ(Saved(run + " --dataset items.bin --input shift=shift.npy"),
              Tensor::Of<float>({2, 1, 3}, {11, 14, 11, 14, 16, 9}));
    ExpectRefusal(1, run + " --dataset items.bin", "'shift'");
    ExpectRefusal(1, absl::StrCat(run, " --dataset items.bin", inputs_), "'x' is given twice");
  }
  ExpectRefusal(1, "thimble dataset layer.onnx --inputs items.npz --count 4 --output more.bin",
                "Unexpectedly reached the end");
}

TEST_F(Exports, RunItemsOfDifferentSizesButDoNotStackThem) {
  const std::vector<Tensor> items = {RandomTensor(DType::kF32, {1, 2}, 1),
                                     RandomTensor(DType::kF32, {3, 2}, 2)};
  ASSERT_EQ(ExportDataset(Model::Load(folder_ / "layer.onnx").value(),
                          {{"x", Items(items.begin(), items.end())}}, 2, folder_ / "items.bin"),
            absl::OkStatus());
  for (const std::string run : {"thimble run layer.onnx", "thimble-run e"}) {
    const std::string line = run + " --dataset items.bin --input shift=shift.npy";
    EXPECT_EQ(Json(line)["outputs"][0]["shape"], json({3, 3}));
    ExpectRefusal(1, line + " --output out.npz", "item 1: cannot stack output 'y'");
  }
}

TEST_F(Exports, AreDescribed) {
  const json metadata = json::parse(ReadFile(folder_ / "e/layer.json").value());
  EXPECT_EQ(metadata["weights"],
            json::parse(R"([{"name": "w", "dtype": "f32", "shape": [2, 3]}])"));
  EXPECT_EQ(metadata["memory"]["activation_bytes"], 4 * 3 * 4);

  const json executable = Json("thimble inspect e --verify");
  for (const char* key : {"id", "inputs", "outputs", "target", "max_dims", "format_version"}) {
    EXPECT_EQ(executable.at(key), metadata.at(key)) << key;
  }
  EXPECT_EQ(executable["verified"], json({"e/layer.bin", "e/layer.weights.bin"}));
  EXPECT_EQ(Json("thimble inspect e/layer.weights.bin")["executable_id"], metadata["id"]);
  EXPECT_EQ(Json("thimble inspect items.bin --verify")["count"], 2);
  EXPECT_THAT(Stdout("thimble inspect e/layer.json"), HasSubstr("x: f32[batch, 2]"));
}

TEST_F(Exports, GiveAMessageWhenCutFlippedSwappedOrNewer) {
  const std::vector<std::string> names = {"e/layer.bin", "e/layer.weights.bin", "items.bin"};
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string whole = ReadFile(folder_ / names[i]).value();
    const auto changed = [&](size_t at, char bits) {
      std::string bytes = whole;
      bytes[at] = static_cast<char>(bytes[at] ^ bits);
      return bytes;
    };
    const std::string other = ReadFile(folder_ / names[(i + 1) % names.size()]).value();
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"", "is cut short"},
        {whole.substr(0, whole.size() / 2), "is cut short"},
        {changed(0, 1), "is not a"},
        {changed(70, 1), "is damaged"},
        {changed(8, 64), "has format version 65"},
        {other, "is a"}};
    for (const auto& [bytes, words] : cases) {
      Write(names[i], bytes);
      const std::string message = absl::StrCat(names[i], ": ", words);
      ExpectRefusal(1, "thimble-run e --dataset items.bin --random-inputs --output o.npz", message);
      if (bytes != other) ExpectRefusal(1, "thimble inspect --verify " + names[i], names[i]);
    }
    Write(names[i], whole);
  }
}

TEST_F(Exports, GiveAMessageAndLoseNothingOnAFullDisk) {
  ASSERT_TRUE(
      WriteNpz(folder_ / "many.npz", {{"x", RandomTensor(DType::kF32, {999, 1, 2}, 1)}}).ok());
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit limit = {10'000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &limit);
  const std::vector<Outcome> outcomes = {
      Call("thimble compile layer.onnx --executable-dir e --weights-dir e --dim batch=2"),
      Call("thimble dataset layer.onnx --inputs many.npz --count 999 --output items.bin")};
  setrlimit(RLIMIT_FSIZE, &before);
  for (const Outcome& outcome : outcomes) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
  }
  EXPECT_EQ(Saved("thimble-run e --dataset items.bin --random-inputs").shape(), (Ints{2, 1, 3}));
}

}  // namespace
}  // namespace thimble
