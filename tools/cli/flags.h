// The kinds of flag that our programs have, and the flags of `run`. A bad value throws CLI11's
// ValidationError, which ParseFlags catches.
#pragma once

#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "tools/cli/run.h"

namespace thimble {

// Decimal only: CLI11's own conversion would read 010 as eight.
template <typename T>
T ParseNumber(const std::string& flag, std::string_view text, T low, T high) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !(value >= low && value <= high)) {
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
                 const std::string& help, const std::function<void(const std::string&)>& add);
void AddDims(CLI::App& command, const std::string& flag, DimValues& dims, const std::string& help);
CLI::Option* AddPath(CLI::App& command, const std::string& flag, std::optional<std::string>& path,
                     const std::string& help, const std::string& spelling = "FILE.npz");

CLI::Option* AddBudget(CLI::App& command, std::optional<int64_t>& bytes);
void AddSpillDir(CLI::App& command, std::optional<std::string>& folder);
void AddDump(CLI::App& command, std::optional<std::string>& config);
// Any of these flags sets `swap`, whose log then goes to stderr.
void DescribeSwaps(CLI::App& command, std::optional<SwapOptions>& swap);

// The model, its inputs, and the flags of `run` that shape its plan.
void DescribeSetup(CLI::App& command, RunRequest& run, const std::string& model_help);
void DescribeRun(CLI::App& command, RunRequest& run, const std::string& model_help);

// The answer to --help or --version, if that is what was asked for. Every error is one of usage.
absl::StatusOr<std::optional<std::string>> ParseFlags(CLI::App& app, int argc,
                                                      const char* const* argv);

}  // namespace thimble
