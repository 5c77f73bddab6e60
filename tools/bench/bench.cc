#include "tools/bench/bench.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ir/io/atomic_file.h"
#include "ir/status.h"
#include "nlohmann/json.hpp"
#include "tools/bench/baseline.h"
#include "tools/bench/campaign.h"
#include "tools/bench/launcher.h"
#include "tools/bench/page.h"
#include "tools/bench/tables.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

BenchReport ListTests(const BenchConfig& config) {
  BenchReport report;
  Json tests = Json::array();
  for (const BenchTest& test : config.tests) {
    tests.push_back({{"name", test.name},
                     {"framework", test.framework},
                     {"label", test.label},
                     {"model", test.model},
                     {"command", test.command},
                     {"repeat", test.repeat}});
    absl::StrAppendFormat(&report.text, "%s: %s, %d times: %s\n", test.name, test.framework,
                          test.repeat,
                          test.command.empty() ? test.model : absl::StrJoin(test.command, " "));
  }
  report.json = Dump({{"channel", config.channel},
                      {"build_type", config.build_type},
                      {"track", config.track},
                      {"tests", tests}});
  return report;
}

absl::StatusOr<std::vector<BenchResult>> ReadBaseline(fs::path path) {
  if (std::error_code error; fs::is_directory(path, error)) path /= kResultsFile;
  ASSIGN_OR_RETURN(auto results, WithContext(ReadBenchResults(path), "baseline"));
  if (results.empty()) return Invalid("baseline: ", path.string(), " holds no results");
  return results;
}

// Hands over the results that are new, so that none is sent twice.
absl::Status Upload(const BenchConfig& config, const BenchWorkspace& workspace,
                    const std::vector<BenchResult>& results) {
  std::string lines;
  for (const BenchResult& result : results) {
    if (!result.stored) absl::StrAppend(&lines, ToJsonLine(result), "\n");
  }
  const BenchUpload& upload = config.upload;
  if (upload.command.empty() || lines.empty()) return absl::OkStatus();
  const std::string file = absl::StrCat(workspace.scratch(), "/", kResultsFile);
  RETURN_IF_ERROR(WriteFile(file, lines));
  ChildRequest request = {.words = WithProgramIn(config.folder, upload.command),
                          .folder = config.folder,
                          .environment = {{"THIMBLE_BENCH_RESULTS", file}},
                          .timeout = upload.timeout,
                          .log = workspace / "upload.log",
                          .secret = !upload.credentials.empty()};
  for (std::string& word : request.words) absl::StrReplaceAll({{"{results}", file}}, &word);
  if (request.secret) {
    if (access(upload.credentials.c_str(), R_OK) != 0) {
      return absl::ErrnoToStatus(errno, "cannot read the credentials file");
    }
    request.environment[upload.credentials_variable] = upload.credentials;
  }
  return RunChild(request).status();
}

}  // namespace

absl::StatusOr<BenchReport> BenchCommand(const BenchRequest& request) {
  ASSIGN_OR_RETURN(BenchConfig config, ReadBenchConfig(request.config, request.variables));
  if (request.framework) {
    ASSIGN_OR_RETURN(config.tests,
                     WithContext(TestsOfFramework(config, *request.framework), request.config));
  }
  if (request.dry_run) return ListTests(config);
  // Read first, since it may be this workspace's own results.
  std::vector<BenchResult> baseline;
  if (request.baseline) {
    ASSIGN_OR_RETURN(baseline, ReadBaseline(*request.baseline));
  }
  ASSIGN_OR_RETURN(const auto workspace, BenchWorkspace::Open(request.workspace));
  ASSIGN_OR_RETURN(const BenchCampaign campaign, RunCampaign(config, *workspace, request.force));

  std::vector<std::string> problems = campaign.problems;
  Json json = {{"ran", Json::array()}, {"skipped", Json::array()}, {"failed", Json::array()}};
  for (const BenchResult& result : campaign.results) {
    json[!result.ok() ? "failed" : result.stored ? "skipped" : "ran"].push_back(result.name);
  }
  if (const size_t failed = json["failed"].size(); failed > 0) {
    problems.push_back(absl::StrCat(failed, " of ", campaign.results.size(),
                                    " tests failed; their output is in ", *workspace / "logs"));
  }
  if (request.baseline) {
    const auto slowdowns = FindSlowdowns(campaign.results, baseline);
    if (!slowdowns.ok()) problems.emplace_back(slowdowns.status().message());
    json["slower"] = Json::array();
    for (const BenchSlowdown& slow : slowdowns.value_or(std::vector<BenchSlowdown>())) {
      json["slower"].push_back(slow.name);
      problems.push_back(absl::StrFormat(
          "%s is slower than its baseline: %.4g ms against %.4g ms, with noise of %.2g ms",
          slow.name, slow.median_ms, slow.baseline_ms, slow.noise_ms));
    }
  }

  const std::string markdown = *workspace / "report.md";
  const std::string html = *workspace / "report.html";
  RETURN_IF_ERROR(WriteFile(markdown, MarkdownReport(config, campaign.results)));
  RETURN_IF_ERROR(WriteFile(html, HtmlReport(config, campaign.results, campaign.history)));
  if (const absl::Status status = Upload(config, *workspace, campaign.results); !status.ok()) {
    problems.push_back(absl::StrCat("the upload failed: ", status.message()));
  }
  json["results"] = *workspace / kResultsFile;
  json["markdown"] = markdown;
  json["html"] = html;
  return BenchReport{
      absl::StrCat(TerminalReport(config, campaign.results), "Reports: ", html, " and report.md\n"),
      Dump(json), problems.empty() ? absl::OkStatus() : Invalid(absl::StrJoin(problems, "\n"))};
}

}  // namespace thimble
