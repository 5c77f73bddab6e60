#include "tools/bench/launcher.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "backends/cpu/cpu_device.h"
#include "ir/io/atomic_file.h"
#include "ir/io/npz.h"
#include "ir/status.h"
#include "tools/bench/digest.h"
#include "tools/bench/embedded.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr size_t kMaxDescriptionBytes = 1 << 16;
// A test's own timeout may be shorter than a framework takes to import.
constexpr double kProbeTimeout = 60;

int64_t ThreadsOf(const BenchTest& test) {
  return test.threads > 0 ? test.threads : AvailableCores();
}

// What a process is told: each as `{name}` in a command, and as THIMBLE_BENCH_NAME.
TextMap Parameters(const BenchTest& test, const BenchJob& job) {
  TextMap parameters = {{"model", test.model},
                        {"torch_model", test.torch_model},
                        {"inputs", job.inputs},
                        {"outputs", job.outputs},
                        {"input_names", absl::StrJoin(job.input_names, "\n")},
                        {"output_names", absl::StrJoin(job.output_names, "\n")},
                        {"cache", job.cache},
                        {"precompile", test.precompile ? "1" : "0"},
                        {"device", test.device},
                        {"threads", absl::StrCat(ThreadsOf(test))},
                        {"batch", absl::StrCat(std::max<int64_t>(job.batch, 1))},
                        {"memory_budget", absl::StrCat(test.memory_budget)},
                        {"iterations", absl::StrCat(test.iterations)},
                        {"turns", absl::StrCat(test.turns)},
                        {"seconds", absl::StrCat(test.seconds)},
                        {"warmup", absl::StrCat(test.warmup)}};
  if (test.train) {
    parameters.insert({{"labels", test.train->labels},
                       {"lr", absl::StrCat(test.train->learning_rate)},
                       {"momentum", absl::StrCat(test.train->momentum)},
                       {"steps", absl::StrCat(test.iterations + 1)}});
  }
  return parameters;
}

TextMap AsEnvironment(const TextMap& parameters) {
  TextMap environment;
  for (const auto& [name, value] : parameters) {
    environment["THIMBLE_BENCH_" + absl::AsciiStrToUpper(name)] = value;
  }
  return environment;
}

// The flags that `thimble compile` and `thimble run` share.
void AddCompileFlags(const BenchTest& test, const BenchJob& job, Words& words) {
  for (const auto& [name, size] : job.dims) {
    if (const auto bound = test.max_dims.find(name); bound != test.max_dims.end()) {
      words.insert(words.end(), {"--max-dim", absl::StrCat(name, "=", bound->second)});
    } else {
      words.insert(words.end(), {"--dim", absl::StrCat(name, "=", size)});
    }
  }
  if (test.memory_budget > 0) {
    words.insert(words.end(), {"--memory-budget", absl::StrCat(test.memory_budget)});
  }
}

Words ThimbleRun(const std::string& thimble, const BenchTest& test, const BenchJob& job) {
  Words words = {thimble, "run"};
  if (test.precompile) {
    words.insert(words.end(), {job.cache + "/executable", "--weights", job.cache + "/weights"});
  } else {
    words.push_back(test.model);
    AddCompileFlags(test, job, words);
  }
  words.push_back(job.inputs.empty() ? "--random-inputs" : "--inputs=" + job.inputs);
  words.insert(words.end(),
               {"--output=" + job.outputs, "--device=" + test.device,
                absl::StrCat("--threads=", ThreadsOf(test)),
                absl::StrCat("--repeat=", test.iterations), absl::StrCat("--warmup=", test.warmup),
                absl::StrCat("--time-limit=", test.seconds), "--json"});
  if (test.turns > 1) words.push_back(absl::StrCat("--turns=", test.turns));
  return words;
}

Words ThimbleTrain(const std::string& thimble, const BenchTest& test, const TextMap& parameters) {
  Words words = {thimble, "train", test.model, "--no-shuffle", "--json"};
  for (const char* name :
       {"inputs", "labels", "batch", "steps", "lr", "momentum", "device", "threads"}) {
    words.push_back(absl::StrCat("--", name, "=", parameters.at(name)));
  }
  if (test.memory_budget > 0) words.push_back(absl::StrCat("--memory-budget=", test.memory_budget));
  return words;
}

// The answer of a training test. These show that the updates are right, whereas after many more,
// rounding parts two correct runs.
absl::Status WriteFirstLosses(const std::string& path, absl::Span<const double> losses) {
  const absl::Span<const double> first = losses.subspan(0, 3);
  return WriteNpz(path, {{"losses", Tensor::Of<double>({std::ssize(first)}, first)}});
}

// Some programs print their version to stderr.
std::string AllSaid(const ChildOutput& output) {
  std::string_view text = absl::StripAsciiWhitespace(output.out);
  if (text.empty()) text = absl::StripAsciiWhitespace(output.err);
  return std::string(text.substr(0, kMaxDescriptionBytes));
}

}  // namespace

Words WithProgramIn(const std::string& folder, Words words) {
  if (words[0].find('/') != std::string::npos) {
    words[0] = (fs::path(folder) / words[0]).lexically_normal();
  }
  return words;
}

std::string BenchLauncher::Folder(const BenchTest& test) const {
  return test.repository.empty() ? config_.folder : checkouts_.at(test.repository)->folder;
}

Words BenchLauncher::Resolve(const BenchTest& test, Words words) const {
  Words beside = WithProgramIn(config_.folder, words);
  std::error_code error;
  return fs::exists(beside[0], error) ? beside : WithProgramIn(Folder(test), std::move(words));
}

std::string BenchLauncher::ThimbleOf(const BenchTest& test) const {
  const std::string& program = config_.frameworks.at(test.framework).program;
  return program.empty() ? thimble_ : program;
}

absl::StatusOr<Words> BenchLauncher::Adapter(const BenchTest& test, const std::string& verb) {
  const std::string folder = workspace_.scratch() + "/adapters";
  if (!adapters_written_) {
    RETURN_IF_ERROR(MakeFolders(folder));
    for (const auto& [name, text] : BenchAdapterFiles()) {
      RETURN_IF_ERROR(WriteFile(absl::StrCat(folder, "/", name), text));
    }
    adapters_written_ = true;
  }
  const BenchFramework& framework = config_.frameworks.at(test.framework);
  std::string python = framework.program;
  if (python.empty()) {
    const char* prefix = std::getenv("THIMBLE_PEERS_PREFIX");
    python = prefix != nullptr && *prefix != '\0' ? fs::absolute(prefix) / "bin/python" : "python3";
  }
  return Words{python, absl::StrCat(folder, "/", framework.adapter, "_adapter.py"), verb};
}

absl::StatusOr<ChildRequest> BenchLauncher::Complete(const BenchTest& test,
                                                     ChildRequest request) const {
  ASSIGN_OR_RETURN(request.log, workspace_.Log(test.framework, test.name));
  request.folder = Folder(test);
  for (const auto& [name, value] : test.environment) request.environment[name] = value;
  if (!test.python_path.empty()) {
    Words path;
    for (const std::string& name : test.python_path) path.push_back(checkouts_.at(name)->folder);
    const auto own = test.environment.find("PYTHONPATH");
    const char* rest =
        own != test.environment.end() ? own->second.c_str() : std::getenv("PYTHONPATH");
    if (rest != nullptr && *rest != '\0') path.emplace_back(rest);
    request.environment["PYTHONPATH"] = absl::StrJoin(path, ":");
  }
  return request;
}

absl::StatusOr<ChildOutput> BenchLauncher::Start(const BenchTest& test,
                                                 ChildRequest request) const {
  ASSIGN_OR_RETURN(const ChildRequest whole, Complete(test, std::move(request)));
  return RunChild(whole);
}

absl::StatusOr<FrameworkVersion> BenchLauncher::Version(const BenchTest& test) {
  const std::string key =
      DigestOfParts({test.framework, test.repository, absl::StrJoin(test.python_path, "\n"),
                     absl::StrJoin(test.environment, "\n", absl::PairFormatter("="))});
  if (!versions_.contains(key)) {
    versions_.emplace(key, WithContext(Probe(test), "cannot get the framework's version"));
  }
  return versions_.at(key);
}

absl::StatusOr<FrameworkVersion> BenchLauncher::Probe(const BenchTest& test) {
  const BenchFramework& framework = config_.frameworks.at(test.framework);
  const auto ask = [&](Words words, double timeout) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const ChildOutput output,
                     Start(test, {.words = std::move(words), .timeout = timeout}));
    return AllSaid(output);
  };
  const double patient = std::max(test.timeout, kProbeTimeout);
  const double hasty = std::min(test.timeout, kProbeTimeout);
  FrameworkVersion found;
  if (!framework.version_command.empty()) {
    ASSIGN_OR_RETURN(found.description, ask(Resolve(test, framework.version_command), hasty));
  } else if (framework.adapter == "thimble") {
    ASSIGN_OR_RETURN(found.description, ask({ThimbleOf(test), "--version"}, patient));
    if (found.description.starts_with("thimble ")) found.description.erase(0, 8);
    const std::string commit = LastLine(BenchCommitFiles().begin()->second);
    if (framework.program.empty() && !commit.empty()) found.description += "\ncommit " + commit;
    ASSIGN_OR_RETURN(const std::string binary, DigestOfPath(ThimbleOf(test)));
    found.description += "\nbinary " + binary;
  } else if (!framework.adapter.empty()) {
    ASSIGN_OR_RETURN(Words words, Adapter(test, "version"));
    ASSIGN_OR_RETURN(found.description, ask(std::move(words), patient));
  }
  found.version = LastLine(found.description.substr(0, found.description.find('\n')));
  if (!framework.description_command.empty()) {
    ASSIGN_OR_RETURN(const std::string more,
                     ask(Resolve(test, framework.description_command), hasty));
    absl::StrAppend(&found.description, found.description.empty() ? "" : "\n", more);
  }
  return found;
}

Words BenchLauncher::Scripts(const BenchTest& test) const {
  if (test.command.empty()) return {};
  const Words words = Resolve(test, test.command);
  Words scripts;
  for (size_t i = 0; i < words.size(); ++i) {
    // Any other argument may name a file that the command writes.
    const bool is_code =
        i == 0 ? words[0].starts_with('/') : words[i].ends_with(".py") || words[i].ends_with(".sh");
    const fs::path path = fs::path(Folder(test)) / words[i];
    if (std::error_code error; is_code && fs::is_regular_file(path, error)) scripts.push_back(path);
  }
  return scripts;
}

absl::Status BenchLauncher::Precompile(const BenchTest& test, const BenchJob& job) {
  if (!test.command.empty()) return absl::OkStatus();
  ChildRequest request = {.environment = AsEnvironment(Parameters(test, job)),
                          .timeout = test.timeout};
  if (config_.frameworks.at(test.framework).adapter == "thimble") {
    request.words = {ThimbleOf(test),
                     "compile",
                     test.model,
                     "--executable-dir=" + job.cache + "/executable",
                     "--weights-dir=" + job.cache + "/weights",
                     "--target=" + test.device.substr(0, test.device.find(':'))};
    AddCompileFlags(test, job, request.words);
  } else {
    ASSIGN_OR_RETURN(request.words, Adapter(test, "precompile"));
  }
  return WithContext(Start(test, std::move(request)).status(), "cannot precompile");
}

absl::StatusOr<ChildRequest> BenchLauncher::Measurement(const BenchTest& test,
                                                        const BenchJob& job) {
  const TextMap parameters = Parameters(test, job);
  ChildRequest request = {.environment = AsEnvironment(parameters),
                          .timeout = test.timeout,
                          .memory_limit = test.memory_limit,
                          .takes_turns = test.turns > 1};
  if (!test.command.empty()) {
    TextMap placeholders;
    for (const auto& [name, value] : parameters) placeholders["{" + name + "}"] = value;
    request.words = Resolve(test, test.command);
    for (std::string& word : request.words) word = absl::StrReplaceAll(word, placeholders);
  } else if (config_.frameworks.at(test.framework).adapter == "thimble") {
    request.words = test.train ? ThimbleTrain(ThimbleOf(test), test, parameters)
                               : ThimbleRun(ThimbleOf(test), test, job);
  } else {
    ASSIGN_OR_RETURN(request.words, Adapter(test, test.train ? "train" : "measure"));
  }
  return Complete(test, std::move(request));
}

absl::StatusOr<ProcessSample> ReadSample(const BenchTest& test, const BenchJob& job,
                                         const ChildOutput& output) {
  const auto parse = test.train ? ParseTrainingSample : ParseProcessSample;
  ASSIGN_OR_RETURN(ProcessSample sample, parse(LastLine(output.out)));
  if (test.train) RETURN_IF_ERROR(WriteFirstLosses(job.outputs, sample.losses));
  sample.peak_rss_bytes = output.peak_rss_bytes;
  return sample;
}

}  // namespace thimble
