#include "tools/cli/arguments.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "backends/cpu/cpu_device.h"
#include "ir/status.h"
#include "passes/pipeline.h"
#include "tools/cli/flags.h"
#include "tools/cli/train_flags.h"

namespace thimble {
namespace {

void Describe(CLI::App& command, RunRequest& run) {
  DescribeRun(command, run, "An ONNX file, or an exported executable: its .bin, .json or folder");
  DescribeSwaps(command, run.swap);
}

void Describe(CLI::App& command, CompileRequest& compile) {
  command.add_option("MODEL", compile.model, "An ONNX file")->required()->type_name("");
  CLI::Option* executable = AddPath(command, "--executable-dir", compile.executable_dir,
                                    "Write the plan and its metadata here", "FOLDER");
  CLI::Option* weights = AddPath(command, "--weights-dir", compile.weights_dir,
                                 "Write the packed weights here", "FOLDER");
  command
      .add_option("--target", compile.target, "What to compile for: cpu or opencl (default: cpu)")
      ->type_name("NAME");
  AddDims(command, "--dim", compile.dims, "Fix a symbolic dimension");
  AddDims(command, "--max-dim", compile.max_dims, "Bound a symbolic dimension");
  AddRepeated(
      command, "--state", "INPUT=OUTPUT", "Keep an output as an input of the next run",
      [&compile](const std::string& word) {
        const size_t equals = word.find('=');
        if (equals == std::string::npos ||
            !compile.state.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
          throw CLI::ValidationError(
              "--state",
              absl::StrCat("expected INPUT=OUTPUT, once for each input, but got '", word, "'"));
        }
      });
  CLI::Option* budget = AddBudget(command, compile.memory_budget);
  AddNumber(command, "--threads", compile.threads, 1, kMaxThreads,
            "The most threads within that budget (default: the cores that this process may use)")
      ->needs(budget);
  AddPath(command, "--for", compile.for_executable,
          "Compile nothing, and pack the weights for this earlier executable", "EXECUTABLE")
      ->needs(weights)
      ->excludes(executable)
      ->excludes(budget)
      ->excludes("--state")
      ->excludes("--dim")
      ->excludes("--max-dim");
  DescribeSwaps(command, compile.swap);
  command.parse_complete_callback([&compile] {
    if (!compile.executable_dir && !compile.weights_dir) {
      throw CLI::ValidationError("expected --executable-dir, --weights-dir or both");
    }
  });
}

void Describe(CLI::App& command, PlanRequest& plan) {
  DescribeRun(command, plan.run, "An ONNX file");
  DescribeSwaps(command, plan.run.swap);
  AddPath(command, "--html", plan.html, "Draw the plan, and the time at other budgets",
          "FILE.html");
}

void DescribeTolerance(CLI::App& command, Tolerance& tolerance, const std::string& usual_relative,
                       const std::string& usual_absolute) {
  const auto add = [&](const std::string& flag, std::optional<double>& limit,
                       const std::string& help) {
    const auto parse = [flag, &limit](const std::string& text) {
      limit = ParseNumber(flag, text, 0.0, std::numeric_limits<double>::max());
    };
    command.add_option_function<std::string>(flag, parse, help)->type_name("X");
  };
  add("--rtol", tolerance.relative,
      "The error that a float may have, relative to its reference or to the root mean square of "
      "that tensor, whichever is larger (default for f32: " +
          usual_relative + ")");
  add("--atol", tolerance.absolute,
      "The error that any element may have beyond that (default for f32: " + usual_absolute + ")");
}

void Describe(CLI::App& command, DiffRequest& diff) {
  command.add_option("A", diff.a, "A dump, or a .npz file of tensors by ONNX name")
      ->required()
      ->type_name("");
  command.add_option("B", diff.b, "Another, which is the reference")->required()->type_name("");
  DescribeTolerance(command, diff.tolerance, "1e-3", "1e-6");
  AddPath(command, "--html", diff.html, "Plot the errors along the graph", "FILE.html");
}

void Describe(CLI::App& command, CheckRequest& check) {
  DescribeSetup(command, check.run, "An ONNX file, or the folder of a reproducer");
  DescribeTolerance(command, check.tolerance, "1e-4", "1e-7");
  CLI::Option* folder =
      AddPath(command, "--reproducer", check.reproducer,
              "Where to write a small graph that shows a fault (default: NAME.repro)", "FOLDER");
  command.add_flag("--no-reproducer", check.no_reproducer, "Write none")->excludes(folder);
}

void Describe(CLI::App& command, DatasetRequest& dataset) {
  command.add_option("MODEL", dataset.model, "An ONNX file")->required()->type_name("");
  AddPath(command, "--inputs", dataset.inputs, "Inputs by name; the first axis counts items")
      ->required();
  AddPath(command, "--labels", dataset.labels, "An array of targets to include, for `train`",
          "KEY");
  AddNumber(command, "--count", dataset.count, int64_t{1}, std::numeric_limits<int64_t>::max(),
            "How many items to export")
      ->required();
  AddPath(command, "--output", dataset.output, "The dataset to write", "FILE.bin")->required();
  AddPath(command, "--metadata", dataset.metadata,
          "An executable's metadata, which the model and the items must fit", "FILE.json");
}

void Describe(CLI::App& command, TrainRequest& train) { DescribeTrain(command, train); }

void Describe(CLI::App& command, InspectRequest& inspect) {
  command.add_option("FILE", inspect.model, "An ONNX file, or an exported file or its folder")
      ->required()
      ->type_name("");
  command.add_flag("--verify", inspect.verify, "Check all data of an export against its checksums");
  AddPath(command, "--weights", inspect.weights, "Check that these weights fit the executable",
          "PATH");
  AddDims(command, "--dim", inspect.dims, "Fix a symbolic dimension for the count of FLOPs");
}

void Describe(CLI::App& command, OptRequest& opt) {
  command.add_option("FILE", opt.file, "An ONNX file, or text that opt has printed")
      ->required()
      ->type_name("");
  AddRepeated(command, "--passes", "A,B", "The passes to run, in order (default: none)",
              [&opt](const std::string& list) {
                for (const std::string_view name : absl::StrSplit(list, ',', absl::SkipEmpty())) {
                  if (name == "default") {
                    std::ranges::copy(DefaultPipeline(), std::back_inserter(opt.passes));
                  } else if (std::ranges::count(AllPasses(), name, &Pass::name) > 0) {
                    opt.passes.emplace_back(name);
                  } else {
                    throw CLI::ValidationError("--passes",
                                               absl::StrCat("there is no pass '", name, "'"));
                  }
                }
              });
  AddNumber(command, "--stop-after", opt.stop_after, 0, std::numeric_limits<int>::max(),
            "Run only the first N of the passes");
  AddDims(command, "--dim", opt.dims, "Fix a symbolic dimension of an ONNX file");

  std::string passes = "PASSES:\n";
  for (const Pass& pass : AllPasses()) {
    absl::StrAppendFormat(&passes, "  %-28s%s\n", pass.name, pass.description);
  }
  absl::StrAppendFormat(&passes, "  %-28s%s", "default", "The whole pipeline, as run uses it");
  command.footer(passes);
}

void Describe(CLI::App& command, BenchRequest& bench) {
  command.add_option("CONFIG", bench.config, "A YAML file of tests")->required()->type_name("");
  command.add_option("--workspace", bench.workspace, "Where logs, results and reports are kept")
      ->required()
      ->type_name("FOLDER");
  command.add_option("--framework", bench.framework, "Run only this framework's tests")
      ->type_name("NAME");
  command.add_flag("--force", bench.force, "Also run the tests that the tracker has as done");
  AddPath(command, "--baseline", bench.baseline,
          "Fail on a slowdown from these results, or from this workspace's", "PATH");
  AddRepeated(command, "--set", "NAME=VALUE", "Set one of the file's variables",
              [&bench](const std::string& word) {
                const size_t equals = word.find('=');
                if (equals == 0 || equals == std::string::npos) {
                  throw CLI::ValidationError(
                      "--set", absl::StrCat("expected NAME=VALUE, but got '", word, "'"));
                }
                bench.variables[word.substr(0, equals)] = word.substr(equals + 1);
              });
  command.add_flag("--dry-run", bench.dry_run, "Only check the file and list its tests");
}

void Describe(CLI::App&, DevicesRequest&) {}

// Choosing the command makes `request` that of `arguments`.
template <typename Request>
void AddCommand(CLI::App& app, Arguments& arguments, const std::string& name,
                const std::string& help) {
  const auto request = std::make_shared<Request>();
  CLI::App& command = *app.add_subcommand(name, help);
  Describe(command, *request);
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.callback([request, &arguments] { arguments.request = *request; });
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Compiles ONNX models ahead of time, and runs and trains them.", "thimble");
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", absl::StrCat("thimble ", Version()));
  app.require_subcommand(0, 1);
  AddCommand<RunRequest>(app, arguments, "run", "Run a model or an exported executable");
  AddCommand<CompileRequest>(app, arguments, "compile", "Compile a model and export it");
  AddCommand<DatasetRequest>(app, arguments, "dataset",
                             "Check and export items for a model's inputs");
  AddCommand<TrainRequest>(app, arguments, "train", "Train or fine-tune a model");
  AddCommand<PlanRequest>(app, arguments, "plan",
                          "Show the memory that `run` would use with these flags");
  AddCommand<DiffRequest>(app, arguments, "diff", "Find where two dumps first differ");
  AddCommand<CheckRequest>(app, arguments, "check",
                           "Check each step of a run against the reference evaluator");
  AddCommand<InspectRequest>(app, arguments, "inspect", "Describe a model or an exported file");
  AddCommand<OptRequest>(app, arguments, "opt", "Print the IR as text after the named passes");
  AddCommand<BenchRequest>(app, arguments, "bench", "Measure Thimble beside other frameworks");
  AddCommand<DevicesRequest>(app, arguments, "devices", "List the devices that can run models");

  ASSIGN_OR_RETURN(const std::optional<std::string> answer, ParseFlags(app, argc, argv));
  if (answer) return Arguments{PrintRequest{*answer}};
  if (app.get_subcommands().empty()) return Invalid("expected a command\n\n", app.help());
  return arguments;
}

}  // namespace thimble
