#include "tools/bench/campaign.h"

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/status.h"
#include "tools/bench/digest.h"
#include "tools/bench/launcher.h"
#include "tools/bench/machine.h"
#include "tools/bench/tracker.h"
#include "tools/bench/trial.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

std::string Now() {
  const std::time_t now = std::time(nullptr);
  std::tm utc = {};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%FT%TZ", gmtime_r(&now, &utc))};
}

TrackedTest Tracked(const BenchResult& result) {
  return {{result.framework, result.channel, result.build_type, result.description},
          result.name,
          result.fingerprint};
}

// The positions of the tests of each model. A test without one goes with others of its label.
std::vector<std::vector<size_t>> GroupByModel(const std::vector<BenchTest>& tests) {
  TextMap model_of;
  for (const BenchTest& test : tests) {
    if (!test.model.empty()) model_of.emplace(test.label, test.model);
  }
  std::vector<std::vector<size_t>> groups;
  std::map<std::string, size_t> group_of;
  for (size_t i = 0; i < tests.size(); ++i) {
    std::string key = tests[i].model;
    if (key.empty()) key = model_of.emplace(tests[i].label, tests[i].label).first->second;
    const auto [group, fresh] = group_of.emplace(key, groups.size());
    if (fresh) groups.emplace_back();
    groups[group->second].push_back(i);
  }
  return groups;
}

class Campaign {
 public:
  Campaign(const BenchConfig& config, const BenchWorkspace& workspace, const std::string& thimble)
      : config_(config),
        workspace_(workspace),
        launcher_(config, workspace, checkouts_, thimble),
        machine_(ProbeMachine(thimble)),
        tracker_(workspace / "test_tracker.yaml") {}

  absl::StatusOr<BenchCampaign> Run(bool force) {
    BenchCampaign campaign;
    // Every harness locks the repositories in the order of their names, so none can deadlock.
    for (const auto& [name, repository] : config_.repositories) {
      const std::string context = absl::StrCat("repository '", name, "'");
      auto& checkout = checkouts_[name] =
          WithContext(CheckOutRepository(repository, workspace_), context);
      if (!checkout.ok()) campaign.problems.emplace_back(checkout.status().message());
    }
    ASSIGN_OR_RETURN(campaign.history, ReadHistory());

    // A group's tests take turns, and are recorded as soon as they are all done.
    campaign.results.resize(config_.tests.size());
    for (const std::vector<size_t>& group : GroupByModel(config_.tests)) {
      std::vector<BenchTrial> trials;
      for (const size_t i : group) {
        trials.push_back(StartTrial(config_.tests[i]));
        if (config_.track && !force)
          RETURN_IF_ERROR(Recall(campaign.history, trials.back().result));
      }
      RunTrials(absl::MakeSpan(trials), launcher_, workspace_);
      for (size_t i = 0; i < group.size(); ++i) {
        RETURN_IF_ERROR(Record(trials[i].result));
        campaign.results[group[i]] = trials[i].result;
        if (!trials[i].result.stored) campaign.history.push_back(trials[i].result);
      }
    }
    return campaign;
  }

 private:
  absl::StatusOr<std::vector<BenchResult>> ReadHistory() const {
    ASSIGN_OR_RETURN(const auto lock, FileLock::Acquire(workspace_ / kResultsFile));
    return ReadBenchResults(workspace_ / kResultsFile);
  }

  absl::StatusOr<std::string> FileDigest(const std::string& path) {
    if (path.empty()) return "";
    if (!digests_.contains(path)) digests_.emplace(path, DigestOfPath(path));
    return digests_.at(path);
  }

  // Files count by their contents, so moving them changes nothing.
  absl::StatusOr<std::string> DefinitionDigest(const BenchTest& test) {
    const auto pairs = absl::PairFormatter("=");
    std::vector<std::string> parts = {
        config_.frameworks.at(test.framework).adapter,
        test.label,
        test.device,
        test.repository,
        DigestOfParts(test.command),
        DigestOfParts(test.python_path),
        absl::StrJoin(test.environment, "\n", pairs),
        absl::StrJoin(test.dims, "\n", pairs),
        absl::StrJoin(test.max_dims, "\n", pairs),
        absl::StrJoin(std::tuple(test.repeat, test.iterations, test.turns, test.seconds,
                                 test.warmup, test.timeout, test.tolerance, test.seed, test.threads,
                                 test.batch, test.memory_budget, test.memory_limit, test.precompile,
                                 test.batch_search, test.max_batch),
                      " ") +
            DescribeTraining(test)};
    std::vector<std::string> files = launcher_.Scripts(test);
    files.insert(files.end(), {test.model, test.inputs, test.outputs});
    files.insert(files.end(), test.files.begin(), test.files.end());
    // Only PyTorch needs this file to exist.
    if (config_.frameworks.at(test.framework).adapter == "pytorch") {
      (IsTorchFactory(test.torch_model) ? parts : files).push_back(test.torch_model);
    }
    for (const std::string& file : files) {
      ASSIGN_OR_RETURN(parts.emplace_back(), FileDigest(file));
    }
    return DigestOfParts(parts);
  }

  absl::Status Identify(BenchTrial& trial) {
    const BenchTest& test = trial.test;
    BenchResult& result = trial.result;
    std::vector<std::string> used = test.python_path;
    if (!test.repository.empty()) used.push_back(test.repository);
    std::string commits;
    for (const std::string& name : used) {
      const absl::StatusOr<BenchCheckout>& checkout = checkouts_.at(name);
      RETURN_IF_ERROR(checkout.status());
      commits += checkout->commit;
    }
    ASSIGN_OR_RETURN(const FrameworkVersion version, launcher_.Version(test));
    result.version = version.version;
    result.description = version.description;
    ASSIGN_OR_RETURN(result.definition, DefinitionDigest(test));
    result.fingerprint =
        DigestOfParts({result.name, result.framework, result.channel, result.build_type,
                       result.description, result.definition, machine_.id, commits});
    ASSIGN_OR_RETURN(const std::string model, FileDigest(test.model));
    ASSIGN_OR_RETURN(const std::string outputs, FileDigest(test.outputs));
    trial.question =
        DigestOfParts({model.empty() ? test.label : model, outputs + DescribeTraining(test)});
    return absl::OkStatus();
  }

  BenchTrial StartTrial(const BenchTest& test) {
    BenchTrial trial = {
        .test = test,
        .result = {.time = time_,
                   .name = test.name,
                   .label = test.label,
                   .framework = test.framework,
                   .adapter = config_.frameworks.at(test.framework).adapter,
                   .channel = config_.channel,
                   .build_type = config_.build_type,
                   .device = test.device,
                   .threads = test.threads > 0 ? test.threads : machine_.usable_cores,
                   .batch = std::max<int64_t>(test.batch, 1),
                   .machine = machine_}};
    for (const auto& [name, checkout] : checkouts_) {
      if (!checkout.ok()) continue;
      trial.result.repositories[name] = {{"url", checkout->url}, {"commit", checkout->commit}};
    }
    trial.result.failure = Identify(trial).message();
    return trial;
  }

  // Replaces `result` with the stored one, if the test is done and nothing of it is lost.
  absl::Status Recall(const std::vector<BenchResult>& history, BenchResult& result) const {
    if (!result.ok()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const bool done, IsTestDone(tracker_, Tracked(result)));
    const auto stored = std::find_if(history.rbegin(), history.rend(), [&](const auto& old) {
      return old.fingerprint == result.fingerprint;
    });
    if (!done || stored == history.rend() || !stored->ok()) return absl::OkStatus();
    // A wrong answer's file is removed, so a path from the results must lead to nothing else.
    const bool inside = stored->outputs.starts_with("outputs/") &&
                        fs::path(stored->outputs).lexically_normal() == stored->outputs;
    std::error_code error;
    if (stored->outputs.empty() || (inside && fs::exists(workspace_ / stored->outputs, error))) {
      // JSON may have changed the bytes of a description that is not UTF-8.
      std::string description = std::move(result.description);
      result = *stored;
      result.description = std::move(description);
      result.stored = true;
    }
    return absl::OkStatus();
  }

  // The result comes first: a harness that is killed between the two only repeats a test.
  absl::Status Record(const BenchResult& result) const {
    const std::string outcome = result.stored ? "done before"
                                : result.ok()
                                    ? absl::StrFormat("%.4g ms", result.measurement.median_ms)
                                    : "FAILED: " + result.failure;
    BenchNote(absl::StrCat(result.name, ": ", outcome));
    if (result.stored) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string log, workspace_.Log(result.framework, result.name));
    std::ofstream(log, std::ios::app) << "== " << time_ << ": " << outcome << "\n\n";
    {
      ASSIGN_OR_RETURN(const auto file, FileLock::Acquire(workspace_ / kResultsFile));
      RETURN_IF_ERROR(file->AppendLine(ToJsonLine(result)));
    }
    return config_.track ? SetTestDone(tracker_, Tracked(result), result.ok()) : absl::OkStatus();
  }

  const BenchConfig& config_;
  const BenchWorkspace& workspace_;
  BenchCheckouts checkouts_;
  BenchLauncher launcher_;
  BenchMachine machine_;
  std::string tracker_;
  std::string time_ = Now();
  std::map<std::string, absl::StatusOr<std::string>> digests_;
};

}  // namespace

absl::StatusOr<BenchCampaign> RunCampaign(const BenchConfig& config,
                                          const BenchWorkspace& workspace, bool force) {
  std::error_code error;
  const std::string thimble = fs::read_symlink("/proc/self/exe", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find the running binary");
  return Campaign(config, workspace, thimble).Run(force);
}

}  // namespace thimble
