#include "tools/conformance/suite.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "ir/io/file.h"
#include "ir/io/tensor_file.h"
#include "ir/onnx/import.h"
#include "ir/status.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

// Those of the standard's own runner.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;

absl::StatusOr<std::string> ReadFileNamedBy(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr) return Invalid(variable, " is not set");
  return ReadFile(path);
}

// `prefix`0.pb, `prefix`1.pb and so on.
absl::StatusOr<std::vector<Tensor>> ReadTensors(const fs::path& folder, std::string_view prefix) {
  std::vector<Tensor> tensors;
  while (true) {
    const fs::path path = folder / absl::StrCat(prefix, tensors.size(), ".pb");
    if (!fs::exists(path)) return tensors;
    ASSIGN_OR_RETURN(tensors.emplace_back(), ReadTensorFile(path));
  }
}

absl::Status Compare(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) {
    return absl::DataLossError(absl::StrCat(actual.type(), " instead of ", expected.type()));
  }
  if (actual == expected) return absl::OkStatus();
  if (!IsFloat(actual.dtype())) return absl::DataLossError("the integers differ");
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual.GetAsDouble(i);
    const double want = expected.GetAsDouble(i);
    const bool close =
        std::isfinite(want)
            ? std::abs(got - want) <= kAbsoluteTolerance + kRelativeTolerance * std::abs(want)
            : got == want || (std::isnan(got) && std::isnan(want));
    if (!close) {
      return absl::DataLossError(absl::StrCat("element ", i, " is ", got, " instead of ", want));
    }
  }
  return absl::OkStatus();
}

absl::Status RunDataSet(const fs::path& folder, const ModelRunner& run) {
  const std::string model = folder.parent_path() / "model.onnx";
  const absl::StatusOr<std::vector<Tensor>> inputs = ReadTensors(folder, "input_");
  if (!inputs.ok()) {
    // No caller could pass a string or a sequence either, so the model itself must be refused.
    RETURN_IF_ERROR(ImportOnnx(model).status());
    return absl::DataLossError(inputs.status().message());
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> actual, run(model, *inputs));
  const absl::StatusOr<std::vector<Tensor>> expected = ReadTensors(folder, "output_");
  if (!expected.ok()) return absl::DataLossError(expected.status().message());
  if (actual.size() != expected->size()) return absl::DataLossError("wrong number of outputs");
  for (size_t i = 0; i < actual.size(); ++i) {
    RETURN_IF_ERROR(WithContext(Compare(actual[i], (*expected)[i]), absl::StrCat("output ", i)));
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

}  // namespace

void RunConformanceSuite(const ModelRunner& run, Part part) {
  const absl::StatusOr<std::string> location = ReadFileNamedBy("ONNX_TESTDATA_LOCATION");
  const absl::StatusOr<std::string> list = ReadFileNamedBy("UNSUPPORTED_LIST");
  ASSERT_TRUE(location.ok()) << location.status();
  ASSERT_TRUE(list.ok()) << list.status();
  const fs::path root = absl::StripAsciiWhitespace(*location);
  const std::set<std::string> cases = CaseNames(root);
  ASSERT_FALSE(cases.empty());

  std::set<std::string_view> listed;
  for (const std::string_view line : absl::StrSplit(*list, '\n', absl::SkipEmpty())) {
    if (line.starts_with('#')) continue;
    EXPECT_TRUE(listed.insert(line).second) << line << " is listed twice";
    EXPECT_TRUE(cases.contains(std::string(line))) << line << " is listed, but is no test";
  }
  int passed = 0;
  int tried = 0;
  for (int position = 0; const std::string& name : cases) {
    if (position++ % part.count != part.index) continue;
    ++tried;
    const absl::Status status = RunCase(root / name, run);
    passed += static_cast<int>(status.ok());
    if (!listed.contains(name)) {
      if (!status.ok()) ADD_FAILURE() << name << " fails: " << Text(status);
    } else if (status.ok()) {
      ADD_FAILURE() << name << " passes: take it out of unsupported.txt";
    } else if (!absl::IsUnimplemented(status)) {
      ADD_FAILURE() << name << " must be refused as unsupported, but gives: " << Text(status);
    }
  }
  std::cout << passed << " of " << tried << " cases pass\n";
}

}  // namespace thimble
