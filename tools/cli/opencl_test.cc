// Both programs on an OpenCL device, and on a machine without one.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/scratch_folder.h"
#include "nlohmann/json.hpp"
#include "thimble/dump.h"
#include "thimble/npy.h"
#include "tools/testing/onnx_text.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using Environment = std::vector<std::string>;

constexpr std::string_view kModel = R"(
    g (double[batch, 2] x) => (double[batch, 2] y) <double[2] w = {10, 20}> { y = Add(x, w) })";

class OpenClCli : public testing::Test {
 protected:
  OpenClCli() {
    EXPECT_TRUE(WriteFile(folder_ / "add.onnx", OnnxModelBytes(kModel)).ok());
    EXPECT_TRUE(WriteNpy(folder_ / "x.npy", Tensor::Of<double>({1, 2}, {1, 2})).ok());
  }

  // `line` starts with the program.
  Outcome Call(std::string_view line, Environment environment = {}) const {
    environment.push_back("BUILD_WORKING_DIRECTORY=" + folder_.path());
    return RunSubprocess(absl::StrSplit(absl::StrCat("tools/", line), ' '), {environment});
  }

  // Checks the output, and gives the report.
  json Run(std::string_view line, const Environment& environment = {}) const {
    std::filesystem::remove(folder_ / "y.npz");
    const Outcome outcome =
        Call(absl::StrCat(line, " --input x=x.npy --output y.npz --json"), environment);
    EXPECT_EQ(outcome.status, 0) << line << ": " << outcome.err;
    EXPECT_EQ(ReadNpz(folder_ / "y.npz").value().at("y"), Tensor::Of<double>({1, 2}, {11, 22}));
    return json::parse(outcome.out);
  }

  ScratchFolder folder_;
  const Environment no_driver_ = {"OCL_ICD_VENDORS=" + folder_.path()};
};

TEST_F(OpenClCli, ListsDevices) {
  const json report = json::parse(Call("thimble devices --json").out);
  const json& device = report.at("devices").at(1);
  EXPECT_EQ(device.at("name"), "opencl:0");
  EXPECT_GT(device.at("memory_bytes"), 0);
  EXPECT_FALSE(report.contains("advice"));
  const std::string text = Call("thimble devices").out;
  for (const char* key : {"platform", "device", "driver"}) {
    EXPECT_NE(device.at(key), "");
    EXPECT_THAT(text, HasSubstr(device.at(key).get<std::string>()));
  }
}

TEST_F(OpenClCli, TrainsAsTheCpuDoesAndTakesOverItsCheckpoint) {
  ASSERT_TRUE(WriteFile(folder_ / "scale.onnx",
                        OnnxModelBytes("g (float[batch, 2] x) => (float[batch, 2] y) "
                                       "<float[2] w = {1, -1}> { y = Mul(x, w) }"))
                  .ok());
  ASSERT_TRUE(
      WriteNpz(folder_ / "data.npz", {{"x", Tensor::Of<float>({2, 2}, {1, 2, 3, 1})}}).ok());
  const auto last_loss = [&](std::string_view flags) {
    const Outcome outcome = Call(absl::StrCat(
        "thimble train scale.onnx --inputs data.npz --labels x --loss mse --batch 2 --lr 0.1 ",
        "--momentum 0.9 --json ", flags));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return json::parse(outcome.out).at("losses").back().get<double>();
  };
  last_loss("--steps 1 --checkpoint kept");
  EXPECT_NEAR(last_loss("--steps 3 --checkpoint kept --resume --device opencl"),
              last_loss("--steps 3"), 1e-5);
  EXPECT_NEAR(last_loss("--steps 5 --checkpoint kept --resume"), last_loss("--steps 5"), 1e-5);
}

TEST_F(OpenClCli, DumpsWhatTheCpuDumps) {
  ASSERT_TRUE(WriteFile(folder_ / "net.onnx", OnnxModelBytes(R"(
      g (float[1, 2, 1, 2] x) => (float[1, 3, 1, 1] y)
      <float[3, 2, 1, 1] w = {1, -2, 0.5, 0.25, -1, 3}> { c = Conv(x, w) y = GlobalMaxPool(c) })"))
                  .ok());
  ASSERT_TRUE(WriteNpy(folder_ / "x.npy", Tensor::Of<float>({1, 2, 1, 2}, {1, 2, 3, 4})).ok());
  for (const std::string device : {"cpu", "opencl"}) {
    const json config = {{"common_dump_settings", {{"path", device}, {"saved_data", "full"}}},
                         {"async_dump_settings", {{"enable", true}}}};
    ASSERT_TRUE(WriteFile(folder_ / "dump.json", config.dump()).ok());
    const Outcome outcome =
        Call("thimble run net.onnx --input x=x.npy --dump dump.json --device " + device);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const DumpReader reader = DumpReader::Open(folder_ / device).value();
    EXPECT_EQ(reader.info().target, device);
    EXPECT_EQ(reader.Read(1, "w").value(),
              Tensor::Of<float>({3, 2, 1, 1}, {1, -2, .5, .25, -1, 3}));
    EXPECT_EQ(reader.Read(1, "c").value(),
              Tensor::Of<float>({1, 3, 1, 2}, {-5, -6, 1.25, 2, 8, 10}));
    const DumpedTensor& y = reader.iterations()[0].kernels.back().tensors.back();
    EXPECT_EQ(y.statistics.value_or(TensorStatistics()).mean, 7.0 / 3);
  }
}

TEST_F(OpenClCli, WithNoDriverSaysWhatToInstallAndRunsOnTheCpu) {
  const Outcome devices = Call("thimble devices", no_driver_);
  EXPECT_EQ(devices.status, 0);
  EXPECT_THAT(devices.out, AllOf(testing::StartsWith("cpu"), HasSubstr("pocl-opencl-icd")));
  const Outcome run = Call("thimble run add.onnx --random-inputs --device opencl", no_driver_);
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, HasSubstr("pocl-opencl-icd"));
  EXPECT_EQ(Run("thimble run add.onnx", no_driver_).at("device"), "cpu");
}

TEST_F(OpenClCli, ExportsWithNoDriverAndRunsTheExportLater) {
  ASSERT_EQ(Call("thimble compile add.onnx --target opencl --executable-dir e --weights-dir e",
                 no_driver_)
                .err,
            "");
  const json report = Run("thimble-run e --device opencl:0 --profile",
                          {"THIMBLE_OPENCL_CACHE=" + folder_ / "cache"});
  EXPECT_EQ(report.at("host_steps"), json::array());
  EXPECT_GT(report.at("profile").at(0).at("ms"), 0);
  EXPECT_FALSE(std::filesystem::is_empty(folder_ / "cache"));
  EXPECT_THAT(Call("thimble-run e --random-inputs").err, HasSubstr("choose the device 'opencl'"));
}

TEST_F(OpenClCli, ShowsTheStepsThatTheHostRan) {
  const Environment no_doubles = {"THIMBLE_OPENCL_TEST=no_doubles"};
  const json report = Run("thimble run add.onnx --device opencl --profile", no_doubles);
  EXPECT_EQ(report.at("host_steps").at(0).at("nodes").at(0).at("op"), "Add");
  EXPECT_EQ(report.at("profile").at(0).at("on_host"), true);
  EXPECT_THAT(
      Call("thimble run add.onnx --device opencl --random-inputs --output y.npz", no_doubles).out,
      AllOf(HasSubstr("1 step ran on the host"), HasSubstr("(Add)")));
  EXPECT_THAT(Call("thimble run add.onnx --device opencl", {"THIMBLE_OPENCL_TEST=fast"}).err,
              HasSubstr("holds 'fast'"));
}

}  // namespace
}  // namespace thimble
