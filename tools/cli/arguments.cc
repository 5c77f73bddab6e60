#include "tools/cli/arguments.h"

#include <algorithm>
#include <charconv>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/cpu/cpu_device.h"
#include "ir/status.h"
#include "passes/pipeline.h"

namespace thimble {
namespace {

using Words = std::vector<std::string>;

// The time of each run is kept.
constexpr int kMaxRepeats = 100'000'000;

// Decimal only: CLI11's own conversion would read 010 as eight.
template <typename T>
T ParseNumber(const std::string& flag, std::string_view text, T low, T high) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < low || value > high) {
    throw CLI::ValidationError(
        flag, absl::StrCat("expected a number from ", low, " to ", high, ", but got '", text, "'"));
  }
  return value;
}

template <typename T>
CLI::Option* AddNumber(CLI::App& command, const std::string& flag, T& value, T low, T high,
                       const std::string& help) {
  const auto parse = [=, &value](const std::string& text) {
    value = ParseNumber(flag, text, low, high);
  };
  return command.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

// A flag that may be given many times, with one word each time.
void AddRepeated(CLI::App& command, const std::string& flag, const std::string& spelling,
                 const std::string& help, const std::function<void(const std::string&)>& add) {
  const auto add_all = [add](const Words& words) { std::ranges::for_each(words, add); };
  command.add_option_function<Words>(flag, add_all, help)
      ->allow_extra_args(false)
      ->type_name(spelling);
}

void AddDims(CLI::App& command, const std::string& flag, DimValues& dims, const std::string& help) {
  AddRepeated(command, flag, "NAME=N", help, [flag, &dims](const std::string& word) {
    const size_t equals = word.rfind('=');
    if (equals == 0 || equals == std::string::npos) {
      throw CLI::ValidationError(flag, absl::StrCat("expected NAME=N, but got '", word, "'"));
    }
    const std::string name = word.substr(0, equals);
    const auto value = ParseNumber<int64_t>(flag, word.substr(equals + 1), 0, kMaxSymbolValue);
    if (!dims.emplace(name, value).second) {
      throw CLI::ValidationError(flag, absl::StrCat("'", name, "' is given twice"));
    }
  });
}

void AddPath(CLI::App& command, const std::string& flag, std::optional<std::string>& path,
             const std::string& help) {
  command
      .add_option_function<std::string>(
          flag, [&path](const std::string& word) { path = word; }, help)
      ->type_name("FILE.npz");
}

void Describe(CLI::App& command, RunRequest& run) {
  InputRequest& inputs = run.inputs;
  command.add_option("MODEL", run.model, "An ONNX file")->required()->type_name("");
  AddRepeated(command, "--input", "NAME=FILE", "One input, from a .npy file or an ONNX .pb tensor",
              [&inputs](const std::string& word) {
                if (word.find('=', 1) == std::string::npos || word.ends_with('=')) {
                  throw CLI::ValidationError(
                      "--input", absl::StrCat("expected NAME=FILE, but got '", word, "'"));
                }
                inputs.files.push_back(word);
              });
  AddPath(command, "--inputs", inputs.archive, "Inputs by name");
  CLI::Option* random =
      command.add_flag("--random-inputs", inputs.random, "Make up the inputs that no file gives");
  AddNumber(command, "--seed", inputs.seed, uint64_t{0}, ~uint64_t{0},
            "The seed of the random inputs (default: 0)")
      ->needs(random);
  AddPath(command, "--output", run.output, "Save the outputs by name, in place of a summary");
  AddDims(command, "--dim", inputs.dims, "Fix a symbolic dimension (default: as in the inputs)");
  AddDims(command, "--max-dim", inputs.max_dims, "Keep a dimension symbolic, up to a bound");
  command.add_option("--device", run.device, "Where to run; see `thimble devices` (default: cpu)")
      ->type_name("NAME");
  AddNumber(command, "--threads", run.threads, 1, kMaxThreads,
            "Threads to use (default: the cores that this process may use)");
  AddNumber(command, "--repeat", run.repeat, 0, kMaxRepeats, "Time N runs after the first");
  command.add_flag("--profile", run.profile,
                   "List each step with its ONNX nodes, time and GFLOP/s");
}

void Describe(CLI::App& command, InspectRequest& inspect) {
  command.add_option("FILE", inspect.model, "An ONNX file")->required()->type_name("");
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
  CLI::App app("Compiles ONNX models ahead of time, and runs them.", "thimble");
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", absl::StrCat("thimble ", Version()));
  app.require_subcommand(0, 1);
  AddCommand<RunRequest>(app, arguments, "run", "Compile a model and run it");
  AddCommand<InspectRequest>(app, arguments, "inspect",
                             "Show a model's inputs, outputs, ops, FLOPs and weights");
  AddCommand<OptRequest>(app, arguments, "opt", "Print the IR as text after the named passes");
  AddCommand<DevicesRequest>(app, arguments, "devices", "List the devices that can run models");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Arguments{PrintRequest{app.help()}};
  } catch (const CLI::CallForVersion& version) {
    return Arguments{PrintRequest{absl::StrCat(version.what(), "\n")}};
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    // Some of CLI11's messages start with the program's name, which the caller adds too.
    return Invalid(absl::StripPrefix(error.what(), "thimble: "), "\nSee `thimble ",
                   commands.empty() ? "" : commands.front()->get_name() + " ", "--help`.");
  }
  if (app.get_subcommands().empty()) return Invalid("expected a command\n\n", app.help());
  return arguments;
}

}  // namespace thimble
