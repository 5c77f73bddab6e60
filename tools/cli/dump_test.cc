// Dumps from both programs, as a user would.

#include <filesystem>

#include "absl/base/config.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/scratch_folder.h"
#include "ir/testing/tensors.h"
#include "nlohmann/json.hpp"
#include "thimble/dump.h"
#include "thimble/npy.h"
#include "tools/testing/onnx_text.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// `c` takes 8 MiB, and is held channels last. The table of 1 MiB need never be in memory.
constexpr std::string_view kLargeTensors = R"(
    g (float[1, 2, 256, 256] x, int64[1] id) => (float[1, 512] y, float[1, 32, 256, 256] c)
    <float[32] start = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,
                        23, 24, 25, 26, 27, 28, 29, 30, 31, 32},
     int64[4] filters = {2, 1, 1, 32}, int64[2] matrix = {512, 32}, int64[2] times = {1, 16}> {
      wide = Expand(start, filters)
      w = Transpose<perm = [3, 0, 1, 2]>(wide)
      rows = Expand(start, matrix)
      v = Transpose(rows)
      table = Tile(rows, times)
      c = Conv(x, w)
      p = GlobalMaxPool(c)
      f = Flatten(p)
      m = MatMul(f, v)
      row = Gather(table, id)
      y = Add(m, row)
    })";

class DumpCli : public testing::Test {
 protected:
  DumpCli() {
    EXPECT_TRUE(WriteFile(folder_ / "scale.onnx",
                          OnnxModelBytes("g (float[n, 2] x) => (float[n, 2] y) "
                                         "<float[2] w = {1, -1}> { y = Mul(x, w) }"))
                    .ok());
    EXPECT_TRUE(WriteNpz(folder_ / "x.npz", {{"x", Tensor::Of<float>({1, 2}, {1, 2})}}).ok());
  }

  // Writes PATH.json for a dump in the relative `path`.
  void Configure(const std::string& path, std::string_view mode, std::string_view more = "") const {
    EXPECT_TRUE(WriteFile(folder_ / (path + ".json"),
                          absl::StrCat(R"({"common_dump_settings": {"path": ")", path, "\"", more,
                                       "}, \"", mode, R"(_dump_settings": {"enable": true}})"))
                    .ok());
  }
  Outcome Call(const std::string& line, SubprocessOptions options = {}) const {
    options.environment.push_back("BUILD_WORKING_DIRECTORY=" + folder_.path());
    return RunSubprocess(absl::StrSplit("tools/" + line, ' '), std::move(options));
  }
  nlohmann::json Json(const std::string& line, SubprocessOptions options = {}) const {
    const Outcome outcome = Call(line + " --json", std::move(options));
    EXPECT_EQ(outcome.status, 0) << line << ": " << outcome.err;
    return nlohmann::json::parse(outcome.out, nullptr, false);
  }
  Tensor Dumped(const std::string& path, int64_t iteration, std::string_view name) const {
    return DumpReader::Open(folder_ / path).value().Read(iteration, name).value();
  }

  ScratchFolder folder_;
};

TEST_F(DumpCli, EveryCommandDumpsByFlagOrByVariable) {
  for (const char* path : {"run", "runner", "unused", "train"}) Configure(path, "async");
  const Tensor y = Tensor::Of<float>({1, 2}, {1, -2});
  Json("thimble run scale.onnx --inputs x.npz --repeat 1 --dump run.json",
       {{"THIMBLE_DUMP_CONFIG=unused.json"}});
  EXPECT_EQ(Dumped("run", 2, "y"), y);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "unused"));

  Json("thimble compile scale.onnx --executable-dir e --weights-dir e");
  Json("thimble-run e --inputs x.npz", {{"THIMBLE_DUMP_CONFIG=runner.json"}});
  EXPECT_EQ(Dumped("runner", 1, "y"), y);
  EXPECT_THAT(DumpReader::Open(folder_ / "runner")->iterations()[0].kernels[0].tensors[1].sources,
              testing::ElementsAre("w"));

  // The loss is ((w0 - 1)^2 + (2 w1 - 2)^2) / 2, whose gradient at the start is {0, -8}.
  Json(
      "thimble train scale.onnx --inputs x.npz --labels x --loss mse --batch 1 --optimizer sgd "
      "--lr 0.125 --steps 2 --dump train.json");
  EXPECT_EQ(Dumped("train", 1, "w"), Tensor::Of<float>({2}, {1, -1}));
  EXPECT_EQ(Dumped("train", 2, "w"), Tensor::Of<float>({2}, {1, 0}));
}

TEST_F(DumpCli, AFaultEndsTheCommandWithItsCause) {
  const auto refusal = [&](const std::string& flags, SubprocessOptions options = {}) {
    const Outcome outcome =
        Call("thimble run scale.onnx --random-inputs --dim n=9999" + flags, std::move(options));
    EXPECT_EQ(outcome.status, 1) << flags;
    return outcome.err;
  };
  Configure("bad", "e2e", R"(, "iteration": -1)");
  EXPECT_THAT(refusal(" --dump bad.json"), HasSubstr("bad.json: common_dump_settings.iteration"));
  EXPECT_THAT(refusal("", {{"THIMBLE_DUMP_CONFIG=absent.json"}}),
              HasSubstr("THIMBLE_DUMP_CONFIG: absent.json"));
  Configure("full", "async");
  EXPECT_THAT(refusal(" --dump full.json", {.file_size_limit = 10'000}),
              AllOf(HasSubstr("the dump is incomplete"), HasSubstr(".npz: cannot write")));
  EXPECT_THAT(refusal(" --dump full.json"), HasSubstr("holds an earlier dump"));
}

TEST_F(DumpCli, TheLeastBudgetHoldsAndItsDumpIsRight) {
  ASSERT_TRUE(WriteFile(folder_ / "large.onnx", OnnxModelBytes(kLargeTensors)).ok());
  ASSERT_TRUE(WriteNpz(folder_ / "x.npz", {{"x", RandomTensor(DType::kF32, {1, 2, 256, 256}, 1)},
                                           {"id", Tensor::Of<int64_t>({1}, {300})}})
                  .ok());
  const std::string flags = " large.onnx --inputs x.npz --threads 2";
  Configure("roomy", "e2e");
  Json("thimble run" + flags + " --dump roomy.json");
  const int64_t least = Json("thimble plan" + flags)["minimum_budget_bytes"];
  const std::string run = absl::StrCat("thimble run", flags, " --memory-budget ", least);
  Json(run + " --output plain.npz");
  for (const std::string mode : {"e2e", "async"}) {
    Configure(mode, mode, R"(, "saved_data": "full")");
    [[maybe_unused]] const int64_t peak =
        Json(absl::StrCat(run, " --output y.npz --dump ", mode, ".json"))["peak_rss_bytes"];
    // A sanitizer's own memory dwarfs the program's.
#ifndef ABSL_HAVE_ADDRESS_SANITIZER
    EXPECT_LE(peak, least);
#endif
    EXPECT_EQ(ReadNpz(folder_ / "y.npz").value(), ReadNpz(folder_ / "plain.npz").value());
    for (const char* name : {"x", "w", "c", "table", "row", "y"}) {
      EXPECT_TRUE(AllClose(Dumped(mode, 1, name), Dumped("roomy", 1, name))) << mode << name;
    }
  }
}

}  // namespace
}  // namespace thimble
