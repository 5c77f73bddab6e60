// Runs the commands under --memory-budget as a user would, and measures them from outside.

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "absl/base/config.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/io/spill_file.h"
#include "ir/testing/tensors.h"
#include "nlohmann/json.hpp"
#include "thimble/memory.h"
#include "thimble/npy.h"
#include "tools/testing/onnx_text.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using nlohmann::json;
using testing::HasSubstr;

// The weights come to 48 MiB once their recipes have run. The last has no name that is safe in
// HTML.
constexpr std::string_view kWide = R"(
    g (int64[n] ids) => (float[n, 2048] "<y>")
    <int64[2] square = {2048, 2048}, float start = {0}, float end = {2048}, float one = {1},
     int64[1] last = {1}, float small = {0.001}> {
      row = Range(start, end, one)
      column = Unsqueeze(row, last)
      angle = Mul(row, column)
      table = Sin(angle)
      wave = Cos(angle)
      w = Mul(wave, small)
      v = Mul(table, small)
      x = Gather(table, ids)
      h = MatMul(x, w)
      "<y>" = MatMul(h, v)
    })";

class Budgets : public testing::Test {
 protected:
  Budgets() {
    EXPECT_TRUE(WriteFile(folder_ / "wide.onnx", OnnxModelBytes(kWide)).ok());
    EXPECT_TRUE(WriteNpy(folder_ / "ids.npy", Tensor::Of<int64_t>({4}, {7, 8, -1, 300})).ok());
  }

  // A line starts with the program: `thimble` or `thimble-run`.
  template <typename... Words>
  Outcome Call(const Words&... words) const {
    return CallWith({}, absl::StrCat(words...));
  }
  Outcome CallWith(SubprocessOptions options, const std::string& line) const {
    options.environment = {"BUILD_WORKING_DIRECTORY=" + folder_.path()};
    return RunSubprocess(absl::StrSplit("tools/" + line, ' '), std::move(options));
  }
  template <typename... Words>
  json Json(const Words&... words) const {
    const Outcome outcome = Call(words..., " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return json::parse(outcome.out, nullptr, false);
  }
  Tensor Saved() const { return ReadNpz(folder_ / "out.npz").value().at("<y>"); }

  // A sanitizer's own memory dwarfs the program's.
  static void ExpectWithin([[maybe_unused]] const json& report, [[maybe_unused]] int64_t budget) {
#ifndef ABSL_HAVE_ADDRESS_SANITIZER
    EXPECT_LE(report["peak_rss_bytes"], budget);
#endif
  }

  ScratchFolder folder_;
  const std::string flags_ = " --input ids=ids.npy --threads 2 --output out.npz";
};

TEST_F(Budgets, TheMinimumHoldsFromTheModelAndFromItsExport) {
  const json whole = Json("thimble run wide.onnx", flags_);
  const Tensor expected = Saved();
  const int64_t minimum =
      Json("thimble plan wide.onnx --max-dim n=8", flags_)["minimum_budget_bytes"];
  const std::string budget = absl::StrCat(" --memory-budget ", minimum);

  const json lean = Json("thimble run wide.onnx --max-dim n=8 --spill-dir .", flags_, budget);
  ExpectWithin(lean, minimum);
  EXPECT_LT(4 * lean["planned_bytes"].get<int64_t>(), whole["planned_bytes"].get<int64_t>());
  EXPECT_TRUE(AllClose(Saved(), expected, 1e-5));
  EXPECT_THAT(folder_.List(), testing::ElementsAre("ids.npy", "out.npz", "wide.onnx"));

  Json("thimble compile wide.onnx --max-dim n=8 --threads 2 --executable-dir e --weights-dir e",
       budget);
  for (const char* program : {"thimble run", "thimble-run"}) {
    ExpectWithin(Json(program, " e", flags_, budget), minimum);
    EXPECT_TRUE(AllClose(Saved(), expected, 1e-5));
  }
  EXPECT_THAT(Call("thimble-run e --input ids=ids.npy --threads 3").err,
              HasSubstr("at most 2 threads"));
  EXPECT_THAT(Call("thimble-run e", flags_, " --memory-budget 1m").err,
              HasSubstr("needs a memory budget of"));

  ASSERT_TRUE(WriteNpy(folder_ / "ids.npy", Tensor::Of<int64_t>({1}, {2048})).ok());
  EXPECT_THAT(Call("thimble-run e", flags_).err, HasSubstr("index 2048 is out of range"));
}

TEST_F(Budgets, WhatCannotBeHeldIsRefusedBeforeAnyWork) {
  const int64_t minimum = Json("thimble plan wide.onnx", flags_)["minimum_budget_bytes"];
  const auto refusal = [&](int status, const auto&... words) {
    const Outcome outcome = Call(words...);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.err;
  };
  const std::string run = absl::StrCat("thimble run wide.onnx", flags_, " --memory-budget ");
  EXPECT_THAT(refusal(1, run, minimum - 1),
              testing::AllOf(HasSubstr(absl::StrCat("minimum of ", minimum)), HasSubstr("MatMul")));
  EXPECT_THAT(refusal(1, run, "1GiB --spill-dir missing"),
              HasSubstr("missing: cannot make a spill file"));
  EXPECT_THAT(refusal(2, run, "64mibs"), HasSubstr("expected a size"));
  EXPECT_THAT(refusal(1, "thimble plan wide.onnx"), HasSubstr("a bound for dimension 'n'"));
  EXPECT_THAT(folder_.List(), testing::ElementsAre("ids.npy", "wide.onnx"));
}

TEST_F(Budgets, ASpillFolderThatCannotServeIsNamed) {
  const std::string run =
      absl::StrCat("thimble run wide.onnx", flags_, " --memory-budget ",
                   Json("thimble plan wide.onnx", flags_)["minimum_budget_bytes"].get<int64_t>(),
                   " --spill-dir ");
  const Outcome full = CallWith({.file_size_limit = 1 << 20}, run + ".");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("has no room for a spill file"));
  // Not even root can write there.
  const Outcome read_only = Call(run, "/proc");
  EXPECT_EQ(read_only.status, 1);
  EXPECT_THAT(read_only.err, HasSubstr("/proc: cannot make a spill file"));
  EXPECT_THAT(folder_.List(), testing::ElementsAre("ids.npy", "wide.onnx"));
}

TEST_F(Budgets, ASpillFolderInMemoryGetsAWarningAndIsNeverTheDefault) {
  if (!IsInMemory("/dev/shm") || !SpillFile::Create("/dev/shm", 0).ok()) {
    GTEST_SKIP() << "/dev/shm is no writable tmpfs";
  }
  EXPECT_THAT(Call("thimble run wide.onnx", flags_, " --memory-budget 1m --spill-dir /dev/shm").err,
              HasSubstr("warning: /dev/shm is in memory"));
  const auto default_is_on_a_disk = [] {
    setenv("TMPDIR", "/dev/shm", 1);
    const absl::StatusOr<std::string> folder = DefaultSpillFolder();
    _exit(folder.ok() && IsInMemory(*folder) ? 1 : 0);
  };
  EXPECT_EXIT(default_is_on_a_disk(), testing::ExitedWithCode(0), "");
}

// The first file in `folder` that the process opens. Nothing if it ends before.
std::optional<struct stat> AwaitOpenFile(int pid, const std::filesystem::path& folder) {
  siginfo_t ended = {};
  while (waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0) {
    for (int descriptor = 3; descriptor < 64; ++descriptor) {
      const std::string link = absl::StrCat("/proc/", pid, "/fd/", descriptor);
      std::error_code ignored;
      struct stat file = {};
      if (std::filesystem::read_symlink(link, ignored).parent_path() == folder &&
          stat(link.c_str(), &file) == 0 && file.st_size > 0) {
        return file;
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return std::nullopt;
}

TEST_F(Budgets, SpillFilesArePrivateAndVanishWithAKilledProcess) {
  const int64_t minimum = Json("thimble plan wide.onnx", flags_)["minimum_budget_bytes"];
  const std::string spill = folder_ / "spill";
  std::filesystem::create_directory(spill);
  std::optional<struct stat> file;
  const auto kill_once_spilling = [&](int pid) {
    file = AwaitOpenFile(pid, std::filesystem::canonical(spill));
    kill(pid, SIGKILL);
  };
  const Outcome outcome =
      CallWith({.while_running = kill_once_spilling},
               absl::StrCat("thimble run wide.onnx", flags_, " --repeat 10000 --memory-budget ",
                            minimum, " --spill-dir ", spill));
  EXPECT_EQ(outcome.status, -SIGKILL) << outcome.err;
  ASSERT_TRUE(file.has_value());
  EXPECT_EQ(file->st_mode & (S_IRWXG | S_IRWXO), 0);
  EXPECT_EQ(file->st_nlink, 0);
  EXPECT_TRUE(std::filesystem::is_empty(spill));
}

TEST(SessionBudget, HoldsOneExecutableForChangingSizesAndThreads) {
  const Model model = Model::FromBytes(OnnxModelBytes(R"(
      g (float[n, 64] x) => (float[n, n] y) {
        t = Transpose(x)
        p = MatMul(x, t)
        y = Softmax(p)
      })"))
                          .value();
  const auto input = [](int64_t n) { return RandomTensor(DType::kF32, {n, 64}, n); };
  const Session plain = Session::Create(model, {.threads = 1}).value();
  CompileOptions options = {.max_dims = {{"n", 40}}, .memory_budget = {{.threads = 1}}};
  options.memory_budget->bytes = PlanMemory(model, {.compile = options})->minimum_budget_bytes;

  const Session bounded = Session::Create(model, {.compile = options, .threads = 1}).value();
  const auto run_every_size = [&] {
    for (int64_t n = 1; n <= 40; ++n) {
      EXPECT_TRUE(
          AllClose(bounded.Run({input(n)}).value()[0], plain.Run({input(n)}).value()[0], 1e-5));
    }
  };
  std::thread other(run_every_size);
  run_every_size();
  other.join();
  EXPECT_EQ(bounded.compilations(), 1);
  EXPECT_THAT(bounded.Run({input(41)}).status().message(), HasSubstr("has a bound of 40"));

  options.max_dims.clear();
  const Session unbounded = Session::Create(model, {.compile = options, .threads = 1}).value();
  EXPECT_EQ(unbounded.Run({input(8)}).status(), absl::OkStatus());
  EXPECT_THAT(unbounded.Run({input(20000)}).status().message(), HasSubstr("below the minimum"));
  EXPECT_EQ(unbounded.Run({input(8)}).status(), absl::OkStatus());
}

TEST_F(Budgets, ThePageKeepsNamesAsText) {
  const json plan = Json("thimble plan wide.onnx --dim n=4 --html plan.html");
  EXPECT_EQ(plan["curve"].front()["budget_bytes"], plan["minimum_budget_bytes"]);
  EXPECT_EQ(plan["curve"].back()["predicted_slowdown"], 1);
  const std::string page = ReadFile(folder_ / "plan.html").value();
  EXPECT_THAT(page, HasSubstr("&lt;y&gt;"));
  EXPECT_THAT(page, testing::Not(HasSubstr("<y>")));
}

}  // namespace
}  // namespace thimble
