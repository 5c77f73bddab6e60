#include "thimble/dump.h"

#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "thimble/npy.h"
#include "tools/api/train/testing.h"

namespace thimble {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using Mode = DumpConfig::Mode;
using SavedData = DumpConfig::SavedData;

constexpr std::string_view kAdd = R"(
    g (float[1, 3, 3, 4] a, float[1, 3, 3, 4] b) => (float[1, 3, 3, 4] y) { [add] y = Add(a, b) })";

// Its kernels change the layout, read packed weights, write over an input, and write parts.
constexpr std::string_view kNet = R"(
    g (float[n, 2, 3, 4] x) => (float[n, 5] y)
    <float[3, 2, 1, 1] w = {1, -2, 0.5, 0.25, -1, 3}, float[3, 2] v = {1, 2, 3, 4, 5, -6},
     int64[2] flat = {-1, 3}> {
      [conv] c = Conv(x, w)
      [pool] p = MaxPool<kernel_shape = [3, 4]>(c)
      f = Reshape(p, flat)
      [softmax] s = Softmax(f)
      [product] m = MatMul(s, v)
      [join] y = Concat<axis = 1>(s, m)
    })";

// The quotient takes the place of `s`, and has a NaN and an infinity for x = {0, 1, 2}.
constexpr std::string_view kFaulty = R"(
    g (float[3] x, float[3] d) => (float[3] y) <int64 axis = {0}> {
      [before] s = CumSum(x, axis)
      [bad] q = Div(s, d)
      [after] y = CumSum(q, axis)
    })";

class Dumps : public testing::TestWithParam<Mode> {
 protected:
  bool is_asynchronous() const { return GetParam() == Mode::kAsynchronous; }

  std::shared_ptr<Dumper> Open() {
    return Dumper::Open(config_, [this](std::string_view text) { said_.emplace_back(text); })
        .value();
  }
  absl::StatusOr<Session> Start(std::string_view graph) {
    return Session::Create(ModelOf(graph), {.threads = 1, .dump = Open()});
  }
  // Closing the session has to write everything.
  DumpReader Dump(std::string_view graph, const std::vector<Tensor>& inputs, int runs = 1) {
    std::filesystem::remove_all(config_.path);
    const Session plain = Session::Create(ModelOf(graph), {.threads = 1}).value();
    {
      const Session session = Start(graph).value();
      for (int i = 0; i < runs; ++i) EXPECT_EQ(session.Run(inputs).value(), *plain.Run(inputs));
    }
    return DumpReader::Open(config_.path).value();
  }

  // All files below the configured path.
  std::set<std::string> Files() const {
    std::set<std::string> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(config_.path)) {
      if (!entry.is_directory()) files.insert(entry.path().lexically_relative(config_.path));
    }
    return files;
  }

  static std::vector<std::string> Nodes(const DumpedIteration& iteration) {
    std::vector<std::string> nodes;
    nodes.reserve(iteration.kernels.size());
    for (const DumpedKernel& kernel : iteration.kernels) nodes.push_back(kernel.nodes.at(0).name);
    return nodes;
  }

  ScratchFolder folder_;
  DumpConfig config_ = {.mode = GetParam(), .path = folder_ / "dump"};
  std::vector<std::string> said_;
  const std::vector<Tensor> addends_ = {RandomTensor(DType::kF32, {1, 3, 3, 4}, 1),
                                        RandomTensor(DType::kF32, {1, 3, 3, 4}, 2)};
  const Tensor x_ = RandomTensor(DType::kF32, {2, 2, 3, 4}, 3);
};

INSTANTIATE_TEST_SUITE_P(Both, Dumps, testing::Values(Mode::kSynchronous, Mode::kAsynchronous),
                         [](const auto& mode) { return mode.index == 0 ? "Sync" : "Async"; });

TEST_P(Dumps, OneAddLeavesFiveFilesOrOne) {
  const DumpReader reader = Dump(kAdd, addends_);
  TensorMap saved;
  if (is_asynchronous()) {
    ASSERT_THAT(Files(), ElementsAre("device_0/Net_graph_0/0/0/0000.Add.add.npz",
                                     "device_0/Net_graph_0/manifest.jsonl",
                                     "device_0/Net_graph_0/plan.txt"));
    saved = ReadNpz(reader.folder() + "/0/0/0000.Add.add.npz").value();
  } else {
    ASSERT_THAT(Files(), ElementsAre("Net/device_0/iteration_1/0000.graph_input.a.npy",
                                     "Net/device_0/iteration_1/0001.graph_input.b.npy",
                                     "Net/device_0/iteration_1/0002.Add.add.input_0.npy",
                                     "Net/device_0/iteration_1/0002.Add.add.input_1.npy",
                                     "Net/device_0/iteration_1/0002.Add.add.output_0.npy",
                                     "Net/device_0/manifest.jsonl", "Net/device_0/plan.txt"));
    for (const char* key : {"input_0", "input_1", "output_0"}) {
      saved[key] =
          ReadNpy(absl::StrCat(reader.folder(), "/iteration_1/0002.Add.add.", key, ".npy")).value();
    }
  }
  EXPECT_EQ(saved.at("input_0"), addends_[0]);
  EXPECT_EQ(saved.at("input_1"), addends_[1]);
  for (int i = 0; i < 36; ++i) {
    EXPECT_EQ(saved.at("output_0").values<float>()[i],
              addends_[0].values<float>()[i] + addends_[1].values<float>()[i]);
  }
  EXPECT_THAT(ReadFile(reader.folder() + "/plan.txt").value(),
              AllOf(HasSubstr("step 0: map"), HasSubstr("node \"add\" Add")));
  EXPECT_THAT(said_, IsEmpty());
}

TEST_P(Dumps, EachTensorIsWhatOnnxDefinesInEitherLayout) {
  const std::string exposed = absl::StrReplaceAll(
      kNet,
      {{"(float[n, 5] y)", "(float[n, 5] y, float[n, 3, 3, 4] c, float[n, 3] s, float[n, 2] m)"}});
  TensorMap expected = Session::Create(ModelOf(exposed)).value().Run({{"x", x_}}).value();
  expected["x"] = x_;
  expected["w"] = Tensor::Of<float>({3, 2, 1, 1}, {1, -2, 0.5, 0.25, -1, 3});
  expected["v"] = Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, -6});
  for (const bool onnx_layout : {true, false}) {
    config_.onnx_layout = onnx_layout;
    const DumpReader reader = Dump(kNet, {x_}, 2);
    for (const auto& [name, value] : expected) {
      EXPECT_TRUE(AllClose(reader.Read(2, name).value(), value)) << name;
    }
    const auto& kernels = reader.iterations()[0].kernels;
    const auto conv = std::ranges::find(kernels, "conv_packed", &DumpedKernel::kernel);
    ASSERT_NE(conv, kernels.end());
    EXPECT_EQ(conv->tensors.back().shape, onnx_layout ? Ints({2, 3, 3, 4}) : Ints({2, 3, 4, 3}));
    EXPECT_THAT(conv->tensors[1].sources, ElementsAre("w"));
    EXPECT_EQ(ReadNpy(reader.folder() + "/" + conv->tensors[1].file).value().shape(),
              onnx_layout ? Ints({3, 2, 1, 1}) : Ints({32}));
    EXPECT_THAT(Files(), testing::Contains(HasSubstr("/weights/")).Times(2));
  }
}

TEST_P(Dumps, ABroadcastIsAsSmallAsItsSource) {
  const DumpReader reader = Dump(
      "g (float[2, 2, 3, 4] x) => (float[2, 2, 3, 4] y) <float[3, 1] b = {1, 2, 3}> "
      "{ y = Add(x, b) }",
      {x_});
  EXPECT_EQ(reader.Read(reader.iterations()[0].kernels[0].tensors[1]).value(),
            Tensor::Of<float>({3, 1}, {1, 2, 3}));
}

TEST_P(Dumps, ChoosesIterationsKernelsOperandsAndDevices) {
  config_.iterations = {{2, 2}, {4, 9}};
  config_.kernels = {{"MatMul", "pool", "name-regex(^so.t)", "absent"}};
  for (const auto operands : {DumpConfig::Operands::kInputs, DumpConfig::Operands::kOutputs}) {
    config_.operands = operands;
    said_.clear();
    const DumpReader reader = Dump(kNet, {x_}, 5);
    EXPECT_THAT(said_, ElementsAre(HasSubstr("\"absent\" in 'kernels' matches no kernel")));
    Ints numbers;
    for (const DumpedIteration& iteration : reader.iterations()) {
      numbers.push_back(iteration.number);
      EXPECT_THAT(Nodes(iteration), ElementsAre("pool", "softmax", "product"));
      EXPECT_THAT(iteration.inputs, IsEmpty());
      for (const DumpedTensor& tensor : iteration.kernels[2].tensors) {
        EXPECT_EQ(tensor.kind == DumpedTensor::Kind::kOutput,
                  operands == DumpConfig::Operands::kOutputs);
      }
    }
    EXPECT_THAT(numbers, ElementsAre(2, 4, 5));
    const std::string fourth = reader.folder() + (is_asynchronous() ? "/0/3" : "/iteration_4");
    EXPECT_THAT(DumpReader::Open(fourth).value().iterations(),
                ElementsAre(testing::Field(&DumpedIteration::number, 4)));
  }

  config_ = {.mode = GetParam(), .path = folder_ / "none", .devices = {{1}}};
  EXPECT_TRUE(Start(kAdd)->Run(addends_).ok());
  EXPECT_THAT(said_.back(), HasSubstr("device 0 is not in 'support_device'"));
  config_ = {.mode = GetParam(), .path = folder_ / "none", .iterations = {{2, 2}}};
  EXPECT_TRUE(Start(kAdd)->Run(addends_).ok());
  EXPECT_THAT(said_.back(), HasSubstr("nothing was dumped"));
  EXPECT_THAT(Files(), IsEmpty());
}

TEST_P(Dumps, StatisticsAreThoseOfTheSavedTensors) {
  config_.saved_data = SavedData::kFull;
  const DumpReader full = Dump(kNet, {x_}, 2);
  for (const DumpedKernel& kernel : full.iterations()[1].kernels) {
    for (const DumpedTensor& tensor : kernel.tensors) {
      const Tensor saved = full.Read(tensor).value();
      double sum = 0;
      for (const float value : saved.values<float>()) sum += value;
      const TensorStatistics found = tensor.statistics.value_or(TensorStatistics());
      EXPECT_NEAR(found.mean, sum / saved.size(), 1e-12) << tensor.file;
      EXPECT_EQ(found.least, std::ranges::min(saved.values<float>())) << tensor.file;
    }
  }
  const std::string rows = ReadFile(full.folder() + "/statistic.csv").value();
  EXPECT_THAT(rows,
              HasSubstr(R"("MatMul","product",weight,1,"v",f32,"[3, 2]",6,-6,5,1.5,9.539392)"));

  config_.saved_data = SavedData::kStatistic;
  const DumpReader lean = Dump(kNet, {x_}, 2);
  EXPECT_EQ(ReadFile(lean.folder() + "/statistic.csv").value(), rows);
  EXPECT_THAT(Files(), SizeIs(3));
  EXPECT_THAT(lean.Read(1, "c").status().message(), HasSubstr("statistics only"));
}

TEST_P(Dumps, FindsTheFirstNanAndKeepsTheInputThatItOverwrote) {
  config_.only_non_finite = true;
  const Tensor x = Tensor::Of<float>({3}, {0, 1, 2});
  for (const bool has_budget : {false, true}) {
    config_.path = folder_ / (has_budget ? "tight" : "roomy");
    said_.clear();
    SessionOptions options = {.threads = 1, .dump = Open()};
    if (has_budget) options.compile.memory_budget = {64 << 20};
    const Session session = Session::Create(ModelOf(kFaulty), options).value();
    ASSERT_TRUE(session.Run({x, Tensor::Of<float>({3}, {1, 1, 1})}).ok());
    EXPECT_EQ(options.dump->first_non_finite(), std::nullopt);
    ASSERT_TRUE(session.Run({x, Tensor::Of<float>({3}, {0, 0, 1})}).ok());
    ASSERT_TRUE(session.FlushDump().ok());
    EXPECT_THAT(said_, ElementsAre(AllOf(HasSubstr("node 'bad' (Div)"), HasSubstr("iteration 2"),
                                         HasSubstr("1 NaN and 1 infinite"))));
    const DumpReader reader = DumpReader::Open(config_.path).value();
    ASSERT_THAT(reader.iterations(), SizeIs(1));
    EXPECT_THAT(Nodes(reader.iterations()[0]), ElementsAre("bad", "after"));
    EXPECT_EQ(reader.Read(2, "s").value(), Tensor::Of<float>({3}, {0, 1, 3}));
  }
}

TEST_P(Dumps, AnyNameGivesASafeFileAndStaysText) {
  const std::string wordy(500, 'n');
  const std::vector<std::string> names = {"../../up", "a/b", "a.b",       "层一",
                                          "层二",     wordy, "x" + wordy, "=cmd(),\"1\"\n"};
  std::string graph = "g (float[3] t0) => (float[3] t8) <int64 axis = {0}> {";
  for (size_t i = 0; i < names.size(); ++i) {
    absl::StrAppend(&graph, "[\"", absl::StrReplaceAll(names[i], {{"\"", "\\\""}}), "\"] t", i + 1,
                    " = CumSum(t", i, ", axis)\n");
  }
  config_.saved_data = SavedData::kFull;
  config_.operands = DumpConfig::Operands::kOutputs;
  const DumpReader reader = Dump(graph + "}", {Tensor::Of<float>({3}, {1, 0, 0})});
  EXPECT_EQ(Nodes(reader.iterations()[0]), names);
  EXPECT_THAT(Files(), AllOf(SizeIs(names.size() + 3),
                             testing::Each(testing::MatchesRegex("[A-Za-z0-9_./]{1,140}"))));
  EXPECT_EQ(reader.Read(1, "t7").value(), Tensor::Of<float>({3}, {1, 7, 28}));
  EXPECT_THAT(ReadFile(reader.folder() + "/statistic.csv").value(),
              AllOf(HasSubstr(",\"层一\","), HasSubstr(",\"'=cmd(),\"\"1\"\"\n\",")));
}

TEST_P(Dumps, WidensWhatNumPyLacksAndTakesLargeAndEmptyTensors) {
  const Tensor x = RandomTensor(DType::kBF16, {300, 400}, 1);
  const Tensor none = Tensor::Zeros(DType::kBF16, {0, 400}).value();
  const DumpReader reader = Dump(
      "g (bfloat16[n, 400] x, bfloat16[m, 400] e) => (bfloat16[400, n] y, bfloat16[400, m] z) "
      "{ y = Transpose(x) z = Transpose(e) }",
      {x, none});
  const Tensor y = reader.Read(1, "y").value();
  ASSERT_EQ(y.type().ToString(), "f32[400, 300]");
  for (int64_t i = 0; i < y.size(); i += 7) {
    ASSERT_EQ(y.GetAsDouble(i), x.GetAsDouble(i % 300 * 400 + i / 300));
  }
  if (!is_asynchronous()) EXPECT_EQ(reader.Read(1, "e").value().shape(), none.shape());
}

TEST_P(Dumps, AKernelThatFailsLeavesItsInputs) {
  const Session session =
      Start("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }").value();
  const Tensor index = Tensor::Of<int64_t>({1}, {7});
  EXPECT_FALSE(session.Run({Tensor::Of<float>({3}, {1, 2, 3}), index}).ok());
  ASSERT_TRUE(session.FlushDump().ok());
  const DumpReader reader = DumpReader::Open(config_.path).value();
  const DumpedKernel& failed = reader.iterations().at(0).kernels.back();
  EXPECT_EQ(reader.Read(failed.tensors.back()).value(), index);
}

TEST_P(Dumps, AKernelInALoopAppearsForEachTrip) {
  config_.kernels = {{"square"}};
  const DumpReader reader = Dump(R"(
      g (int64 trips, float[1] x) => (float[1] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool on, float[1] v) => (bool still, float[1] w) {
          still = Identity(on)
          [square] w = Mul(v, v)
        }>
      })",
                                 {Tensor::Of<int64_t>({}, {3}), Tensor::Of<float>({1}, {2})});
  std::vector<double> squares;
  for (const DumpedKernel& kernel : reader.iterations()[0].kernels) {
    if (kernel.kernel != "map") continue;
    EXPECT_EQ(kernel.repeat, std::ssize(squares));
    squares.push_back(reader.Read(kernel.tensors.back()).value().GetAsDouble(0));
  }
  EXPECT_THAT(squares, ElementsAre(4, 16, 256));
}

TEST_P(Dumps, StateThatGrowsIsSavedInItsOwnShape) {
  const Model model = ModelOf(R"(
      g (float[2, n] past, float[2, 1] x) => (float[2, m] present, float[2, 1] y)
      <int64[1] axes = {1}> {
        present = Concat<axis = 1>(past, x)
        y = ReduceSum(present, axes)
      })");
  const Session session =
      Session::Create(model.WithState({{"past", "present"}}).value(), {.dump = Open()}).value();
  State state = session.CreateState().value();
  for (const float x : {1.0f, 2.0f, 3.0f}) {
    ASSERT_TRUE(session.Run({{"x", Tensor::Of<float>({2, 1}, {x, -x})}}, state).ok());
  }
  ASSERT_TRUE(session.FlushDump().ok());
  const DumpReader reader = DumpReader::Open(config_.path).value();
  EXPECT_EQ(reader.Read(3, "present").value(), Tensor::Of<float>({2, 3}, {1, 2, 3, -1, -2, -3}));
  if (is_asynchronous()) return;
  EXPECT_EQ(reader.Read(3, "past").value(), Tensor::Of<float>({2, 2}, {1, 2, -1, -2}));
}

TEST_P(Dumps, ThreadsShareAGraphAndEachModelHasItsOwn) {
  const RunnerOptions options = {.threads = 1, .dump = Open()};
  const Executable net = Compile(ModelOf(kNet)).value();
  const auto input = [](int64_t n) { return RandomTensor(DType::kF32, {n, 2, 3, 4}, n); };
  {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int n = 1; n <= 3; ++n) {
      threads.emplace_back(
          [&, n] { EXPECT_TRUE(Runner::Create(net, options)->Run({input(n)}).ok()); });
    }
  }
  EXPECT_TRUE(Runner::Create(*Compile(ModelOf(kAdd)), options)->Run(addends_).ok());
  const std::vector<DumpReader> readers = DumpReader::OpenAll(config_.path).value();
  ASSERT_THAT(readers, SizeIs(2));
  std::set<int64_t> sizes;
  for (const int iteration : {1, 2, 3}) {
    const Tensor x = readers[0].Read(iteration, "x").value();
    EXPECT_EQ(x, input(x.shape()[0]));
    sizes.insert(x.shape()[0]);
  }
  EXPECT_THAT(sizes, SizeIs(3));
  EXPECT_THAT(Files(), testing::Contains(HasSubstr("/weights/")).Times(2));
  EXPECT_THAT(readers[1].folder(), HasSubstr("Net_graph_1"));
  EXPECT_EQ(readers[1].Read(1, "b").value(), addends_[1]);
}

TEST_P(Dumps, TrainingSavesItsWeightsAtEachDumpedUpdate) {
  config_.iterations = {{2, 3}};
  const TrainingExecutable step =
      CompileTraining(ModelOf(kLinear), {.max_batch = 4, .accumulates = true}).value();
  Trainer plain = Trainer::Create(step, {.threads = 1}).value();
  Trainer dumped = Trainer::Create(step, {.threads = 1, .dump = Open()}).value();
  const TensorMap points = Points(4);
  const std::vector<Batch> batches(2, {{{"x", points.at("x")}}, points.at("labels")});
  std::vector<Tensor> before;
  for (int i = 0; i < 4; ++i) {
    before.push_back(plain.Weight("w").value());
    EXPECT_EQ(dumped.Step(batches, {0.5}).value(), plain.Step(batches, {0.5}).value());
    EXPECT_TRUE(dumped.Evaluate(batches[0]).ok());
  }
  ASSERT_TRUE(dumped.FlushDump().ok());
  EXPECT_EQ(dumped.Weight("w").value(), plain.Weight("w").value());

  const std::vector<DumpReader> readers = DumpReader::OpenAll(config_.path).value();
  ASSERT_THAT(readers, SizeIs(1));
  ASSERT_THAT(readers[0].iterations(), SizeIs(2));
  for (const DumpedIteration& iteration : readers[0].iterations()) {
    EXPECT_EQ(readers[0].Read(iteration.number, "w").value(), before[iteration.number - 1]);
    std::set<int64_t> orders;
    std::set<Role> roles;
    for (const DumpedKernel& kernel : iteration.kernels) {
      EXPECT_TRUE(orders.insert(kernel.order).second);
      roles.insert(kernel.role);
    }
    EXPECT_THAT(roles, SizeIs(3));
    EXPECT_EQ(iteration.kernels.back().repeat, 1);
  }
}

TEST_P(Dumps, RefusesAnEarlierDumpAndAPathThatCannotBeWritten) {
  // A run that never began leaves room for the next attempt.
  EXPECT_FALSE(Start(kAdd)->Run({x_}).ok());
  EXPECT_TRUE(Start(kAdd)->Run(addends_).ok());
  const std::set<std::string> files = Files();
  EXPECT_THAT(Start(kNet).status().message(),
              AllOf(HasSubstr("common_dump_settings.path"), HasSubstr("an earlier dump")));
  EXPECT_EQ(Files(), files);
  EXPECT_EQ(DumpReader::Open(config_.path)->Read(1, "a").value(), addends_[0]);

  ASSERT_TRUE(WriteFile(folder_ / "file", "").ok());
  for (const std::string& path : {folder_ / "file", folder_ / "file/below"}) {
    config_.path = path;
    EXPECT_THAT(Dumper::Open(config_).status().message(), HasSubstr("common_dump_settings.path"));
  }
}

TEST_P(Dumps, AFullDiskIsReportedAndLeavesOnlyWholeFiles) {
  // The first fills the disk with a tensor, and the second with the manifest.
  for (const int64_t size : {5000, 1}) {
    config_.path = folder_ / absl::StrCat(size);
    const Session session = Start("g (float[n] x) => (float[n] y) { y = Neg(x) }").value();
    ASSERT_TRUE(session.Run({RandomTensor(DType::kF32, {1}, 1)}).ok());
    rlimit limit = {};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
    const rlimit full = {4000, limit.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &full), 0);
    for (int i = 0; i < 20; ++i) session.Run({RandomTensor(DType::kF32, {size}, 1)}).IgnoreError();
    const absl::Status flushed = session.FlushDump();
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, handler);

    EXPECT_THAT(flushed.message(), AllOf(HasSubstr("incomplete"), HasSubstr("cannot write")));
    EXPECT_EQ(session.Run({RandomTensor(DType::kF32, {1}, 1)}).status(), flushed);
    for (const std::string& file : Files()) {
      const std::string path = config_.path + "/" + file;
      EXPECT_TRUE(file.ends_with(".npy")   ? ReadNpy(path).ok()
                  : file.ends_with(".npz") ? ReadNpz(path).ok()
                                           : ReadFile(path)->ends_with('\n'))
          << file;
    }
    EXPECT_TRUE(DumpReader::Open(config_.path)->Read(1, "y").ok());
  }
}

TEST_P(Dumps, TheReaderRefusesWhatIsDamagedOrNewer) {
  config_.onnx_layout = false;
  const std::string manifest = Dump(kNet, {x_}).folder() + "/manifest.jsonl";
  const std::string text = ReadFile(manifest).value();
  const auto fault = [&](std::string_view old, std::string_view replacement) {
    EXPECT_TRUE(WriteFile(manifest, absl::StrReplaceAll(text, {{old, replacement}})).ok());
    const absl::StatusOr<DumpReader> reader = DumpReader::Open(config_.path);
    return (reader.ok() ? reader->Read(1, "v").status() : reader.status()).ToString();
  };
  EXPECT_THAT(fault("\"format_version\":1", "\"format_version\":2"), HasSubstr("version 2"));
  EXPECT_THAT(fault("weights/", "../"), HasSubstr("'file' has a bad value"));
  EXPECT_THAT(fault("[0,3,1,2]", "[0,3,1,9]"), HasSubstr("'perm' has a bad value"));
  EXPECT_THAT(fault("[[1,16]]", "[[1,24]]"), HasSubstr("shorter than its layout"));
  EXPECT_THAT(fault("[[1,16]]", "[[1,9000000000000000000]]"), HasSubstr("shorter than its layout"));
  EXPECT_THAT(fault("\"order\"", "order"), HasSubstr("line 2 is damaged"));
  EXPECT_EQ(fault(text, text + "{\"iteration\":"), "OK");
  std::filesystem::remove(manifest);
  EXPECT_TRUE(absl::IsNotFound(DumpReader::Open(config_.path).status()));
}

}  // namespace
}  // namespace thimble
