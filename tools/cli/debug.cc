#include "tools/cli/debug.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "exporter/paths.h"
#include "ir/io/atomic_file.h"
#include "ir/status.h"
#include "tools/cli/debug_report.h"

namespace thimble {
namespace {

std::string ShellWord(const std::string& word) {
  const bool is_plain = std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./=:").find(c) != std::string_view::npos;
  });
  return is_plain ? word : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

// It has the flags that shape the plan or the verdict.
std::string CommandFor(const std::string& reproducer, const CheckRequest& request) {
  const RunRequest& run = request.run;
  std::string command =
      "thimble check " + ShellWord(reproducer.starts_with('-') ? "./" + reproducer : reproducer);
  const auto add = [&](std::string_view flag, const absl::AlphaNum& value) {
    absl::StrAppend(&command, " ", flag, " ", ShellWord(absl::StrCat(value)));
  };
  if (run.device != "cpu") add("--device", run.device);
  if (run.threads != 0) add("--threads", run.threads);
  if (run.memory_budget) add("--memory-budget", *run.memory_budget);
  for (const auto& [name, bound] : run.inputs.max_dims) {
    add("--max-dim", absl::StrCat(name, "=", bound));
  }
  if (request.tolerance.relative) add("--rtol", *request.tolerance.relative);
  if (request.tolerance.absolute) add("--atol", *request.tolerance.absolute);
  return command;
}

absl::StatusOr<CheckReport> RunCheck(const CheckRequest& request) {
  const RunRequest& run = request.run;
  RETURN_IF_ERROR(CheckSpillDir(run.spill_dir));
  ASSIGN_OR_RETURN(const auto device, OpenDevice(run.device));
  CheckOptions options = {.compile = {device, run.inputs.dims, run.inputs.max_dims},
                          .threads = run.threads,
                          .tolerance = request.tolerance,
                          .reproducer = request.reproducer.value_or("")};
  options.compile.spill_dir = run.spill_dir.value_or("");
  if (run.memory_budget) {
    ASSIGN_OR_RETURN(options.compile.memory_budget, BudgetOf(run));
  }

  std::error_code ignored;
  if (std::filesystem::is_directory(run.model, ignored)) {
    if (run.inputs.archive || !run.inputs.files.empty() || run.inputs.random) {
      return Invalid(run.model, ": expected an ONNX file, as a reproducer has its own inputs");
    }
    return CheckReproducer(run.model, options);
  }
  if (IsExport(run.model)) {
    return Invalid(run.model, ": is already compiled, but an ONNX file was expected");
  }
  if (!request.reproducer && !request.no_reproducer) {
    options.reproducer = std::filesystem::path(run.model).stem().string() + ".repro";
  }
  ASSIGN_OR_RETURN(const Model model, Model::Load(run.model));
  ASSIGN_OR_RETURN(const TensorMap inputs, GatherInputs(model.inputs(), run.inputs));
  return Check(model, inputs, options);
}

}  // namespace

absl::StatusOr<Comparison> DiffCommand(const DiffRequest& request) {
  std::unique_ptr<AtomicFile> page;
  if (request.html) {
    RETURN_IF_ERROR(CheckOutputIsNoSource(*request.html, {request.a, request.b}));
    ASSIGN_OR_RETURN(page, AtomicFile::Create(*request.html));
  }
  ASSIGN_OR_RETURN(const DiffReport report, Diff(request.a, request.b, request.tolerance));
  if (page != nullptr) {
    RETURN_IF_ERROR(page->Write(0, ToHtml(report)));
    RETURN_IF_ERROR(page->Commit());
  }
  return Comparison{
      ToText(report), ToJson(report),
      report.first_divergence ? Invalid(request.a, " differs from ", request.b) : absl::OkStatus()};
}

absl::StatusOr<Comparison> CheckCommand(const CheckRequest& request) {
  ASSIGN_OR_RETURN(const CheckReport report, RunCheck(request));
  const std::optional<Fault>& fault = report.first_divergence;
  const std::string command =
      fault && !fault->reproducer.empty() ? CommandFor(fault->reproducer, request) : "";
  return Comparison{ToText(report, command), ToJson(report, command),
                    fault ? Invalid(request.run.model, ": the plan differs from the reference")
                          : absl::OkStatus()};
}

}  // namespace thimble
