#include "tools/bench/config.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "backends/cpu/cpu_device.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "tools/bench/yaml_reader.h"
#include "yaml-cpp/yaml.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using Keys = std::vector<std::string_view>;

constexpr int64_t kMaxConfigBytes = 1 << 20;
constexpr int64_t kMaxCount = 1'000'000;
constexpr double kMaxRate = 1e3;
constexpr std::array<std::string_view, 4> kAdapters = {"thimble", "onnxruntime", "openvino",
                                                       "pytorch"};
// In the order of BenchMetric.
constexpr std::array<std::string_view, 5> kMetrics = {"latency", "startup", "memory",
                                                      "added_memory", "batch"};

// The keys of a test that may also stand wherever tests inherit from, and then `more`.
Keys SettingsAnd(const Keys& more) {
  Keys keys = {"model",     "torch_model",   "inputs",       "outputs",    "label",
               "command",   "files",         "environment",  "repository", "python_path",
               "device",    "dims",          "repeat",       "iterations", "seconds",
               "warmup",    "timeout",       "tolerance",    "seed",       "threads",
               "batch",     "memory_budget", "memory_limit", "precompile", "batch_search",
               "max_batch", "train",         "max_dims",     "turns"};
  keys.insert(keys.begin(), more.begin(), more.end());
  return keys;
}

template <typename Value>
Keys KeysOf(const std::map<std::string, Value>& map) {
  Keys keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

// Exporters like to call every file model.onnx, and to name the folder.
std::string ShortName(const fs::path& model) {
  return model.stem() == "model" ? model.parent_path().filename() : model.stem();
}

class ConfigParser {
 public:
  ConfigParser(const std::string& path, const TextMap& variables) : yaml_(path), given_(variables) {
    config_.folder = fs::absolute(path).lexically_normal().parent_path();
    config_.title = fs::path(path).stem();
  }

  absl::StatusOr<BenchConfig> Parse(const std::string& text) {
    const YamlField root = yaml_.Parse(text);
    const YamlFields top =
        yaml_.Record(root, {"title", "channel", "build_type", "track", "metrics", "variables",
                            "defaults", "frameworks", "repositories", "tests", "matrix", "upload"});
    const auto section = [&](std::string_view key) {
      const YamlField* field = FindField(top, key);
      return field != nullptr ? *field : YamlField{.node = std::make_shared<YAML::Node>()};
    };
    ReadVariables(section("variables"));
    for (const YamlField& field : top) {
      if (field.key == "title") config_.title = yaml_.Name(field);
      if (field.key == "channel") config_.channel = yaml_.Name(field);
      if (field.key == "build_type") config_.build_type = yaml_.Name(field);
      if (field.key == "track") config_.track = yaml_.Flag(field);
      if (field.key == "metrics") ReadMetrics(field);
      if (field.key == "upload") ReadUpload(field);
    }
    for (const YamlField& field : yaml_.Entries(section("repositories"))) ReadRepository(field);
    Apply(yaml_.Record(section("defaults"), SettingsAnd({})), defaults_);
    for (const YamlField& field : yaml_.Entries(section("frameworks"))) ReadFramework(field);
    if (FindField(top, "matrix") != nullptr) ReadMatrix(section("matrix"));
    for (const YamlField& field : yaml_.Items(section("tests"))) ReadTest(field);
    if (config_.tests.empty()) yaml_.Fail(root, "expected some 'tests' or a 'matrix'");
    RETURN_IF_ERROR(yaml_.status());
    ChooseLabels();
    return config_;
  }

 private:
  void ReadVariables(const YamlField& section) {
    const YamlFields declared = yaml_.Entries(section);
    Keys names;
    for (const YamlField& field : declared) {
      names.push_back(field.key);
      if (const auto given = given_.find(field.key); given != given_.end()) {
        yaml_.Define(field.key, given->second);
      } else if (field.node->IsNull()) {
        yaml_.Fail(field, absl::StrCat("has no value; give one with --set ", field.key, "=VALUE"));
      } else {
        yaml_.Define(field.key, yaml_.Text(field));
      }
    }
    for (const auto& [name, value] : given_) {
      if (FindField(declared, name) != nullptr) continue;
      yaml_.Fail(section, absl::StrCat("--set names '", name, "', which is not among the variables",
                                       SuggestSpelling(name, names)));
    }
  }

  // A path that starts on the command line is relative to where the user stands.
  std::string Path(const YamlField& field) {
    const std::string text = yaml_.Name(field);
    if (!yaml_.status().ok()) return "";
    const bool given = std::ranges::any_of(given_, [&](const auto& variable) {
      return field.node->Scalar().starts_with(absl::StrCat("${", variable.first, "}"));
    });
    return (given ? fs::absolute(text) : fs::path(config_.folder) / text).lexically_normal();
  }

  std::vector<std::string> Command(const YamlField& field) {
    std::vector<std::string> words;
    for (const YamlField& item : yaml_.Items(field)) words.push_back(yaml_.Text(item));
    if (words.empty() || words[0].empty())
      yaml_.Fail(field, "expected a program and its arguments");
    return words;
  }

  // The position of `word` in `known`.
  size_t Choose(const YamlField& field, const std::string& word,
                absl::Span<const std::string_view> known) {
    const auto found = std::ranges::find(known, word);
    if (found != known.end()) return found - known.begin();
    yaml_.Fail(field, absl::StrCat("'", word, "' is none of [", absl::StrJoin(known, ", "), "]",
                                   SuggestSpelling(word, known)));
    return 0;
  }

  std::string VariableName(const YamlField& field, std::string name) {
    if (name.find('=') != std::string::npos) yaml_.Fail(field, "a variable's name cannot hold '='");
    return name;
  }

  void ReadMetrics(const YamlField& field) {
    config_.metrics.clear();
    for (const std::string& name : yaml_.Names(field)) {
      config_.metrics.push_back(static_cast<BenchMetric>(Choose(field, name, kMetrics)));
    }
  }

  void ReadUpload(const YamlField& section) {
    BenchUpload& upload = config_.upload;
    for (const YamlField& field : yaml_.Record(
             section, {"command", "credentials", "credentials_variable", "timeout"}, {"command"})) {
      if (field.key == "command") upload.command = Command(field);
      if (field.key == "credentials") upload.credentials = Path(field);
      if (field.key == "timeout") upload.timeout = yaml_.Seconds(field);
      if (field.key == "credentials_variable") {
        upload.credentials_variable = VariableName(field, yaml_.Name(field));
      }
    }
  }

  void ReadRepository(const YamlField& section) {
    BenchRepository repository = {.name = section.key};
    for (const YamlField& field : yaml_.Record(section, {"url", "branch", "commit"}, {"url"})) {
      const std::string text = yaml_.Name(field);
      if (field.key == "url") {
        // As for git, a colon before any slash makes it remote.
        repository.url = text.find(':') < text.find('/') ? text : Path(field);
      } else if (field.key == "branch") {
        repository.branch = text;
        if (text.find_first_of(":*^ ") != std::string::npos) yaml_.Fail(field, "is no branch name");
      } else {
        repository.commit = text;
        if (text.size() < 4 || !std::ranges::all_of(text, absl::ascii_isxdigit)) {
          yaml_.Fail(field, "expected a commit's hash; a tag goes under 'branch'");
        }
      }
    }
    config_.repositories[section.key] = repository;
  }

  void ReadFramework(const YamlField& section) {
    BenchFramework& framework = Framework(section.key);
    const YamlFields fields = yaml_.Record(
        section,
        SettingsAnd({"adapter", "python", "binary", "version_command", "description_command"}));
    for (const YamlField& field : fields) {
      if (field.key == "adapter") {
        framework.adapter = kAdapters[Choose(field, yaml_.Name(field), kAdapters)];
      } else if (field.key == "python" || field.key == "binary") {
        framework.program = yaml_.Name(field);
        if (framework.program.find('/') != std::string::npos) framework.program = Path(field);
      }
      if (field.key == "version_command") framework.version_command = Command(field);
      if (field.key == "description_command") framework.description_command = Command(field);
    }
    framework_settings_[section.key] = fields;
    BenchTest unused;  // Finds the mistakes of a framework that has no tests yet.
    Apply(fields, unused);
  }

  BenchFramework& Framework(const std::string& name) {
    const bool built_in = std::ranges::count(kAdapters, name) > 0;
    return config_.frameworks.try_emplace(name, BenchFramework{name, built_in ? name : ""})
        .first->second;
  }

  void Apply(const YamlFields& settings, BenchTest& test) {
    for (const YamlField& field : settings) {
      const std::string& key = field.key;
      if (key == "model") test.model = Path(field);
      if (key == "inputs") test.inputs = Path(field);
      if (key == "outputs") test.outputs = Path(field);
      if (key == "label") test.label = yaml_.Name(field);
      if (key == "command") test.command = Command(field);
      if (key == "device") test.device = yaml_.Name(field);
      if (key == "repeat") test.repeat = yaml_.Integer(field, 1, kMaxCount);
      if (key == "iterations") test.iterations = yaml_.Integer(field, 1, kMaxCount / 10);
      if (key == "turns") test.turns = yaml_.Integer(field, 1, kMaxCount / 10);
      if (key == "seconds") test.seconds = yaml_.Seconds(field);
      if (key == "warmup") test.warmup = yaml_.Seconds(field);
      if (key == "timeout") test.timeout = yaml_.Seconds(field);
      if (key == "tolerance") test.tolerance = yaml_.Number(field, 0, 1);
      if (key == "seed") test.seed = yaml_.Integer(field, 0, INT64_MAX);
      if (key == "threads") test.threads = yaml_.Integer(field, 1, kMaxThreads);
      if (key == "batch") test.batch = yaml_.Integer(field, 1, kMaxCount);
      if (key == "memory_budget") test.memory_budget = yaml_.Bytes(field);
      if (key == "memory_limit") test.memory_limit = yaml_.Bytes(field);
      if (key == "precompile") test.precompile = yaml_.Flag(field);
      if (key == "batch_search") test.batch_search = yaml_.Flag(field);
      if (key == "max_batch") test.max_batch = yaml_.Integer(field, 1, kMaxCount);
      ApplyCompound(field, test);
    }
  }

  void ApplyCompound(const YamlField& field, BenchTest& test) {
    if (field.key == "torch_model") {
      test.torch_model = yaml_.Name(field);
      if (!IsTorchFactory(test.torch_model)) test.torch_model = Path(field);
    } else if (field.key == "train") {
      if (!test.train) test.train.emplace();
      for (const YamlField& entry : yaml_.Record(field, {"labels", "lr", "momentum"})) {
        if (entry.key == "labels") test.train->labels = yaml_.Name(entry);
        if (entry.key == "lr") test.train->learning_rate = yaml_.Number(entry, 0, kMaxRate);
        if (entry.key == "momentum") test.train->momentum = yaml_.Number(entry, 0, 1);
      }
    } else if (field.key == "files") {
      for (const YamlField& item : yaml_.Items(field)) test.files.push_back(Path(item));
    } else if (field.key == "environment") {
      for (const YamlField& entry : yaml_.Entries(field)) {
        test.environment[VariableName(entry, entry.key)] = yaml_.Text(entry);
      }
    } else if (field.key == "dims" || field.key == "max_dims") {
      DimValues& dims = field.key == "dims" ? test.dims : test.max_dims;
      for (const YamlField& entry : yaml_.Entries(field)) {
        dims[entry.key] = yaml_.Integer(entry, 0, kMaxSymbolValue);
      }
    } else if (field.key == "repository") {
      test.repository = yaml_.Name(field);
      Choose(field, test.repository, KeysOf(config_.repositories));
    } else if (field.key == "python_path") {
      test.python_path = yaml_.Names(field);
      for (const auto& name : test.python_path) Choose(field, name, KeysOf(config_.repositories));
    }
  }

  // A test with the defaults, and then the settings of the framework that `field` names.
  BenchTest StartTest(const YamlField& field) {
    BenchTest test = defaults_;
    test.framework = yaml_.Name(field);
    Apply(framework_settings_[test.framework], test);
    return test;
  }

  void ReadTest(const YamlField& item) {
    const YamlFields fields =
        yaml_.Record(item, SettingsAnd({"name", "framework"}), {"name", "framework"});
    if (!yaml_.status().ok()) return;
    const YamlField& framework = *FindField(fields, "framework");
    BenchTest test = StartTest(framework);
    test.name = yaml_.Name(*FindField(fields, "name"));
    Apply(fields, test);
    AddTest(item, framework, std::move(test));
  }

  void ReadMatrix(const YamlField& section) {
    const YamlFields matrix =
        yaml_.Record(section, SettingsAnd({"models", "frameworks"}), {"models", "frameworks"});
    if (!yaml_.status().ok()) return;
    for (const YamlField& item : yaml_.Items(*FindField(matrix, "models"))) {
      const YamlFields model = item.node->IsScalar() ? YamlFields{{"model", item.line, item.node}}
                                                     : yaml_.Record(item, SettingsAnd({"name"}));
      for (const YamlField& framework : yaml_.Items(*FindField(matrix, "frameworks"))) {
        BenchTest test = StartTest(framework);
        Apply(matrix, test);
        Apply(model, test);
        const YamlField* given = FindField(model, "name");
        const std::string name = given != nullptr ? yaml_.Name(*given) : ShortName(test.model);
        if (name.empty()) yaml_.Fail(item, "needs the key 'name' or 'model'");
        for (std::string* path : {&test.model, &test.torch_model, &test.inputs, &test.outputs}) {
          absl::StrReplaceAll({{"{name}", name}}, path);
        }
        if (test.label.empty()) test.label = name;
        test.name = absl::StrCat(name, ".", test.framework);
        AddTest(item, framework, std::move(test));
      }
    }
  }

  void AddTest(const YamlField& item, const YamlField& framework, BenchTest test) {
    const auto fail = [&](std::string_view problem) {
      yaml_.Fail({.line = item.line}, absl::StrCat("test '", test.name, "' ", problem));
    };
    Keys known = KeysOf(config_.frameworks);
    known.insert(known.end(), kAdapters.begin(), kAdapters.end());
    if (test.command.empty()) Choose(framework, test.framework, known);
    const std::string& adapter = Framework(test.framework).adapter;
    if (test.command.empty()) {
      if (adapter.empty()) fail("needs a 'command', since its framework is not built in");
      if (test.model.empty()) fail("needs a 'model' or a 'command'");
      if (adapter == "pytorch" && test.torch_model.empty()) {
        fail("needs a 'torch_model', since PyTorch cannot run an ONNX file");
      }
    }
    if (test.batch_search && (test.memory_limit == 0 || test.batch != 0 || !test.inputs.empty())) {
      fail("has 'batch_search', which needs a 'memory_limit' and neither 'batch' nor 'inputs'");
    }
    if (!test.outputs.empty() && test.inputs.empty()) fail("has 'outputs', which needs 'inputs'");
    if (test.train && (test.inputs.empty() || test.batch == 0 || test.precompile)) {
      fail("has 'train', which needs 'inputs' and 'batch', and no 'precompile'");
    }
    if (test.train && test.command.empty() && adapter != "thimble" && adapter != "pytorch") {
      fail("has 'train', but of the built-in frameworks only thimble and pytorch train");
    }
    if (test.timeout == 0) fail("has a 'timeout' of zero");
    if (const auto [first, fresh] = lines_.emplace(test.name, item.line); !fresh) {
      fail(absl::StrCat("has the same 'name' as that on line ", first->second));
    }
    config_.tests.push_back(std::move(test));
  }

  // Different models must not meet in one row merely because their files have one name.
  void ChooseLabels() {
    std::map<std::string, std::set<std::string>> models;
    for (const BenchTest& test : config_.tests) models[ShortName(test.model)].insert(test.model);
    for (BenchTest& test : config_.tests) {
      if (!test.label.empty()) continue;
      const std::string name = ShortName(test.model);
      test.label = name.empty() ? test.name
                   : models[name].size() == 1
                       ? name
                       : fs::path(test.model).lexically_proximate(config_.folder).string();
    }
  }

  YamlReader yaml_;
  const TextMap& given_;
  BenchConfig config_;
  BenchTest defaults_;
  std::map<std::string, YamlFields> framework_settings_;
  std::map<std::string, int> lines_;  // Of the tests, by name.
};

}  // namespace

absl::StatusOr<BenchConfig> ReadBenchConfig(const std::string& path, const TextMap& variables) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  if (file->size() > kMaxConfigBytes) return Invalid(path, ": expected YAML of at most 1 MiB");
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return ConfigParser(path, variables).Parse(text);
}

std::string DescribeTraining(const BenchTest& test) {
  if (!test.train) return "";
  const auto& [labels, rate, momentum] = *test.train;
  return absl::StrCat(" train ", labels, " ", rate, " ", momentum, " ", test.batch, " ",
                      test.iterations);
}

bool IsTorchFactory(const std::string& torch_model) {
  return torch_model.find(':') != std::string::npos && torch_model.find('/') == std::string::npos;
}

absl::StatusOr<std::vector<BenchTest>> TestsOfFramework(const BenchConfig& config,
                                                        const std::string& framework) {
  std::vector<BenchTest> tests = config.tests;
  std::erase_if(tests, [&](const BenchTest& test) { return test.framework != framework; });
  if (!tests.empty()) return tests;
  return Invalid("no test has the framework '", framework, "'",
                 SuggestSpelling(framework, KeysOf(config.frameworks)));
}

}  // namespace thimble
