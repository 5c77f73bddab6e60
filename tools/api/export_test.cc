#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "ir/eval/evaluator.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "thimble/builder.h"
#include "thimble/compiler.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;
using Edits = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kLayer = R"(
    g (float[batch, 2] x) => (float[batch, 3] y)
    <float[2, 3] w = {1, 0, -1, 0, 2, 1}, float[3] b = {0, 0, 0}, float[3] c = {1, 1, 1},
     int64[2] shape = {-1, 3}> {
      product = MatMul(x, w)
      sum = Add(product, b)
      scaled = Mul(sum, c)
      clipped = Relu(scaled)
      y = Reshape(clipped, shape)
    })";

Model Layer(const Edits& edits = {}, const std::string& name = "layer.onnx") {
  return Model::FromBytes(OnnxModelBytes(absl::StrReplaceAll(kLayer, edits)), name).value();
}

// Large enough that loading does not verify it.
Model Wide() {
  Graph graph;
  Builder b(graph);
  const ValueId w = b.Const(Constant::Weight("wide", RandomTensor(DType::kF32, {2, 1 << 18}, 1)));
  b.Output("y", b.MatMul(b.Input("x", {DType::kF32, {2, 2}}), w));
  return Model::FromGraph(std::move(graph), "layer").value();
}

absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}
MATCHER_P(FailsWith, words, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).message().find(words) != std::string_view::npos;
}
MATCHER(Succeeds, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

// Writes fail past `bytes` while it lives, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit = {bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_ = {};
};

class Export : public testing::Test {
 protected:
  Names List(const std::string& name) const {
    Names names;
    for (const auto& entry : fs::directory_iterator(folder_ / name)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }
  std::string Read(const std::string& name) const { return ReadFile(folder_ / name).value(); }
  void Write(const std::string& name, const std::string& bytes) const {
    fs::remove(folder_ / name);  // Truncating makes some file systems flush.
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }
  void Make(const Model& model, const std::string& name, const CompileOptions& options = {}) const {
    ASSERT_THAT(CompileAndExport(model, folder_ / name, folder_ / name, options), Succeeds());
  }

  absl::StatusOr<Tensor> Run(const std::string& name, const LoadOptions& options = {}) const {
    const auto executable = Executable::Load(folder_ / name, options);
    if (!executable.ok()) return executable.status();
    const auto outputs = Runner::Create(*executable, {.threads = 1})->Run({{"x", x_}});
    if (!outputs.ok()) return outputs.status();
    return outputs->at("y");
  }

  ScratchFolder folder_;
  const Tensor x_ = Tensor::Of<float>({2, 2}, {1, 2, 4, 3});
  const Tensor y_ = Tensor::Of<float>({2, 3}, {1, 4, 1, 4, 6, 0});
  const Edits retrained_ = {{"{1, 0, -1, 0, 2, 1}", "{0, 1, 0, 1, 0, 0}"},
                            {"{0, 0, 0}", "{0, 0, 5}"},
                            {"{1, 1, 1}", "{1, 2, 1}"}};
  const Tensor retrained_y_ = Tensor::Of<float>({2, 3}, {2, 2, 5, 3, 8, 5});
};

TEST_F(Export, WritesExactlyTheFilesOfTheFoldersThatAreGiven) {
  ASSERT_THAT(CompileAndExport(Layer(), folder_ / "a/new", ""), Succeeds());
  EXPECT_EQ(List("a/new"), (Names{"layer.bin", "layer.json"}));
  EXPECT_EQ(CompileAndExport(Layer(), "", folder_ / "b").value(),
            Names{folder_ / "b/layer.weights.bin"});
  EXPECT_EQ(List("b"), Names{"layer.weights.bin"});
  Make(Layer(), "c");
  EXPECT_EQ(List("c"), (Names{"layer.bin", "layer.json", "layer.weights.bin"}));
  EXPECT_THAT(CompileAndExport(Layer(), "", ""), FailsWith("expected a folder"));

  for (const char* name : {"c", "c/layer.bin", "c/layer.json"}) EXPECT_EQ(Run(name).value(), y_);
  EXPECT_EQ(Run("a/new", {folder_ / "b"}).value(), y_);
  EXPECT_EQ(Run("a/new", {folder_ / "b/layer.weights.bin"}).value(), y_);
  EXPECT_THAT(Run("a/new"), FailsWith("holds no weights"));
  EXPECT_THAT(Run("b"), FailsWith("holds no executable"));
  Make(Layer(retrained_, "other.onnx"), "c");
  EXPECT_THAT(Run("c"), FailsWith("several executables"));
  EXPECT_EQ(Run("c/layer.bin").value(), y_);
  EXPECT_EQ(Run("c/other.bin").value(), retrained_y_);
}

TEST_F(Export, WritesAWeightsFileForAModelWithNoWeights) {
  Make(Model::FromBytes(OnnxModelBytes("g (float[2, 2] x) => (float[2, 2] y) { y = Abs(x) }"))
           .value(),
       "a");
  EXPECT_EQ(List("a"), (Names{"model.bin", "model.json", "model.weights.bin"}));
  EXPECT_EQ(Run("a").value(), x_);
}

TEST_F(Export, RunsRandomGraphsAsTheEvaluatorDoes) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = RandomGraph(seed);
    const Model model = Model::FromGraph(graph).value();
    ASSERT_NO_FATAL_FAILURE(Make(model, "a"));
    const std::string weights = Read("a/graph.weights.bin");
    ASSERT_THAT(ExportWeightsFor(model, folder_ / "a", folder_ / "a"), Succeeds());
    EXPECT_TRUE(Read("a/graph.weights.bin") == weights);

    const auto executable = Executable::Load(folder_ / "a");
    ASSERT_THAT(executable, Succeeds());
    Runner runner = Runner::Create(*executable, {.threads = 1}).value();
    for (const uint64_t input_seed : {1, 2}) {
      const std::vector<Tensor> inputs = RandomInputs(graph, input_seed);
      const auto outputs = runner.Run(inputs);
      ASSERT_THAT(outputs, Succeeds());
      EXPECT_TRUE(AllClose(*outputs, Evaluate(graph, inputs).value(), 1e-4));
    }
  }
}

TEST_F(Export, GivesTheSameBytesWhateverTheModelIsCalled) {
  Make(Layer(), "a");
  Make(Layer({}, "elsewhere/other.onnx"), "b");
  for (const std::string end : {".bin", ".json", ".weights.bin"}) {
    EXPECT_TRUE(Read("a/layer" + end) == Read("b/other" + end)) << end;
  }
}

TEST_F(Export, CompilesOnAnOfflineDeviceThatCannotRun) {
  const auto offline = OfflineDevice().value();
  Make(Layer(), "a", {offline});
  EXPECT_EQ(Run("a").value(), y_);
  EXPECT_THAT(Runner::Create(Compile(Layer(), {offline}).value(), {offline}),
              FailsWith("Cannot run on an offline device"));
  EXPECT_THAT(Session::Create(Layer(), {{offline}})->Run({{"x", x_}}),
              FailsWith("Cannot run on an offline device"));
  EXPECT_THAT(OfflineDevice("abacus"), FailsWith("no target 'abacus'"));
}

TEST_F(Export, KeepsBoundsAndRefusesLargerInputs) {
  Make(Layer(), "a", {.max_dims = {{"batch", 2}}});
  EXPECT_EQ(Run("a").value(), y_);
  Make(Layer(), "a", {.max_dims = {{"batch", 1}}});
  EXPECT_THAT(Run("a"), FailsWith("'batch' is 2, but the model was compiled for at most 1"));
}

TEST_F(Export, RefusesAnInputWhoseValueDecidesAShape) {
  const Model model = Model::FromBytes(OnnxModelBytes(R"(
      g (float[2, 2] x, int64[1] which) => (float[] y) { y = ReduceSum(x, which) })"))
                          .value();
  EXPECT_THAT(CompileAndExport(model, folder_ / "a", folder_ / "a"), FailsWith("'which'"));
  EXPECT_EQ(List("a"), Names{});
}

TEST_F(Export, ChecksItsFoldersBeforeCompiling) {
  Write("file", "");
  const Model unsupported = Layer({{"Relu(", "NoSuchOp("}});
  EXPECT_THAT(CompileAndExport(unsupported, folder_ / "a", folder_ / "file/b"),
              FailsWith("file/b: cannot create the folder"));
  EXPECT_EQ(List("a"), Names{});
}

TEST_F(Export, DoesNotReplaceTheModelItself) {
  Write("layer.bin", OnnxModelBytes(kLayer));
  EXPECT_THAT(CompileAndExport(Model::Load(folder_ / "layer.bin").value(), folder_.path(), ""),
              FailsWith("the model reads this file"));
  EXPECT_EQ(Read("layer.bin"), OnnxModelBytes(kLayer));
}

TEST_F(Export, LosesNothingOnAFullDisk) {
  Make(Layer(), "a");
  const Names before = List("a");
  // The first stops the metadata, and the last only the weights.
  for (const rlim_t bytes : {100, 700, 100'000}) {
    const Model wide = Wide();
    const auto result = [&] {
      const FileSizeLimit limit(bytes);
      return CompileAndExport(wide, folder_ / "a", folder_ / "a");
    }();
    EXPECT_THAT(result, FailsWith("cannot write"));
    EXPECT_EQ(List("a"), before);
    EXPECT_EQ(Run("a").value(), y_);
  }
}

TEST_F(Export, LeavesALoadedExecutableAloneWhenItsFilesAreReplaced) {
  Make(Layer(), "a");
  Runner runner = Runner::Create(Executable::Load(folder_ / "a").value()).value();
  Make(Layer(retrained_), "a");
  EXPECT_EQ(runner.Run({{"x", x_}})->at("y"), y_);
  EXPECT_EQ(Run("a").value(), retrained_y_);
}

TEST_F(Export, PacksRetrainedWeightsForAnEarlierExecutable) {
  Make(Layer(), "a", {.dims = {{"batch", 2}}});
  ASSERT_THAT(ExportWeightsFor(Layer(retrained_, "new.onnx"), folder_ / "a", folder_ / "b"),
              Succeeds());
  EXPECT_EQ(List("b"), Names{"layer.weights.bin"});
  EXPECT_EQ(Run("a", {folder_ / "b"}).value(), retrained_y_);
  EXPECT_EQ(Run("a").value(), y_);
}

TEST_F(Export, RefusesWeightsOfAnotherArchitecture) {
  Make(Layer(), "a");
  const std::vector<std::pair<Edits, std::string>> cases = {
      {{{"float[3] b = {0, 0, 0}", "float[1] b = {0}"}}, "tensor 'b' is f32[1], but"},
      {{{"float[3] b ", "float[3] d "}, {", b)", ", d)"}}, "no tensor 'b'"},
      {{{"sum, c)", "sum, b)"}}, "no tensor 'c'"},
      {{{"int64", "float[1] e = {2}, int64"}, {"Relu(scaled)", "Add(scaled, e)"}}, "tensor 'e'"},
      {{{"{-1, 3}", "{0, 3}"}}, "tensor 'shape' differs from the value that was compiled in"},
      {{{"Relu(", "Abs("}}, "the graphs differ"},
      {{{", b)", ", c)"}, {"sum, c)", "sum, b)"}}, "the graphs differ"},
      {{{"batch", "2"}}, "the graphs differ"},
  };
  for (const auto& [edits, words] : cases) {
    EXPECT_THAT(ExportWeightsFor(Layer(edits), folder_ / "a", folder_ / "a"), FailsWith(words));
    EXPECT_EQ(Run("a").value(), y_);
  }
}

// A kill between renames leaves some files of each export.
TEST_F(Export, RefusesEveryMixOfTwoExports) {
  Make(Layer(), "old");
  Make(Layer({{"Relu(", "Abs("}}), "new");
  Make(Layer(), "mix");
  const Names names = List("old");
  for (int mix = 1; mix < 7; ++mix) {
    for (int i = 0; i < 3; ++i) {
      Write("mix/" + names[i], Read(((mix >> i & 1) != 0 ? "new/" : "old/") + names[i]));
    }
    EXPECT_THAT(Run("mix"), FailsWith("does not belong to")) << mix;
  }
  // Retraining changes one file only, so no mix can arise.
  Make(Layer(retrained_), "new");
  EXPECT_TRUE(Read("new/layer.bin") == Read("old/layer.bin"));
  EXPECT_EQ(Read("new/layer.json"), Read("old/layer.json"));
}

TEST_F(Export, NamesAFileThatIsCutOrHasAFlippedBit) {
  Make(Layer(), "a");
  for (const std::string& name : List("a")) {
    const std::string whole = Read("a/" + name);
    for (size_t at = 0; at < whole.size(); at += at < 64 ? 1 : 5) {
      if (at > 200 && at + 2000 < whole.size()) at += 4999;  // Most of the padding.
      at = std::min(at, whole.size() - 1);
      Write("a/" + name, whole.substr(0, at));
      ASSERT_THAT(Run("a"), FailsWith(name)) << "cut at " << at;
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
      Write("a/" + name, flipped);
      ASSERT_THAT(Run("a"), FailsWith(name)) << "flipped at " << at;
    }
    Write("a/" + name, whole + '\0');
    EXPECT_THAT(Run("a"), FailsWith(name));
    Write("a/" + name, whole);
  }
  EXPECT_EQ(Run("a").value(), y_);
}

TEST_F(Export, VerifiesLargeWeightsOnRequest) {
  Make(Wide(), "a");
  EXPECT_THAT(Run("a", {.verify_weights = true}), Succeeds());
  std::string bytes = Read("a/layer.weights.bin");
  bytes[bytes.size() / 2] ^= 1;
  Write("a/layer.weights.bin", bytes);
  EXPECT_THAT(Run("a"), Succeeds());
  EXPECT_THAT(Run("a", {.verify_weights = true}), FailsWith("tensor 'wide' does not match"));
}

class Dataset : public Export {
 protected:
  absl::Status Make(const ItemSources& sources, int64_t count,
                    const std::optional<std::string>& metadata = {}) const {
    absl::Status status = ExportDataset(model_, sources, count, folder_ / "items.bin", metadata);
    EXPECT_EQ(fs::exists(folder_ / "items.bin"), status.ok());
    return status;
  }

  static ItemSource Of(std::vector<Tensor> items) {
    const auto kept = std::make_shared<std::vector<Tensor>>(std::move(items));
    return [kept, next = Items(kept->begin(), kept->end())] { return next(); };
  }
  static Tensor Floats(Ints shape, uint64_t seed = 0) {
    return RandomTensor(DType::kF32, std::move(shape), seed);
  }

  absl::StatusOr<std::vector<TensorMap>> ReadItems() const {
    auto reader = DatasetReader::Open(folder_ / "items.bin");
    if (!reader.ok()) return reader.status();
    std::vector<TensorMap> items;
    while (true) {
      const auto item = reader->Next();
      if (!item.ok()) return item.status();
      if (!item->has_value()) return items;
      items.push_back(**item);
    }
  }

  const Model model_ = Model::FromBytes(OnnxModelBytes(R"(
      g (float[n] a, float[n] b, float[2] c) => (float[n] y) {
        total = ReduceSum(c)
        y = Sum(a, b, total)
      })"))
                           .value();
};

TEST_F(Dataset, KeepsItemsOfAnySizeInOrderAndTakesNoMoreThanItsCount) {
  std::vector<TensorMap> expected;
  int calls = 0;
  const ItemSource endless = [&] {
    const Tensor item = Floats({calls % 50 == 49 ? 100'000 : calls % 7}, calls);
    ++calls;
    expected.push_back({{"b", item}});
    return item;
  };
  ASSERT_THAT(Make({{"b", endless}}, 200), Succeeds());
  EXPECT_EQ(calls, 200);
  EXPECT_EQ(folder_.List(), Names{"items.bin"});
  EXPECT_TRUE(ReadItems().value() == expected);

  // It is destroyed while it waits to read further.
  const DatasetReader reader = DatasetReader::Open(folder_ / "items.bin").value();
  EXPECT_EQ(reader.count(), 200);
  EXPECT_EQ(reader.inputs()[0].smallest, Ints{0});
  EXPECT_EQ(reader.inputs()[0].largest, Ints{100'000});
}

TEST_F(Dataset, SaysWhatIsWrongAndLeavesNoFile) {
  const Tensor two = Floats({2});
  EXPECT_THAT(Make({{"c", Of({two, Tensor::Of<int32_t>({1}, {1})})}}, 2),
              FailsWith("item 1: The shape provided [1] didn't match the one expected [2]"));
  EXPECT_THAT(Make({{"a", Of({two})}, {"b", Of({Floats({3})})}}, 1),
              FailsWith("The shape provided [3] didn't match the one expected [2]"));
  EXPECT_THAT(Make({{"c", Of({Tensor::Of<int32_t>({2}, {1, 2})})}}, 1),
              FailsWith("Type discrepancy for tensor c"));
  EXPECT_THAT(Make({{"c", Of({two, two})}}, 3), FailsWith("Unexpectedly reached the end"));
  EXPECT_THAT(Make({{"d", Of({two})}}, 1), FailsWith("no input 'd'"));
  EXPECT_THAT(Make({}, 1), FailsWith("at least one input"));
  EXPECT_THAT(Make({{"c", Of({two})}}, 0), FailsWith("at least one item"));
  EXPECT_THAT(Make({{"c", [] { return absl::UnknownError("no camera"); }}}, 1),
              FailsWith("no camera"));
  EXPECT_EQ(folder_.List(), Names{});
}

TEST_F(Dataset, HoldsTheModelAndTheItemsAgainstTheMetadata) {
  Export::Make(Layer(), "other");
  Export::Make(model_, "fixed", {.dims = {{"n", 3}}});
  Export::Make(model_, "bounded", {.max_dims = {{"n", 3}}});
  Write("wider.json", absl::StrReplaceAll(Read("fixed/model.json"), {{"[2]", "[4]"}}));
  const auto four = [] { return ItemSources{{"a", Of({Floats({4})})}}; };
  for (const char* name : {"other/layer.json", "wider.json"}) {
    EXPECT_THAT(Make(four(), 1, folder_ / name),
                FailsWith("doesn't match the info from the metadata"));
  }
  EXPECT_THAT(Make(four(), 1, folder_ / "fixed/model.json"), FailsWith("the one expected [3]"));
  EXPECT_THAT(Make(four(), 1, folder_ / "bounded/model.json"), FailsWith("'n' is 4"));
  EXPECT_THAT(Make(four(), 1, folder_ / "fixed/model.bin"), FailsWith("is not JSON"));
  EXPECT_THAT(Make(four(), 1), Succeeds());
  EXPECT_THAT(Make({{"a", Of({Floats({3})})}}, 1, folder_ / "fixed/model.json"), Succeeds());
}

TEST_F(Dataset, NamesAFileThatIsCutOrHasAFlippedBit) {
  ASSERT_THAT(
      Make({{"a", Of({Floats({1}), Floats({3})})}, {"c", Of({Floats({2}), Floats({2})})}}, 2),
      Succeeds());
  const std::string whole = Read("items.bin");
  for (size_t bit = 0; bit < 8 * whole.size(); bit += 3) {
    std::string flipped = whole;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
    for (const std::string& bytes : {flipped, whole.substr(0, bit / 8)}) {
      Write("items.bin", bytes);
      ASSERT_THAT(ReadItems(), FailsWith("items.bin")) << bit;
    }
  }
}

}  // namespace
}  // namespace thimble
