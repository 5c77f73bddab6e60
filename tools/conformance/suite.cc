#include "tools/conformance/suite.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "ir/io/file.h"
#include "ir/onnx/import.h"
#include "ir/status.h"
#include "tools/conformance/case_files.h"
#include "tools/conformance/draws.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

// Those of the standard's own runner.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;
constexpr double kNoisyTolerance = 1e-6;

absl::StatusOr<std::string> ReadFileNamedBy(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr) return Invalid(variable, " is not set");
  return ReadFile(path);
}

absl::Status Compare(const Tensor& actual, const Tensor& expected, double absolute) {
  if (actual.type() != expected.type()) {
    return absl::DataLossError(absl::StrCat(actual.type(), " instead of ", expected.type()));
  }
  if (actual == expected) return absl::OkStatus();
  if (!IsFloat(actual.dtype()) && !IsCompact(actual.dtype()))
    return absl::DataLossError("the integers differ");
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual.GetAsDouble(i);
    const double want = expected.GetAsDouble(i);
    const bool close = std::isfinite(want)
                           ? std::abs(got - want) <= absolute + kRelativeTolerance * std::abs(want)
                           : got == want || (std::isnan(got) && std::isnan(want));
    if (!close) {
      return absl::DataLossError(absl::StrCat("element ", i, " is ", got, " instead of ", want));
    }
  }
  return absl::OkStatus();
}

absl::Status RunDataSet(const fs::path& folder, const ModelRunner& run) {
  const std::string model = folder.parent_path() / "model.onnx";
  ASSIGN_OR_RETURN(const OnnxModelInfo info, ReadOnnxInfo(model));
  const absl::StatusOr<TensorMap> inputs = ReadCaseFiles(folder / "input_", info.inputs);
  if (!inputs.ok()) {
    // No caller could pass a string either, so the model itself must be refused.
    RETURN_IF_ERROR(ImportOnnx(model).status());
    return absl::DataLossError(inputs.status().message());
  }
  const std::string name = folder.parent_path().filename();
  if (ExpectsParticularDraws(name)) return CheckDistribution(model, *inputs, run);
  const double absolute = ExpectsRoundingNoise(name) ? kNoisyTolerance : kAbsoluteTolerance;
  ASSIGN_OR_RETURN(const TensorMap actual, run(model, *inputs));
  const absl::StatusOr<TensorMap> expected = ReadCaseFiles(folder / "output_", info.outputs);
  if (!expected.ok()) return absl::DataLossError(expected.status().message());
  if (!std::ranges::equal(actual | std::views::keys, *expected | std::views::keys)) {
    return absl::DataLossError("the outputs have other names");
  }
  for (const auto& [output, tensor] : *expected) {
    RETURN_IF_ERROR(WithContext(Compare(actual.at(output), tensor, absolute),
                                absl::StrCat("output '", output, "'")));
  }
  return absl::OkStatus();
}

absl::Status RunCase(const fs::path& folder, const ModelRunner& run) {
  for (int set = 0;; ++set) {
    const fs::path data = folder / absl::StrCat("test_data_set_", set);
    if (!fs::exists(data)) return set > 0 ? absl::OkStatus() : absl::NotFoundError("no data");
    RETURN_IF_ERROR(RunDataSet(data, run));
  }
}

std::string Text(const absl::Status& status) {
  return absl::StrCat(absl::StatusCodeToString(status.code()), ": ", status.message());
}

// Such as `node/test_abs`.
std::set<std::string> CaseNames(const fs::path& root) {
  std::set<std::string> names;
  for (const char* group : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(root / group)) {
      names.insert(group / entry.path().filename());
    }
  }
  return names;
}

bool IsChosen(const std::string& name) {
  const char* chosen = std::getenv("CONFORMANCE_CASES");
  const std::vector<std::string_view> words = absl::StrSplit(chosen != nullptr ? chosen : "", ',');
  return std::ranges::any_of(words, [&](auto word) { return absl::StrContains(name, word); });
}

}  // namespace

bool ExpectsRoundingNoise(std::string_view name) { return name.starts_with("test_dft_inverse"); }

absl::StatusOr<SuiteResults> RunCases(const ModelRunner& run, Part part) {
  ASSIGN_OR_RETURN(const std::string location, ReadFileNamedBy("ONNX_TESTDATA_LOCATION"));
  SuiteResults results = {std::string(absl::StripAsciiWhitespace(location))};
  for (int position = 0; const std::string& name : CaseNames(results.root)) {
    if (!IsChosen(name) || position++ % part.count != part.index) continue;
    results.cases[name] = RunCase(fs::path(results.root) / name, run);
  }
  return results;
}

void ExpectAsListed(const absl::StatusOr<SuiteResults>& results) {
  const absl::StatusOr<std::string> list = ReadFileNamedBy("UNSUPPORTED_LIST");
  ASSERT_TRUE(results.ok()) << results.status();
  ASSERT_TRUE(list.ok()) << list.status();
  const std::set<std::string> cases = CaseNames(results->root);
  ASSERT_FALSE(cases.empty());

  std::set<std::string_view> listed;
  for (const std::string_view line : absl::StrSplit(*list, '\n', absl::SkipEmpty())) {
    if (line.starts_with('#')) continue;
    EXPECT_TRUE(listed.insert(line).second) << line << " is listed twice";
    EXPECT_TRUE(cases.contains(std::string(line))) << line << " is listed, but is no test";
  }
  int passed = 0;
  for (const auto& [name, status] : results->cases) {
    passed += static_cast<int>(status.ok());
    if (!listed.contains(name)) {
      if (!status.ok()) ADD_FAILURE() << name << " fails: " << Text(status);
    } else if (status.ok()) {
      ADD_FAILURE() << name << " passes: run tools/conformance/update";
    } else if (!absl::IsUnimplemented(status)) {
      ADD_FAILURE() << name << " must be refused as unsupported, but gives: " << Text(status);
    }
  }
  std::cout << passed << " of " << results->cases.size() << " cases pass\n";
}

}  // namespace thimble
