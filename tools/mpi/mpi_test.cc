// Trains with two ranks on this machine, under a real launcher.
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "nlohmann/json.hpp"
#include "thimble/dump.h"
#include "thimble/npy.h"
#include "tools/api/train/testing.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using nlohmann::json;
using testing::HasSubstr;

// An epoch ends with a batch of one, which leaves a rank with nothing.
constexpr std::string_view kTrain =
    "train linear.onnx --inputs data.npz --labels labels --batch 5 --loss cross-entropy "
    "--optimizer sgd --momentum 0.9 --lr 0.1 ";

class Mpi : public testing::Test {
 protected:
  Mpi() {
    EXPECT_TRUE(WriteFile(folder_ / "linear.onnx", OnnxModelBytes(kLinear)).ok());
    EXPECT_TRUE(WriteNpz(folder_ / "data.npz", Points(16)).ok());
    // MPICH reads past a buffer of its own as it starts, and keeps memory past MPI_Finalize.
    EXPECT_TRUE(WriteFile(folder_ / "asan.txt", "interceptor_via_lib:libmpi.so\n").ok());
    const char* inherited = std::getenv("ASAN_OPTIONS");
    const std::string options =
        absl::StrCat(inherited != nullptr ? inherited : "",
                     ":detect_leaks=0:print_suppressions=0:suppressions=", folder_ / "asan.txt");
    setenv("ASAN_OPTIONS", options.c_str(), 1);
  }

  // Each rank leaves its process id in the file `pidN`.
  Outcome Thimble(int ranks, std::string_view line,
                  std::function<void(int)> watch = nullptr) const {
    std::vector<std::string> words;
    if (ranks > 1) {
      words = {ReadFile(std::getenv("MPIEXEC_LOCATION")).value(),
               "-n",
               absl::StrCat(ranks),
               "sh",
               "-c",
               R"(echo $$ >"$0/pid$PMI_RANK$OMPI_COMM_WORLD_RANK"; exec "$@")",
               folder_.path()};
    }
    words.emplace_back("tools/thimble");
    for (const std::string_view word : absl::StrSplit(line, ' ')) words.emplace_back(word);
    return RunSubprocess(std::move(words),
                         {.environment = {"BUILD_WORKING_DIRECTORY=" + folder_.path()},
                          .while_running = std::move(watch)});
  }

  json Json(int ranks, std::string_view start, std::string_view rest = "") const {
    const Outcome outcome = Thimble(ranks, absl::StrCat(start, rest, " --json"));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return json::parse(outcome.out, nullptr, false);
  }

  // Starts a run without an end, and signals rank 1 once there is a checkpoint.
  Outcome Signal(int signal) const {
    return Thimble(
        2, absl::StrCat(kTrain, "--steps 1000000000 --checkpoint kept --checkpoint-every 3"),
        [&](int launcher) {
          siginfo_t ended = {};
          while (!std::filesystem::exists(folder_ / "kept/checkpoint.bin")) {
            waitid(P_PID, launcher, &ended, WEXITED | WNOHANG | WNOWAIT);
            if (ended.si_pid != 0) return;
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
          }
          kill(std::stoi(ReadFile(folder_ / "pid1").value()), signal);
        });
  }

  void ExpectToResumeAsIfNeverStopped() const {
    const int64_t done = Json(1, "inspect kept --verify")["steps"];
    const std::string steps = absl::StrCat("--steps ", done + 2);
    EXPECT_EQ(Json(2, kTrain, steps + " --checkpoint kept --resume --save a.onnx")["resumed_steps"],
              done);
    Json(2, kTrain, steps + " --save b.onnx");
    EXPECT_EQ(ReadFile(folder_ / "a.onnx").value(), ReadFile(folder_ / "b.onnx").value());
  }

  ScratchFolder folder_;
};

TEST_F(Mpi, TwoRanksGiveTheLossesOfOne) {
  const std::vector<double> alone = Json(1, kTrain, "--steps 9")["losses"];
  ASSERT_EQ(alone.size(), 9);
  for (const char* device : {"cpu", "opencl"}) {
    const json together = Json(2, kTrain, absl::StrCat("--steps 9 --device ", device));
    EXPECT_EQ(together["processes"], 2);
    EXPECT_THAT(together["losses"].get<std::vector<double>>(),
                testing::Pointwise(testing::DoubleNear(1e-5), alone))
        << device;
  }
}

TEST_F(Mpi, ADeadRankEndsTheJobWithItsCheckpointWhole) {
  EXPECT_NE(Signal(SIGKILL).status, 0);
  ExpectToResumeAsIfNeverStopped();
}

TEST_F(Mpi, OneInterruptedRankStopsAll) {
  const Outcome outcome = Signal(SIGINT);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("interrupted after step"));
}

TEST_F(Mpi, TheNamedRanksDump) {
  for (const auto& [path, ranks] : {std::pair("both", Ints{0, 1}), std::pair("second", Ints{1})}) {
    const json config = {{"common_dump_settings", {{"path", path}, {"support_device", ranks}}},
                         {"e2e_dump_settings", {{"enable", true}}}};
    ASSERT_TRUE(WriteFile(folder_ / "dump.json", config.dump()).ok());
    Json(2, kTrain, "--steps 2 --dump dump.json");
  }
  EXPECT_THAT(
      DumpReader::OpenAll(folder_ / "second").value(),
      testing::ElementsAre(testing::Property(&DumpReader::folder, testing::EndsWith("device_1"))));
  // The ranks have their own examples, and the same sums and weights.
  const std::vector<DumpReader> both = DumpReader::OpenAll(folder_ / "both").value();
  ASSERT_EQ(both.size(), 2);
  EXPECT_NE(both[0].Read(1, "x").value(), both[1].Read(1, "x").value());
  EXPECT_EQ(both[0].Read(2, "w").value(), both[1].Read(2, "w").value());
  const auto sums = [](const DumpReader& reader) {
    std::vector<Tensor> found;
    for (const DumpedKernel& kernel : reader.iterations()[0].kernels) {
      if (kernel.kernel == "wait") found.push_back(reader.Read(kernel.tensors[0]).value());
    }
    return found;
  };
  EXPECT_FALSE(sums(both[0]).empty());
  EXPECT_EQ(sums(both[0]), sums(both[1]));
}

TEST_F(Mpi, BadDataIsReportedOnce) {
  TensorMap data = Points(16);
  data.at("labels").SetFromDouble(4, 7);
  ASSERT_TRUE(WriteNpz(folder_ / "data.npz", data).ok());
  const Outcome outcome = Thimble(2, absl::StrCat(kTrain, "--steps 3 --no-shuffle"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("label"));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

}  // namespace
}  // namespace thimble
