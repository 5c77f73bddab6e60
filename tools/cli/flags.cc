#include "tools/cli/flags.h"

#include <algorithm>
#include <iostream>
#include <limits>
#include <vector>

#include "absl/strings/strip.h"
#include "backends/cpu/cpu_device.h"
#include "ir/io/byte_count.h"
#include "ir/status.h"

namespace thimble {
namespace {

using Words = std::vector<std::string>;

// The time of each run is kept.
constexpr int kMaxRepeats = 100'000'000;
constexpr double kMaxSeconds = 1e6;

void AddSeconds(CLI::App& command, const std::string& flag, const std::string& help,
                const std::function<void(double)>& set) {
  const auto parse = [=](const std::string& text) {
    set(ParseNumber(flag, text, 0.0, kMaxSeconds));
  };
  command.add_option_function<std::string>(flag, parse, help)
      ->type_name("SECONDS")
      ->needs("--repeat");
}

}  // namespace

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

CLI::Option* AddPath(CLI::App& command, const std::string& flag, std::optional<std::string>& path,
                     const std::string& help, const std::string& spelling) {
  const auto set = [flag, &path](const std::string& word) {
    if (word.empty()) throw CLI::ValidationError(flag, "expected a path");
    path = word;
  };
  return command.add_option_function<std::string>(flag, set, help)->type_name(spelling);
}

CLI::Option* AddBudget(CLI::App& command, std::optional<int64_t>& bytes) {
  const auto set = [&bytes](const std::string& word) {
    bytes = ParseBytes(word);
    if (bytes) return;
    throw CLI::ValidationError(
        "--memory-budget",
        absl::StrCat("expected a size such as 64MiB or 1.5GB, but got '", word, "'"));
  };
  return command
      .add_option_function<std::string>(
          "--memory-budget", set,
          "The most resident memory of the whole process, or on OpenCL the most device memory")
      ->type_name("SIZE");
}

void AddSpillDir(CLI::App& command, std::optional<std::string>& folder) {
  AddPath(command, "--spill-dir", folder,
          "Where to keep what does not fit (default: a temporary folder on a disk)", "FOLDER");
}

void AddDump(CLI::App& command, std::optional<std::string>& config) {
  AddPath(command, "--dump", config,
          "Save the tensors of the kernels as this file says (default: $THIMBLE_DUMP_CONFIG)",
          "CONFIG.json");
}

void DescribeSwaps(CLI::App& command, std::optional<SwapOptions>& swap) {
  using Word = const std::string&;
  const auto add = [&](Word flag, Word spelling, Word help,
                       const std::function<void(SwapOptions&, Word)>& set) {
    AddRepeated(command, flag, spelling, help, [set, &swap](Word word) {
      if (!swap) swap.emplace().log = [](std::string_view line) { std::cerr << line << "\n"; };
      set(*swap, word);
    });
    command.get_option(flag)->group("SWAPPING BY HAND");
  };
  const auto add_list = [&](Word flag, Word spelling, Word help, Words SwapOptions::* list) {
    add(flag, spelling, help, [list](SwapOptions& to, Word word) { (to.*list).push_back(word); });
  };
  const auto add_levels = [&](Word flag, int least, Word help, auto field) {
    add(flag, "LEVELS", help, [=](SwapOptions& to, Word word) {
      to.*field = ParseNumber(flag, word, least, std::numeric_limits<int>::max());
    });
  };
  add("--swap-tensors", "N", "Swap at most N tensors: 0 is off, and negative or `all` is all",
      [](SwapOptions& to, Word word) {
        constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
        to.tensors = word == "all" ? -1 : ParseNumber("--swap-tensors", word, -kMost, kMost);
      });
  add_list("--swap-from-op", "NODE", "Start at this node, not at the inputs",
           &SwapOptions::from_ops);
  add("--swap-from-scope", "PREFIX", "Start at the nodes whose names start so",
      [](SwapOptions& to, Word word) { to.from_scope = word; });
  add_list("--swap-scope", "PREFIX", "Swap only the results of such nodes", &SwapOptions::scopes);
  add_list("--swap-type", "OP", "Swap only the results of such ops", &SwapOptions::types);
  add_list("--no-swap-scope", "PREFIX", "Keep the results of such nodes", &SwapOptions::no_scopes);
  add_list("--no-swap-type", "OP", "Keep the results of such ops", &SwapOptions::no_types);
  add_levels("--swap-min-ahead", 1, "Start a swap-in at least this early (default: 1)",
             &SwapOptions::min_ahead);
  add_levels("--swap-max-ahead", 1, "And at most this early (default: 10000)",
             &SwapOptions::max_ahead);
  add("--swap-trigger", "RULE", "What starts a swap-in: chain-rule (default) or direct-order",
      [](SwapOptions& to, Word word) {
        if (word != "chain-rule" && word != "direct-order") {
          throw CLI::ValidationError("--swap-trigger",
                                     "expected chain-rule or direct-order, but got '" + word + "'");
        }
        to.trigger = word == "chain-rule" ? SwapOptions::Trigger::kChainRule
                                          : SwapOptions::Trigger::kDirectOrder;
      });
  add_levels("--swap-share-within", 0, "Consumers this close share one swap-in",
             &SwapOptions::share_within);
  add_levels("--swap-branches", 0, "Also swap forward branches that are longer than this",
             &SwapOptions::branches);
}

void DescribeSetup(CLI::App& command, RunRequest& run, const std::string& model_help) {
  InputRequest& inputs = run.inputs;
  command.add_option("MODEL", run.model, model_help)->required()->type_name("");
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
  AddDims(command, "--dim", inputs.dims, "Fix a symbolic dimension (default: as in the inputs)");
  AddDims(command, "--max-dim", inputs.max_dims, "Keep a dimension symbolic, up to a bound");
  command.add_option("--device", run.device, "Where to run; see `thimble devices` (default: cpu)")
      ->type_name("NAME");
  AddNumber(command, "--threads", run.threads, 1, kMaxThreads,
            "Threads to use (default: the cores that this process may use)");
  AddBudget(command, run.memory_budget);
  AddSpillDir(command, run.spill_dir);
}

void DescribeRun(CLI::App& command, RunRequest& run, const std::string& model_help) {
  DescribeSetup(command, run, model_help);
  AddPath(command, "--weights", run.weights,
          "An export's weights file or its folder (default: beside the executable)", "PATH");
  command.add_flag("--verify", run.verify,
                   "Check all of an export's weights against their checksums");
  AddPath(command, "--dataset", run.dataset, "Run each item of an exported dataset", "FILE.bin");
  AddPath(command, "--output", run.output, "Save the outputs by name, in place of a summary");
  AddNumber(command, "--repeat", run.repeat, 0, kMaxRepeats, "Time N runs after the first");
  AddSeconds(command, "--warmup", "Run untimed for this long before the repeats",
             [&run](double seconds) { run.warmup = seconds; });
  AddSeconds(command, "--time-limit", "End the repeats early once they have taken this long",
             [&run](double seconds) { run.time_limit = seconds; });
  AddNumber(command, "--turns", run.turns, 1, kMaxRepeats,
            "For a harness: split the time limit into N, and wait for SIGCONT before each");
  command.get_option("--turns")->needs("--time-limit");
  command.add_flag("--profile", run.profile,
                   "List each step with its ONNX nodes, time and GFLOP/s");
  AddDump(command, run.dump);
}

absl::StatusOr<std::optional<std::string>> ParseFlags(CLI::App& app, int argc,
                                                      const char* const* argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::CallForVersion& version) {
    return absl::StrCat(version.what(), "\n");
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    // Some of CLI11's messages start with the program's name, which the caller adds too.
    return Invalid(absl::StripPrefix(error.what(), app.get_name() + ": "), "\nSee `",
                   app.get_name(), " ", commands.empty() ? "" : commands.front()->get_name() + " ",
                   "--help`.");
  }
  return std::nullopt;
}

}  // namespace thimble
