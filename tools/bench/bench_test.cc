// Runs `thimble bench` as a user would. Shell scripts stand in for the other frameworks.

#include <cmath>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npz.h"
#include "ir/io/scratch_folder.h"
#include "nlohmann/json.hpp"
#include "tools/testing/onnx_text.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using absl::StrContains;
using Json = nlohmann::json;
using Words = std::vector<std::string>;

constexpr std::string_view kOneMillisecond = "echo '{\"median_ms\": 1}'\n";

class BenchCommandTest : public testing::Test {
 protected:
  void Write(const std::string& name, std::string_view text) {
    ASSERT_TRUE(WriteFile(folder_ / name, text).ok());
  }

  void Script(const std::string& name, std::string_view before,
              std::string_view last = kOneMillisecond) {
    Write(name, absl::StrCat("#!/bin/sh\nset -e\n", before, "\n", last));
    fs::permissions(folder_ / name, fs::perms::owner_all);
  }

  std::string Read(const std::string& name) { return ReadFile(folder_ / name).value_or("(none)"); }

  Outcome Start(const std::string& config, Words flags = {}) {
    flags.insert(flags.begin(),
                 {"tools/thimble", "bench", folder_ / config, "--workspace", folder_ / "ws"});
    return RunSubprocess(flags);
  }

  // Such as `0 ran a b, skipped c`, which starts with the exit status.
  std::string Bench(Words flags = {}) {
    flags.emplace_back("--json");
    last_ = Start("c.yaml", flags);
    const Json json = Json::parse(last_.out, nullptr, false);
    if (!json.is_object()) return last_.err;
    Words parts;
    for (const std::string key : {"ran", "skipped", "failed", "slower"}) {
      const Words names = json.value(key, Words());
      if (!names.empty()) parts.push_back(key + " " + absl::StrJoin(names, " "));
    }
    return absl::StrCat(last_.status, " ", absl::StrJoin(parts, ", "));
  }

  // The latest result of a test.
  Json Result(const std::string& name) {
    Json found;
    const std::string lines = Read("ws/results.jsonl");
    for (const std::string_view line : absl::StrSplit(lines, '\n')) {
      const Json json = Json::parse(line, nullptr, false);
      if (json.is_object() && json["name"] == name) found = json;
    }
    return found;
  }

  std::string Error(const std::string& name) { return Result(name).value("error", ""); }

  // Commits `file` with this text to the repository `origin`, and gives the commit.
  std::string Commit(const std::string& text) {
    Script("commit.sh",
           absl::StrCat("cd '", folder_.path(), "'; git init -q -b main origin; cd origin\n",
                        "echo ", text, " > file; git add file\n",
                        "git -c user.name=t -c user.email=t@example.invalid commit -qm m"),
           "git rev-parse HEAD");
    const Outcome outcome = RunSubprocess({folder_ / "commit.sh"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out.substr(0, outcome.out.find('\n'));
  }

  void WriteDoubler() {
    Write("m.onnx",
          OnnxModelBytes("g (float[batch, 2] x) => (float[batch, 2] y) { y = Add(x, x) }"));
  }

  void WriteArray(const std::string& file, const std::string& name, float a, float b) {
    ASSERT_TRUE(WriteNpz(folder_ / file, {{name, Tensor::Of<float>({1, 2}, {a, b})}}).ok());
  }

  ScratchFolder folder_;
  Outcome last_;
};

TEST_F(BenchCommandTest, MeasuresThimbleBesideACommand) {
  WriteDoubler();
  Script("other.sh", R"(echo "chatter $1 $2 $GREETING"; test -f "$THIMBLE_BENCH_INPUTS")",
         R"(echo '{"median_ms": 2.5, "load_ms": 10, "first_run_ms": 4}'; echo)");
  Write("c.yaml", R"(
defaults: {model: m.onnx, repeat: 2, iterations: 4, seconds: 1h, warmup: 0, threads: 1, batch: 3}
frameworks:
  other: {version_command: [echo, "1.2\nbuilt today"], environment: {GREETING: hello}}
tests:
  - {name: ours, framework: thimble}
  - {name: export, framework: thimble, precompile: true}
  - {name: theirs, framework: other, command: [./other.sh, "$HOME;*", "b{batch}"]}
)");
  ASSERT_EQ(Bench(), "0 ran ours export theirs") << last_.err;
  const Json ours = Result("ours");
  EXPECT_EQ(ours["samples"], 8);
  EXPECT_EQ(ours["checked_against"], "export");
  EXPECT_GT(ours["peak_rss_bytes"], 1 << 20);
  EXPECT_GT(ours["machine"]["cores"], 0);
  EXPECT_TRUE(StrContains(ours.value("description", ""), "\nbinary "));
  const Json theirs = Result("theirs");
  EXPECT_EQ(theirs["version"], "1.2");
  EXPECT_EQ(theirs["description"], "1.2\nbuilt today");
  EXPECT_EQ(theirs["throughput"], 1200);
  EXPECT_EQ(theirs["startup_ms"], 11.5);
  EXPECT_TRUE(StrContains(Read("ws/logs/other/theirs.log"), "chatter $HOME;* b3 hello"));
  EXPECT_TRUE(StrContains(Read("ws/report.html"), "<svg"));
  EXPECT_TRUE(StrContains(Start("c.yaml").out, "Geometric mean"));
  EXPECT_FALSE(fs::exists(folder_ / "ws/test_tracker.yaml"));
}

TEST_F(BenchCommandTest, KeepsBoundedDimensionsSymbolic) {
  WriteDoubler();
  Write("c.yaml", R"(
defaults: {model: m.onnx, repeat: 1, iterations: 1, warmup: 0, threads: 1, batch: 3}
tests:
  - {name: within, framework: thimble, max_dims: {batch: 8, length: 8}}
  - {name: beyond, framework: thimble, max_dims: {batch: 2}}
  - {name: misspelt, framework: thimble, max_dims: {bacth: 8}}
)");
  ASSERT_EQ(Bench(), "1 ran within, failed beyond misspelt") << last_.err;
  EXPECT_TRUE(StrContains(Error("misspelt"), "none of the dimensions"));
}

TEST_F(BenchCommandTest, ComparesTrainingByItsFirstLosses) {
  Write("m.onnx", OnnxModelBytes("g (float[batch, 2] x) => (float[batch, 2] y) "
                                 "<float[2] w = {0, 0}> { y = Mul(x, w) }"));
  ASSERT_TRUE(WriteNpz(folder_ / "data.npz", {{"x", Tensor::Of<float>({1, 2}, {1, 1})},
                                              {"t", Tensor::Of<int64_t>({1}, {0})}})
                  .ok());
  // The first step takes the weights to 0.5 and -0.5, and the loss from ln(2) to ln(1 + 1/e).
  const auto other = [&](std::string_view second_loss) {
    Script("other.sh", R"(test "$THIMBLE_BENCH_STEPS $THIMBLE_BENCH_LR" = "2 1")",
           absl::StrCat(R"(echo '{"baseline_rss_bytes": 4096, "step_ms": [9, 2], )",
                        R"("losses": [0.693147, )", second_loss, "]}'"));
  };
  Write("c.yaml", R"(
metrics: [added_memory]
defaults: {model: m.onnx, inputs: data.npz, batch: 1, iterations: 1, repeat: 1, train: {labels: t, lr: 1}}
tests:
  - {name: ours, framework: thimble}
  - {name: theirs, framework: other, command: [./other.sh]}
)");
  other("0.313262");
  ASSERT_EQ(Bench(), "0 ran ours theirs") << last_.err;
  EXPECT_EQ(Result("ours")["checked_against"], "theirs");
  EXPECT_EQ(Result("theirs")["median_ms"], 2);
  EXPECT_EQ(Result("theirs")["added_rss_bytes"],
            Result("theirs").value("peak_rss_bytes", 0) - 4096);
  EXPECT_TRUE(StrContains(Read("ws/report.md"), "beyond Python"));
  other("0.693147");
  EXPECT_EQ(Bench(), "1 failed ours theirs");
}

TEST_F(BenchCommandTest, FrameworksTakeTurns) {
  Script("run.sh", "printf $1 >> order");
  Write("c.yaml", R"(
frameworks: {a: {command: [./run.sh, a]}, b: {command: [./run.sh, b]}}
matrix: {frameworks: [a, b], models: [{name: m}], repeat: 3}
)");
  EXPECT_EQ(Bench(), "0 ran m.a m.b");
  EXPECT_EQ(Read("order"), "abbaab");
  EXPECT_EQ(Bench({"--framework", "b"}), "0 ran m.b");
  EXPECT_TRUE(StrContains(Bench({"--framework", "bb"}), "did you mean 'b'?"));
}

TEST_F(BenchCommandTest, ProcessesThatStopThemselvesTakeTurnsAndMayStillFail) {
  Script("run.sh", R"(printf $1 >> order
for turn in $(seq $THIMBLE_BENCH_TURNS); do kill -STOP $$; printf $turn >> order; done
test $1 != c)");
  Write("c.yaml", R"(
frameworks:
  a: {command: [./run.sh, a], turns: 3}
  b: {command: [./run.sh, b], turns: 2}
  c: {command: [./run.sh, c], turns: 2}
matrix: {frameworks: [a, b, c], models: [{name: m}], repeat: 2}
)");
  EXPECT_EQ(Bench(), "1 ran m.a m.b, failed m.c");
  EXPECT_EQ(Read("order"), "abc1112223ba11223");
}

TEST_F(BenchCommandTest, ThimbleTimesARunInEachTurn) {
  WriteDoubler();
  Write("c.yaml", R"(
defaults: {model: m.onnx, repeat: 1, seconds: 0, warmup: 0, turns: 5}
tests: [{name: all, framework: thimble}, {name: few, framework: thimble, iterations: 3}]
)");
  EXPECT_EQ(Bench(), "0 ran all few");
  EXPECT_EQ(Result("all")["samples"], 5);
  EXPECT_EQ(Result("few")["samples"], 3);
}

TEST_F(BenchCommandTest, OnlyWhatChangedRunsAgain) {
  Script("run.sh", "test ! -e broken");
  Write("version", "1\nbuild 1");
  Write("net", "weights");
  const auto configure = [&](const std::string& channel, const std::string& repeat) {
    Write("c.yaml", absl::StrCat("track: yes\nchannel: ", channel, R"(
defaults: {command: [./run.sh], repeat: 1}
frameworks: {f: {version_command: [cat, version]}}
tests:
  - {name: a, framework: f, model: net}
  - {name: b, framework: g, repeat: )",
                                 repeat, "}"));
  };
  configure("RC", "1");
  EXPECT_EQ(Bench(), "0 ran a b");
  EXPECT_EQ(Bench(), "0 skipped a b");
  EXPECT_TRUE(StrContains(Read("ws/report.md"), "| net | 1.00 |"));
  Write("version", "1\nbuild 2");
  EXPECT_EQ(Bench(), "0 ran a, skipped b");
  Write("version", "1\nbuild 1");
  EXPECT_EQ(Bench(), "0 skipped a b");
  Write("net", "WEIGHTS");
  EXPECT_EQ(Bench(), "0 ran a, skipped b");
  configure("RC", "2");
  EXPECT_EQ(Bench(), "0 ran b, skipped a");
  configure("NIGHTLY", "2");
  EXPECT_EQ(Bench(), "0 ran a b");
  Write("broken", "");
  EXPECT_EQ(Bench({"--force"}), "1 failed a b");
  fs::remove(folder_ / "broken");
  EXPECT_EQ(Bench(), "0 ran a b");
  Script("run.sh", "true");
  EXPECT_EQ(Bench(), "0 ran a b");
}

TEST_F(BenchCommandTest, AFrameworkFailsAlone) {
  WriteDoubler();
  Script("good.sh", "");
  Script("hang.sh", "sleep 1000 & wait");
  Write("c.yaml", R"(
track: true
frameworks:
  gone: {version_command: [thimble-no-such-program]}
  openvino: {python: ./no-python}
tests:
  - {name: exits, framework: f, command: [sh, -c, "echo reason >&2; exit 3"]}
  - {name: dies, framework: f, command: [sh, -c, "kill -KILL $$"]}
  - {name: hangs, framework: f, command: [./hang.sh], timeout: 50ms}
  - {name: babbles, framework: f, command: [echo, fast]}
  - {name: missing, framework: gone, command: [./good.sh]}
  - {name: peer, framework: openvino, model: m.onnx}
  - {name: modelless, framework: thimble, model: none.onnx}
  - {name: good, framework: f, command: [./good.sh]}
)");
  EXPECT_EQ(Bench(), "1 ran good, failed exits dies hangs babbles missing peer modelless");
  EXPECT_EQ(Bench(), "1 skipped good, failed exits dies hangs babbles missing peer modelless");
  EXPECT_EQ(Error("exits"), "sh exited with status 3: reason");
  EXPECT_TRUE(StrContains(Error("dies"), "signal 9"));
  EXPECT_TRUE(StrContains(Error("hangs"), "timed out"));
  EXPECT_TRUE(StrContains(Error("babbles"), "'median_ms'"));
  EXPECT_TRUE(StrContains(Error("missing"), "cannot find 'thimble-no-such-program'"));
  EXPECT_TRUE(StrContains(Error("modelless"), "none.onnx"));
}

TEST_F(BenchCommandTest, AWrongAnswerIsAFailureEvenIfItWasStored) {
  WriteDoubler();
  WriteArray("in.npz", "x", 1, 2);
  WriteArray("wrong.npz", "y", 2, 4.01);
  Script("python", R"(test -s "$1"; if [ "$2" = version ]; then echo 9; exit; fi
cp wrong.npz "$THIMBLE_BENCH_OUTPUTS")");
  Write("c.yaml", R"(
track: true
frameworks: {onnxruntime: {python: ./python}}
matrix: {frameworks: [onnxruntime, thimble], models: [m.onnx], inputs: in.npz, repeat: 1, warmup: 0}
)");
  EXPECT_EQ(Bench({"--framework", "onnxruntime"}), "0 ran m.onnxruntime");
  EXPECT_EQ(Bench(), "1 ran m.thimble, failed m.onnxruntime");
  EXPECT_TRUE(StrContains(Error("m.onnxruntime"), "wrong answer, by the reference evaluator"));
  EXPECT_FALSE(Result("m.onnxruntime").contains("median_ms"));
  EXPECT_EQ(Bench(), "1 skipped m.thimble, failed m.onnxruntime");
}

TEST_F(BenchCommandTest, AnswersAreHeldToTheExpectedOutputs) {
  WriteArray("in.npz", "x", 1, 2);
  WriteArray("right.npz", "y", 2, 4);
  WriteArray("near.npz", "y", 2.0001, 4);
  WriteArray("nan.npz", "y", 2, NAN);
  WriteArray("renamed.npz", "z", 2, 4);
  Script("run.sh", R"(if [ -e $1.npz ]; then cp $1.npz "$2"; fi)");
  std::string config = "defaults: {inputs: in.npz, outputs: right.npz}\ntests:\n";
  for (const std::string name : {"near", "nan", "renamed", "silent"}) {
    absl::StrAppend(&config, "- {name: ", name, ", framework: f, command: [./run.sh, ", name,
                    ", '{outputs}']}\n");
  }
  Write("c.yaml", config);
  EXPECT_EQ(Bench(), "1 ran near, failed nan renamed silent");
}

TEST_F(BenchCommandTest, FollowsARepositoryOrStaysAtItsCommit) {
  const std::string first = Commit("one");
  Script("run.sh", R"sh(echo "saw $(cat file) and $(cat "${PYTHONPATH%%:*}/file")")sh");
  Script("plain.sh", "");
  Write("c.yaml", absl::StrCat(R"(
track: true
repositories:
  tip: {url: origin, branch: main}
  head: {url: origin}
  pinned: {url: origin, commit: )",
                               first, R"(}
tests:
  - {name: a, framework: f, command: [./run.sh], repository: tip, python_path: pinned}
  - {name: b, framework: f, command: [./plain.sh], repository: pinned}
)"));
  EXPECT_EQ(Bench(), "0 ran a b") << last_.err;
  EXPECT_EQ(Bench(), "0 skipped a b");
  const std::string second = Commit("two");
  EXPECT_EQ(Bench(), "0 ran a, skipped b");
  EXPECT_TRUE(StrContains(Read("ws/logs/f/a.log"), "saw two and one"));
  EXPECT_EQ(Read("ws/git/head/file"), "two\n");
  EXPECT_EQ(Result("a")["repositories"]["tip"],
            (Json{{"url", folder_ / "origin"}, {"commit", second}}));
  fs::remove_all(folder_ / "origin");
  EXPECT_EQ(Bench(), "1 skipped b, failed a");
}

TEST_F(BenchCommandTest, SetsADamagedTrackerAside) {
  Script("run.sh", "");
  Write("c.yaml", "track: true\ntests: [{name: a, framework: f, command: [./run.sh]}]");
  EXPECT_EQ(Bench(), "0 ran a");
  for (const auto& [damage, aside] : {std::pair("a: [", ".damaged"), {"- list", ".damaged-2"}}) {
    Write("ws/test_tracker.yaml", damage);
    EXPECT_EQ(Bench(), "0 ran a");
    EXPECT_TRUE(StrContains(last_.err, "warning: the tracker is damaged"));
    EXPECT_EQ(Read(absl::StrCat("ws/test_tracker.yaml", aside)), damage);
  }
  EXPECT_EQ(Bench(), "0 skipped a");
}

TEST_F(BenchCommandTest, LeavesTheTrackerOfALaterReleaseAlone) {
  Script("run.sh", "");
  Write("c.yaml", "track: true\ntests: [{name: a, framework: f, command: [./run.sh]}]");
  EXPECT_EQ(Bench(), "0 ran a");
  const std::string later = "abc: {schema: 2, unheard_of: 1}\n";
  Write("ws/test_tracker.yaml", later);
  Bench();
  EXPECT_EQ(last_.status, 1);
  EXPECT_TRUE(StrContains(last_.err, "is from a later release")) << last_.err;
  EXPECT_EQ(Read("ws/test_tracker.yaml"), later);
}

TEST_F(BenchCommandTest, HarnessesAtOnceLoseNothing) {
  Script("run.sh", "");
  const std::string head =
      "track: true\ndefaults: {command: [./run.sh], repeat: 1}\nmatrix:\n"
      "  models: [{name: p}, {name: q}, {name: r}, {name: s}]\n  frameworks: ";
  for (const std::string name : {"w", "x", "y", "z"})
    Write(name + ".yaml", absl::StrCat(head, "[", name, "]"));
  Script("all.sh",
         absl::StrCat("for name in w x y z; do tools/thimble bench '", folder_.path(),
                      "'/$name.yaml --workspace '", folder_ / "ws", "' & done"),
         "wait");
  RunSubprocess({folder_ / "all.sh"});
  Write("c.yaml", head + "[w, x, y, z]");
  EXPECT_TRUE(Bench().starts_with("0 skipped p.w ")) << last_.out;
}

TEST_F(BenchCommandTest, AKilledHarnessKeepsWhatItFinished) {
  Script("run.sh", "");
  Script("kill.sh", "if [ ! -e killed ]; then touch killed; kill -KILL $PPID; fi");
  Write("c.yaml", R"(
track: true
tests: [{name: a, framework: f, command: [./run.sh]}, {name: b, framework: f, command: [./kill.sh]}]
)");
  EXPECT_EQ(Start("c.yaml").status, -9);
  Write("ws/results.jsonl", Read("ws/results.jsonl") + R"({"schema":1,"sta)");
  EXPECT_EQ(Bench(), "0 ran b, skipped a");
  EXPECT_EQ(Bench(), "0 skipped a b");
  for (const auto& entry : fs::directory_iterator(folder_ / "ws")) {
    EXPECT_FALSE(entry.path().filename().string().starts_with(".scratch"));
  }
}

TEST_F(BenchCommandTest, NamesCannotLeadOutOfTheWorkspace) {
  Commit("one");
  Script("run.sh", "");
  Write("c.yaml", R"(
track: true
repositories: {../../r: {url: origin}}
tests: [{name: "../../../n: é", framework: ../../f, command: [./run.sh], repository: ../../r}]
)");
  EXPECT_EQ(Bench(), "0 ran ../../../n: é");
  EXPECT_EQ(Bench(), "0 skipped ../../../n: é");
  EXPECT_EQ(folder_.List(), (Words{"c.yaml", "commit.sh", "origin", "run.sh", "ws"}));
}

TEST_F(BenchCommandTest, FindsTheLargestBatchUnderTheLimit) {
  // dd holds one block in memory. Under a sanitizer, a child starts out with much of the harness's.
  Script("run.sh", "if [ $1 -gt 11 ]; then dd if=/dev/zero of=/dev/null bs=600M count=1; fi");
  Write("c.yaml", R"(
defaults: {command: [./run.sh, "{batch}"], batch_search: true, memory_limit: 400MiB}
tests: [{name: a, framework: f}, {name: b, framework: f, max_batch: 5}]
)");
  EXPECT_EQ(Bench(), "0 ran a b");
  EXPECT_EQ(Result("a")["largest_batch"], 11);
  EXPECT_EQ(Result("b")["largest_batch"], 5);
}

TEST_F(BenchCommandTest, ASlowdownFromTheBaselineFails) {
  Script("run.sh", "");
  Write("c.yaml", "tests: [{name: a, framework: f, command: [./run.sh]}]");
  EXPECT_EQ(Bench(), "0 ran a");
  EXPECT_EQ(Bench({"--baseline", folder_ / "ws/results.jsonl"}), "0 ran a");
  Script("run.sh", "", R"(echo '{"median_ms": 1.5}')");
  EXPECT_EQ(Bench({"--baseline", folder_ / "ws"}), "1 ran a, slower a");
}

TEST_F(BenchCommandTest, UploadsWithoutKeepingTheCredentials) {
  Script("run.sh", "");
  Script("upload.sh", R"(cp "$1" sent; tee got < "$THIMBLE_BENCH_CREDENTIALS"; cat got >&2)",
         "test ! -e down");
  Write("key-file", "opensesame");
  Write("c.yaml", R"(
tests: [{name: a, framework: f, command: [./run.sh]}]
upload: {command: [./upload.sh, "{results}"], credentials: key-file}
)");
  EXPECT_EQ(Bench(), "0 ran a");
  EXPECT_EQ(Read("sent"), Read("ws/results.jsonl"));
  EXPECT_EQ(Read("got"), "opensesame");
  Write("down", "");
  EXPECT_EQ(Bench(), "1 ran a");
  std::string everything = last_.out + last_.err;
  for (const auto& entry : fs::recursive_directory_iterator(folder_ / "ws")) {
    everything += ReadFile(entry.path()).value_or("");
  }
  EXPECT_FALSE(StrContains(everything, "opensesame") || StrContains(everything, "key-file"));
}

}  // namespace
}  // namespace thimble
