// Opens the files that make_golden.py wrote with earlier releases. A failure is a broken format.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/testing/tensors.h"
#include "nlohmann/json.hpp"
#include "thimble/npy.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

// Commands run in a copy of one version's folder.
class Golden : public testing::TestWithParam<std::string_view> {
 protected:
  Golden() {
    namespace fs = std::filesystem;
    const fs::path source = absl::StrCat("tools/cli/testdata/", GetParam());
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(source)) {
      const fs::path copy = folder_ / entry.path().lexically_relative(source);
      if (entry.is_directory()) {
        fs::create_directory(copy);
      } else {
        fs::copy_file(entry, copy);
        fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
      }
    }
  }

  Outcome Succeed(std::string_view line) const {
    Outcome outcome = RunSubprocess(absl::StrSplit(absl::StrCat("tools/", line), ' '),
                                    {{"BUILD_WORKING_DIRECTORY=" + folder_.path()}});
    EXPECT_EQ(outcome.status, 0) << line << ": " << outcome.err;
    return outcome;
  }

  testing::AssertionResult GivesExpected(std::string_view arguments) const {
    std::filesystem::remove(folder_ / "y.npz");
    Succeed(
        absl::StrCat("thimble-run ", arguments, " --verify --dataset items.bin --output y.npz"));
    return AllClose(ReadNpz(folder_ / "y.npz").value().at("y"),
                    ReadNpy(folder_ / "expected.npy").value());
  }

  // Of the steps that are left until the fourth.
  std::vector<double> Losses(std::string_view arguments) const {
    const Outcome outcome = Succeed(
        absl::StrCat("thimble train ", arguments,
                     " --inputs examples.npz --labels y --batch 2 --lr 0.01 --steps 4 --json"));
    return nlohmann::json::parse(outcome.out).at("losses");
  }

  ScratchFolder folder_;
};

TEST_P(Golden, ExportsRunOnTheDataset) {
  EXPECT_TRUE(GivesExpected("golden.bin"));
  EXPECT_TRUE(GivesExpected("budget"));
}

TEST_P(Golden, NewWeightsAndDatasetsFitTheExport) {
  Succeed("thimble compile golden.onnx --for golden.bin --weights-dir new");
  EXPECT_TRUE(GivesExpected("golden.bin --weights new"));
  ASSERT_TRUE(
      WriteNpz(folder_ / "x.npz", {{"x", RandomTensor(DType::kF32, {1, 4, 2, 4, 4}, 1)}}).ok());
  Succeed(
      "thimble dataset golden.onnx --metadata golden.json --inputs x.npz --count 1 --output d.bin");
}

TEST_P(Golden, TheStepAndTheCheckpointTrainAsTheModelDoes) {
  const std::string model = "golden.onnx --loss mse --optimizer adamw";
  const std::vector<double> fresh = Losses(model);
  ASSERT_EQ(fresh.size(), 4);
  const auto near = testing::DoubleNear(1e-5);
  EXPECT_THAT(Losses("step"), testing::Pointwise(near, fresh));
  EXPECT_THAT(Losses(model + " --checkpoint checkpoint --resume"),
              testing::Pointwise(near, {fresh[2], fresh[3]}));
}

TEST_P(Golden, TheDumpHoldsTheExpectedTensors) { Succeed("thimble diff dump dumped.npz"); }

TEST_P(Golden, TheWorkspaceKeepsItsTrackerAndResults) {
  const std::string results = ReadFile(folder_ / "workspace/results.jsonl").value();
  const std::string fingerprint = nlohmann::json::parse(results).at("fingerprint");
  const Outcome outcome =
      Succeed("thimble bench bench.yaml --workspace workspace --baseline workspace --force");
  EXPECT_THAT(outcome.err, testing::Not(testing::ContainsRegex("damaged|left out")));
  EXPECT_THAT(ReadFile(folder_ / "workspace/results.jsonl").value(), testing::StartsWith(results));
  EXPECT_THAT(ReadFile(folder_ / "workspace/test_tracker.yaml").value(),
              testing::HasSubstr(fingerprint));
}

INSTANTIATE_TEST_SUITE_P(Versions, Golden, testing::Values("v1"));

}  // namespace
}  // namespace thimble
