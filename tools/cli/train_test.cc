// Runs `thimble train` as a user would.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>

#include <sys/wait.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "nlohmann/json.hpp"
#include "thimble/npy.h"
#include "tools/api/train/testing.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using nlohmann::json;
using testing::HasSubstr;

constexpr std::string_view kRun =
    "train stateful.onnx --inputs data.npz --labels labels --batch 4 --loss cross-entropy "
    "--optimizer adamw --lr 0.01 --threads 1 ";

class Train : public testing::Test {
 protected:
  Train() {
    EXPECT_TRUE(WriteFile(folder_ / "linear.onnx", OnnxModelBytes(kLinear)).ok());
    EXPECT_TRUE(WriteFile(folder_ / "stateful.onnx", OnnxModelBytes(kStateful)).ok());
    WriteData("data.npz", Points(30));
  }

  void WriteData(const std::string& name, const TensorMap& data) const {
    ASSERT_EQ(WriteNpz(folder_ / name, data), absl::OkStatus());
  }
  std::string Read(const std::string& name) const { return ReadFile(folder_ / name).value_or(""); }

  Outcome Thimble(std::string_view line, std::function<void(int)> while_running = nullptr) const {
    return RunSubprocess(
        absl::StrSplit(absl::StrCat("tools/thimble ", line), ' ', absl::SkipEmpty()),
        {.environment = {"BUILD_WORKING_DIRECTORY=" + folder_.path()},
         .while_running = std::move(while_running)});
  }

  json Json(std::string_view start, std::string_view rest = "") const {
    const Outcome outcome = Thimble(absl::StrCat(start, rest, " --json"));
    EXPECT_EQ(outcome.status, 0) << start << rest << ": " << outcome.err;
    return json::parse(outcome.out, nullptr, false);
  }

  std::vector<json> Log(const std::string& name) const {
    std::vector<json> lines;
    for (const std::string_view line : absl::StrSplit(Read(name), '\n', absl::SkipEmpty())) {
      lines.push_back(json::parse(line));
    }
    return lines;
  }

  // Starts a run without an end, and signals it once it has logged some more steps.
  Outcome Interrupt(int signal, int steps, std::string_view flags) const {
    const auto logged = [&] { return std::ranges::count(Read("log.jsonl"), '\n'); };
    const int64_t goal = logged() + steps;
    return Thimble(
        absl::StrCat(kRun, "--steps 1000000000 --checkpoint kept --resume --log log.jsonl ", flags),
        [&](int pid) {
          siginfo_t ended = {};
          while (logged() < goal && waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                 ended.si_pid == 0) {
            std::this_thread::sleep_for(std::chrono::microseconds(300));
          }
          kill(pid, signal);
        });
  }

  void ExpectToEndAsIfNeverStopped() const {
    const int64_t done = Json("inspect kept --verify")["steps"];
    const std::string steps = absl::StrCat("--steps ", done + 3);
    const json resumed =
        Json(kRun, steps + " --checkpoint kept --resume --save a.onnx --log log.jsonl");
    const json whole = Json(kRun, steps + " --checkpoint whole --save b.onnx");
    EXPECT_EQ(resumed["resumed_steps"], done);
    EXPECT_EQ(resumed["losses"].size(), 3);
    EXPECT_EQ(Read("kept/checkpoint.bin"), Read("whole/checkpoint.bin"));
    EXPECT_EQ(Read("a.onnx"), Read("b.onnx"));
    json logged;
    for (const json& line : Log("log.jsonl")) logged.push_back(line["loss"]);
    EXPECT_EQ(logged, whole["losses"]);
    const std::filesystem::directory_iterator files(folder_ / "kept");
    EXPECT_EQ(std::distance(begin(files), end(files)), 1);
  }

  ScratchFolder folder_;
};

TEST_F(Train, SwapsAsItsFlagsDirect) {
  const json losses = Json(kRun, "--steps 3")["losses"];
  const auto log_of = [&](std::string_view flags) {
    const Outcome outcome = Thimble(absl::StrCat(kRun, "--steps 3 --json ", flags));
    EXPECT_EQ(outcome.status, 0) << flags << ": " << outcome.err;
    EXPECT_EQ(json::parse(outcome.out, nullptr, false)["losses"], losses) << flags;
    return outcome.err;
  };
  EXPECT_THAT(log_of("--swap-tensors 1"), HasSubstr("swapped tensors: 1;"));
  EXPECT_THAT(log_of("--swap-tensors all --swap-trigger direct-order --swap-min-ahead 2 "
                     "--swap-max-ahead 3 --swap-share-within 2 --no-swap-type Dropout"),
              testing::ContainsRegex("swapped tensors: [1-9]"));
  for (const char* flag : {"--swap-type", "--no-swap-type", "--swap-scope", "--no-swap-scope",
                           "--swap-from-op", "--swap-from-scope"}) {
    const Outcome outcome = Thimble(absl::StrCat(kRun, "--steps 1 ", flag, " Absent"));
    EXPECT_EQ(outcome.status, 1) << flag;
    EXPECT_THAT(outcome.err, HasSubstr("'Absent'")) << flag;
  }
  EXPECT_EQ(Thimble(absl::StrCat(kRun, "--steps 1 --swap-trigger sideways")).status, 2);
}

TEST_F(Train, AFullSpillFolderLeavesTheCheckpointWhole) {
  WriteData("many.npz", Points(4096));
  const std::string run =
      "train stateful.onnx --inputs many.npz --labels labels --batch 4096 --loss cross-entropy "
      "--optimizer sgd --lr 0.01 --swap-tensors all --spill-dir . --checkpoint kept --resume ";
  Json(run, "--steps 2");
  const std::string checkpoint = Read("kept/checkpoint.bin");
  const Outcome outcome = RunSubprocess(
      absl::StrSplit(absl::StrCat("tools/thimble ", run, "--steps 4"), ' '),
      {.environment = {"BUILD_WORKING_DIRECTORY=" + folder_.path()}, .file_size_limit = 16 << 10});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("has no room for a spill file"));
  EXPECT_EQ(Read("kept/checkpoint.bin"), checkpoint);
  EXPECT_EQ(Json(run, "--steps 4")["resumed_steps"], 2);
}

TEST_F(Train, WritesBesideItsCheckpointButNeverOverIt) {
  Json(kRun, "--steps 1 --checkpoint run --save run/m.onnx --log run/log.jsonl");
  const std::string checkpoint = Read("run/checkpoint.bin");
  for (const char* flags :
       {"--save run/checkpoint.bin", "--log ./run/checkpoint.bin", "--save new --log new"}) {
    const Outcome outcome =
        Thimble(absl::StrCat(kRun, "--steps 2 --checkpoint run --resume ", flags));
    EXPECT_THAT(outcome.err, HasSubstr("would replace")) << flags;
  }
  EXPECT_EQ(Read("run/checkpoint.bin"), checkpoint);
}

TEST_F(Train, LearnsReportsLogsAndSaves) {
  WriteData("held.npz", Points(20, 2));
  const json report = Json(
      "train linear.onnx --inputs data.npz --labels labels --batch 8 --epochs 30 --lr 0.5 "
      "--momentum 0.9 --eval held.npz --log log.jsonl --save new.onnx --profile");
  ASSERT_EQ(report["losses"].size(), 120);
  EXPECT_GT(report["median_step_ms"], 0);
  EXPECT_GT(report["peak_rss_bytes"], report["planned_bytes"]);
  EXPECT_FALSE(report["profile"].empty());
  EXPECT_GE(report["evaluation"]["accuracy"], 0.8);
  const std::vector<json> log = Log("log.jsonl");
  ASSERT_EQ(log.size(), 150);
  EXPECT_EQ(log[3]["examples"], 6);
  EXPECT_EQ(log[3]["epoch"], 1);
  EXPECT_EQ(log.back()["evaluation"], report["evaluation"]);
  const json again =
      Json("train new.onnx --inputs held.npz --labels labels --batch 1000000 --steps 1 --lr 0");
  EXPECT_NEAR(again["losses"][0].get<double>(), report["evaluation"]["loss"].get<double>(), 1e-6);
}

TEST_F(Train, KilledAtAnyMomentItResumesToTheSameBits) {
  for (const int steps : {0, 3, 4, 5, 9, 3, 6}) {
    EXPECT_EQ(Interrupt(SIGKILL, steps, "--checkpoint-every 1").status, -SIGKILL);
  }
  ExpectToEndAsIfNeverStopped();
}

TEST_F(Train, CtrlCWritesACheckpointFirst) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const Outcome outcome =
        Interrupt(signal, 5, "--checkpoint-every 999999999 --save c.onnx --json");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("interrupted after step"));
    EXPECT_EQ(Json("inspect kept")["steps"], json::parse(outcome.out)["steps"]);
    EXPECT_EQ(Read("c.onnx"), "");
  }
  ExpectToEndAsIfNeverStopped();
}

TEST_F(Train, ReadsAnExportedDatasetAndRunsAnExportedStep) {
  const json expected = Json(kRun, "--steps 9")["losses"];
  const TensorMap data = Points(30);
  WriteData("items.npz", {{"x", data.at("x").Reshaped({10, 3, 2})},
                          {"labels", data.at("labels").Reshaped({10, 3})}});
  Json("dataset stateful.onnx --inputs items.npz --labels labels --count 10 --output data.bin");
  EXPECT_EQ(Json("run linear.onnx --dataset data.bin")["items"], 10);
  EXPECT_EQ(Json("train stateful.onnx --batch 4 --optimizer adamw --export step")["files"].size(),
            7);
  EXPECT_EQ(Json("train step --inputs data.bin --labels labels --batch 4 --lr 0.01 --threads 1 "
                 "--steps 9")["losses"],
            expected);
  // Four parameters with two moments each, and two statistics.
  EXPECT_EQ(Json("inspect step")["state"].size(), 14);
  EXPECT_EQ(json::parse(Read("step/stateful.train.json"))["state"].size(), 14);
  EXPECT_THAT(Thimble("train step --inputs data.bin --batch 4 --lr 1 --steps 1 --momentum 0.5").err,
              HasSubstr("compiled in what --momentum would set"));
}

TEST_F(Train, NamesTheCauseAndOverwritesNothing) {
  Json(kRun, "--steps 2 --checkpoint kept --save out.onnx --log log.jsonl");
  const auto files = [&] {
    return Read("kept/checkpoint.bin") + Read("out.onnx") + Read("log.jsonl");
  };
  const std::string before = files();
  const auto expect = [&](std::string_view model, const TensorMap& data, std::string_view cause) {
    WriteData("other.npz", data);
    const Outcome outcome = Thimble(absl::StrCat(
        "train ", model,
        " --inputs other.npz --labels labels --batch 4 --optimizer adamw --lr 0.1 ",
        "--steps 3 --checkpoint kept --resume --save out.onnx --log log.jsonl --json"));
    EXPECT_EQ(outcome.status, 1) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(files(), before) << cause;
  };
  const Tensor x = Points(30)["x"];
  Tensor labels = Points(30)["labels"];
  expect("linear.onnx", Points(30), "is a checkpoint of another model");
  expect("stateful.onnx", {{"x", x}, {"labels", Points(29)["labels"]}},
         "unequal length: 'x' has 30 examples, but 'labels' has 29");
  expect("stateful.onnx", {{"x", x}, {"y", labels}}, "no array 'labels'; it has 'x', 'y'");
  expect("stateful.onnx", {{"image", x}, {"labels", labels}}, "no array 'x'");
  expect("stateful.onnx", Points(0), "has no examples");
  expect("stateful.onnx --array z=x", Points(30), "has no input 'z'");
  labels.values<int64_t>()[29] = 3;
  expect("stateful.onnx", {{"x", x}, {"labels", labels}}, "label 3 of example 29 is out of range");
  EXPECT_THAT(Thimble(absl::StrCat(kRun, "--steps 1 --save data.npz")).err, HasSubstr("data.npz"));
  EXPECT_TRUE(ReadNpz(folder_ / "data.npz").ok());
}

TEST_F(Train, RefusesWrongUsage) {
  for (const char* flags :
       {"", "--steps 1 --epochs 1", "--steps 0", "--steps 1 --resume", "--steps 1 --momentum 0.9",
        "--steps 1 --schedule linear", "--steps 1 --clip-norm nan", "--steps 1 --head-only",
        "--export step"}) {
    EXPECT_EQ(Thimble(absl::StrCat(kRun, flags)).status, 2) << flags;
  }
}

}  // namespace
}  // namespace thimble
