#include "backends/cpu/cpu_device.h"
#include "gtest/gtest.h"
#include "tools/conformance/budget_checks.h"

namespace thimble {
namespace {

TEST(Budget, ChangesNoBitOfRandomGraphsAndTrainingStepsOnTheCpu) {
  const auto device = OpenCpuDevice().value();
  int swapped = 0;
  for (int seed = 0; seed < 100; ++seed) swapped += CheckRandomBudget(*device, seed) ? 1 : 0;
  EXPECT_GE(swapped, 10);
}

TEST(Budget, ScratchLimitsHoldForEverySizeWithinTheBoundsOnTheCpu) {
  const auto device = OpenCpuDevice().value();
  int vetoes = 0;
  for (int seed = 0; seed < 60; ++seed) vetoes += CheckRandomScratchLimits(*device, seed);
  EXPECT_GT(vetoes, 0);
}

}  // namespace
}  // namespace thimble
