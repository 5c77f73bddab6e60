// Each suite is cut into parts, which are the unit of sampling and of sharding.
#include "gtest/gtest.h"
#include "tools/conformance/budget_checks.h"
#include "tools/conformance/device_checks.h"
#include "tools/conformance/state_checks.h"

namespace thimble {
namespace {

constexpr int kParts = 100;

class OnOpenCl : public testing::TestWithParam<int> {
 protected:
  // All tests share the device, and so the programs that it has built.
  static void SetUpTestSuite() { device_ = OpenDevice("opencl"); }
  static void TearDownTestSuite() { device_ = absl::CancelledError(); }
  void SetUp() override { ASSERT_EQ(device_.status(), absl::OkStatus()); }

  static inline absl::StatusOr<std::shared_ptr<const Device>> device_;
};

TEST_P(OnOpenCl, ConformanceCasesPass) {
  ExpectAsListed(RunCasesOn(*device_, {GetParam(), kParts}));
}

TEST_P(OnOpenCl, RandomGraphsAgreeWithTheEvaluator) {
  for (int seed = GetParam(); seed < kRandomGraphs; seed += kParts)
    CheckRandomGraph(*device_, seed);
}

TEST_P(OnOpenCl, ControlFlowAgreesWithTheEvaluator) {
  CheckRandomControl(*device_, GetParam() + 1);
}

TEST_P(OnOpenCl, StateFollowsTheEvaluator) {
  CheckRandomState(**device_, GetParam());
  // A step takes dozens of programs.
  if (GetParam() % 10 == 1) CheckRandomTrainingStep(**device_, GetParam());
}

TEST_P(OnOpenCl, BudgetsChangeNoBit) {
  CheckRandomBudget(**device_, 2 * GetParam() + 1);
  if (GetParam() % 20 == 1) CheckRandomBudget(**device_, GetParam() + 1);
}

TEST_P(OnOpenCl, ScratchLimitsHoldForEverySizeWithinTheBounds) {
  int vetoes = 0;
  for (int i = 0; i < 50; ++i) vetoes += CheckRandomScratchLimits(**device_, 50 * GetParam() + i);
  if (GetParam() == 0) {
    EXPECT_GT(vetoes, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Part, OnOpenCl, testing::Range(0, kParts));

}  // namespace
}  // namespace thimble
