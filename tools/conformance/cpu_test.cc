#include <cstdlib>
#include <filesystem>

#include "gtest/gtest.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "tools/conformance/device_checks.h"
#include "tools/conformance/report.h"

namespace thimble {
namespace {

TEST(Conformance, OptimisedOnTheCpuAndAsThePageSays) {
  const absl::StatusOr<SuiteResults> results = RunCasesOn(OpenDevice("cpu").value());
  ASSERT_EQ(results.status(), absl::OkStatus());
  const bool is_whole = std::getenv("CONFORMANCE_CASES") == nullptr;
  const std::string page = OpsPage(*results).value();
  if (const char* checkout = std::getenv("CONFORMANCE_REWRITE"); checkout != nullptr && is_whole) {
    const std::filesystem::path root = checkout;
    ASSERT_EQ(WriteFile(root / "docs/ops.md", page), absl::OkStatus());
    ASSERT_EQ(WriteFile(root / "tools/conformance/unsupported.txt", UnsupportedList(*results)),
              absl::OkStatus());
  }
  ExpectAsListed(results);
  EXPECT_TRUE(!is_whole || ReadFile("docs/ops.md").value() == page)
      << "docs/ops.md is out of date: run tools/conformance/update";
}

TEST(RandomGraphs, AgreeWithTheEvaluatorOnTheCpu) {
  const std::shared_ptr<const Device> device = OpenDevice("cpu").value();
  for (int seed = 0; seed < kRandomGraphs; ++seed) CheckRandomGraph(device, seed);
}

}  // namespace
}  // namespace thimble
