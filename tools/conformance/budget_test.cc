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
  for (int seed = 0; seed < 150; ++seed) vetoes += CheckRandomScratchLimits(*device, seed);
  EXPECT_GE(vetoes, 10);
}

}  // namespace
}  // namespace thimble
