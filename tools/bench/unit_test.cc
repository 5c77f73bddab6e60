// The parts of the harness that start no process.

#include <cmath>

#include "absl/strings/match.h"
#include "gtest/gtest.h"
#include "ir/io/atomic_file.h"
#include "ir/io/scratch_folder.h"
#include "tools/bench/baseline.h"
#include "tools/bench/config.h"
#include "tools/bench/digest.h"
#include "tools/bench/page.h"
#include "tools/bench/tables.h"
#include "tools/bench/workspace.h"

namespace thimble {
namespace {

using absl::StrContains;

class ConfigTest : public testing::Test {
 protected:
  absl::StatusOr<BenchConfig> Read(const std::string& text, const TextMap& variables = {}) {
    EXPECT_TRUE(WriteFile(folder_ / "c.yaml", text).ok());
    return ReadBenchConfig(folder_ / "c.yaml", variables);
  }

  ScratchFolder folder_;
};

TEST_F(ConfigTest, NearerSettingsWin) {
  const auto config = Read(R"(
defaults: {repeat: 2, threads: 2, seconds: 500ms, timeout: 2min, environment: {A: a, B: a}}
frameworks:
  small: {adapter: thimble, threads: 3, memory_budget: 1.5GiB, environment: {B: b}}
matrix:
  frameworks: [small, openvino]
  model: zoo/{name}.onnx
  repeat: 4
  models: [nets/x.onnx, {name: y, repeat: 5, memory_limit: 64 MB}]
)");
  ASSERT_TRUE(config.ok()) << config.status();
  ASSERT_EQ(config->tests.size(), 4);
  const BenchTest& first = config->tests[0];
  EXPECT_EQ(first.name, "x.small");
  EXPECT_EQ(first.model, folder_ / "nets/x.onnx");
  EXPECT_EQ(first.threads, 3);
  EXPECT_EQ(first.repeat, 4);
  EXPECT_EQ(first.seconds, 0.5);
  EXPECT_EQ(first.timeout, 120);
  EXPECT_EQ(first.memory_budget, 3 << 29);
  EXPECT_EQ(first.environment, (TextMap{{"A", "a"}, {"B", "b"}}));
  const BenchTest& last = config->tests[3];
  EXPECT_EQ(last.name, "y.openvino");
  EXPECT_EQ(last.model, folder_ / "zoo/y.onnx");
  EXPECT_EQ(last.threads, 2);
  EXPECT_EQ(last.repeat, 5);
  EXPECT_EQ(last.memory_limit, 64'000'000);
}

TEST_F(ConfigTest, WindowsFilesYesAndMergesReadAlike) {
  const auto config = Read(
      "\xEF\xBB\xBF---\r\nchannel: RC\r\ntrack: Yes\r\ntests:\r\n"
      "  - &a {name: a, framework: f, command: [x], repeat: 010}\r\n  - {<<: *a, name: b}\r\n");
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->channel, "RC");
  EXPECT_TRUE(config->track);
  EXPECT_EQ(config->tests.at(1).name, "b");
  EXPECT_EQ(config->tests.at(1).repeat, 10);
}

TEST_F(ConfigTest, APathFromTheCommandLineIsRelativeToTheUser) {
  const std::string text =
      "variables: {DIR: here}\ntests: [{name: a, framework: thimble, model: '${DIR}/m.onnx'}]";
  EXPECT_EQ(Read(text)->tests[0].model, folder_ / "here/m.onnx");
  EXPECT_EQ(Read(text, {{"DIR", "there"}})->tests[0].model,
            std::filesystem::absolute("there/m.onnx"));
  EXPECT_TRUE(StrContains(Read(text, {{"DIRS", "x"}}).status().message(), "did you mean 'DIR'"));
}

TEST_F(ConfigTest, ModelsWithOneFileNameKeepTheirOwnRows) {
  const auto config = Read(
      "tests: [{name: a, framework: thimble, model: a/net.onnx},"
      " {name: b, framework: openvino, model: b/net.onnx}]");
  EXPECT_NE(config->tests[0].label, config->tests[1].label);
}

TEST_F(ConfigTest, MistakesNameTheirLineAndKey) {
  const std::string test = "tests:\n  - name: a\n    framework: thimble\n    model: m.onnx\n";
  const std::pair<std::string, std::string> cases[] = {
      {test + "    repaet: 3", "line 5: unknown key 'repaet'; did you mean 'repeat'?"},
      {test + "    repeat: 0", "line 5: 'repeat': expected a whole number from 1"},
      {test + "    repeat:", "line 5: 'repeat': expected text, but got nothing"},
      {test + "    model: n.onnx", "line 5: 'model': is already given on line 4"},
      {test + "    command: ./run.sh --fast", "line 5: 'command': expected a list"},
      {test + "    memory_limit: lots", "line 5: 'memory_limit': expected a size"},
      {test + "    repository: zoo", "line 5: 'repository': 'zoo' is none of"},
      {test + "    batch_search: true", "line 2: test 'a' has 'batch_search', which needs"},
      {test + "track: maybe", "line 5: 'track': expected true or false"},
      {test + "build-type: x", "did you mean 'build_type'?"},
      {test + "---\ntrack: true", "line 6: expected one YAML document"},
      {test + "  - {name: a, framework: thimble, model: m}", "same 'name' as that on line 2"},
      {test + "  - {name: b, framework: openvion, model: m}", "did you mean 'openvino'?"},
      {test + "  - {name: b, framework: pytorch, model: m}", "needs a 'torch_model'"},
      {test + "  - {framework: thimble}", "line 5: 'tests': needs the key 'name'"},
      {test + "variables: {DIR: }", "give one with --set DIR=VALUE"},
      {"defaults: &a {<<: *a}", "nested too deeply"},
      {"tests: [\n{", "not valid YAML"},
      {test + "\trepeat: 2", "indent with spaces"},
      {test + "track:\u00A0true", "line 5: a no-break space"},
      {"track: true\rtsets: []\r", "line 2: unknown key 'tsets'"},
      {"just text", "line 1: expected a mapping"},
      {"", "expected some 'tests'"},
  };
  for (const auto& [text, message] : cases) {
    const absl::Status status = Read(text).status();
    EXPECT_TRUE(StrContains(status.message(), message)) << text << "\n" << status;
  }
}

TEST_F(ConfigTest, TheShippedConfigurationsRead) {
  const auto count = [](const std::string& name, const TextMap& variables) {
    const auto config = ReadBenchConfig("tools/bench/configs/" + name, variables);
    EXPECT_TRUE(config.ok()) << config.status();
    return config.ok() ? config->tests.size() : 0;
  };
  EXPECT_EQ(count("suite.yaml", {{"MODELS", "m"}}), 9 * 3);
  EXPECT_EQ(count("startup.yaml", {{"MODELS", "m"}}), 2 * 6);
  EXPECT_EQ(count("narrow.yaml", {{"MODELS", "m"}}), 9 * 2);
  EXPECT_EQ(count("scaled.yaml", {{"MODELS", "m"}}), 6 * 3);
  EXPECT_EQ(count("symbolic.yaml", {{"MODELS", "m"}}), 4 * 2);
  EXPECT_EQ(count("unseen.yaml", {{"MODELS", "m"}}), 8 * 3);
  EXPECT_EQ(count("budget.yaml", {{"MODELS", "m"}}), 3 * 2);
  EXPECT_EQ(count("opencv.yaml", {}), 2);
  EXPECT_EQ(count("training.yaml", {{"MODELS", "m"}, {"PYTHON", "python3"}}), 3 * 2);
}

TEST(DigestTest, AModelChangesWithItsExternalData) {
  const ScratchFolder folder;
  // The entry lies across the end of the first block that is read.
  const std::string entry = "\x0a\x08location\x12\x05w.bin";
  ASSERT_TRUE(WriteFile(folder / "m.onnx", std::string((1 << 20) - 4, 'x') + entry).ok());
  ASSERT_TRUE(WriteFile(folder / "w.bin", "1").ok());
  const std::string before = *DigestOfPath(folder / "m.onnx");
  ASSERT_TRUE(WriteFile(folder / "other.bin", "1").ok());
  EXPECT_EQ(*DigestOfPath(folder / "m.onnx"), before);
  ASSERT_TRUE(WriteFile(folder / "w.bin", "2").ok());
  EXPECT_NE(*DigestOfPath(folder / "m.onnx"), before);
}

TEST(SafeFileNameTest, KeepsPlainNamesAndSeparatesTheRest) {
  EXPECT_EQ(SafeFileName("resnet_50.thimble-2"), "resnet_50.thimble-2");
  EXPECT_NE(SafeFileName("a/b"), SafeFileName("a_b"));
  for (const std::string& name :
       std::vector<std::string>{"..", ".", "../a", "/a", std::string(999, 'a')}) {
    const std::string safe = SafeFileName(name);
    EXPECT_TRUE(safe[0] != '.' && !StrContains(safe, '/') && safe.size() < 200) << safe;
  }
}

TEST(ResultTest, SummarizesAsNumPyWould) {
  const BenchMeasurement m =
      SummarizeProcesses({{2, {1, 2, 3}, 10, 5, 700}, {5, {4, 5, 9}, 20, 4, 900}}, 8);
  EXPECT_DOUBLE_EQ(m.median_ms, 3.5);
  EXPECT_DOUBLE_EQ(m.p90_ms, 7);
  EXPECT_DOUBLE_EQ(m.mean_ms, 4);
  EXPECT_DOUBLE_EQ(m.stddev_ms, std::sqrt(8));
  EXPECT_EQ(m.min_ms, 1);
  EXPECT_EQ(m.max_ms, 9);
  EXPECT_DOUBLE_EQ(m.throughput, 2000);
  EXPECT_EQ(m.first_result_ms, 19.5);
  EXPECT_EQ(m.startup_ms, (13 + 20) / 2.0);
  EXPECT_EQ(m.peak_rss_bytes, 900);
}

TEST(ResultTest, RefusesWhatIsNoTime) {
  EXPECT_EQ(ParseProcessSample(R"({"median_ms": 3, "other": []})")->median_ms, 3);
  for (const char* line : {"", "done", "[1]", "{}", R"({"median_ms": "3"})",
                           R"({"median_ms": true})", R"({"median_ms": NaN})", R"({"median_ms": 0})",
                           R"({"median_ms": -1})", R"({"median_ms": 1, "samples_ms": [1, -1]})"}) {
    EXPECT_FALSE(ParseProcessSample(line).ok()) << line;
  }
}

BenchResult Timed(const std::string& label, const std::string& framework,
                  const std::vector<double>& medians) {
  std::vector<ProcessSample> processes;
  processes.reserve(medians.size());
  for (const double median : medians) processes.push_back({median, {median}});
  return {.name = label + "." + framework,
          .label = label,
          .framework = framework,
          .adapter = framework,
          .measurement = SummarizeProcesses(processes, 1)};
}

TEST(BaselineTest, OnlyASlowdownBeyondTheNoiseCounts) {
  const auto slower = [](const std::vector<double>& before, const std::vector<double>& now) {
    return !FindSlowdowns({Timed("m", "f", now)}, {Timed("m", "f", before)})->empty();
  };
  EXPECT_TRUE(slower({9.9, 10, 10.1}, {10.9, 11, 11.1}));
  EXPECT_FALSE(slower({8, 10, 12}, {9, 11, 13}));
  EXPECT_FALSE(slower({10, 10, 10}, {10.1, 10.1, 10.1}));
  EXPECT_FALSE(slower({10}, {5}));
  EXPECT_FALSE(FindSlowdowns({Timed("m", "f", {1})}, {Timed("other", "f", {1})}).ok());
}

TEST(ReportTest, RatiosAreToTheBestPeerThatWasRight) {
  std::vector<BenchResult> results = {Timed("a", "x", {4}),      Timed("a", "thimble", {2}),
                                      Timed("a", "y", {1}),      Timed("b", "thimble", {32}),
                                      Timed("b", "x", {4}),      Timed("b", "y", {1}),
                                      Timed("c", "thimble", {5})};
  results[5].failure = "wrong";
  const std::string markdown = MarkdownReport({}, results);
  EXPECT_TRUE(StrContains(markdown,
                          "| Model | thimble | x | y | thimble / best peer |\n"
                          "| --- | ---: | ---: | ---: | ---: |\n"
                          "| a | 2.00 | 4.00 | **1.00** | 2.00 |\n"
                          "| b | 32.0 | **4.00** | failed | 8.00 |\n"
                          "| c | 5.00 | - | - | - |\n"
                          "| Geometric mean |  |  |  | 4.00 (2 of 3) |\n"))
      << markdown;
}

TEST(ReportTest, NamesStayText) {
  const std::string name = "<x>|{{cards}}\"";
  std::vector<BenchResult> results = {Timed(name, "thimble", {2}), Timed(name, name, {1})};
  results[0].description = name;
  std::vector<BenchResult> history = results;
  history.push_back(results[0]);
  history.back().fingerprint = "newer";
  const std::string html = HtmlReport({.title = name, .channel = name}, results, history);
  EXPECT_FALSE(StrContains(html, "<x>"));
  EXPECT_TRUE(StrContains(html, "<h1>&lt;x&gt;|{{cards}}&quot;</h1>"));
  EXPECT_TRUE(StrContains(html, "<g class=\"series c0\">"));
  EXPECT_TRUE(StrContains(MarkdownReport({}, results), "| &lt;x&gt;\\|{{cards}}\" | 2.00 |"));
}

}  // namespace
}  // namespace thimble
