#include "backends/cpu/cpu_device.h"
#include "gtest/gtest.h"
#include "tools/conformance/state_checks.h"

namespace thimble {
namespace {

TEST(State, OfRandomGraphsFollowsTheEvaluatorOnTheCpu) {
  const auto device = OpenCpuDevice().value();
  for (int seed = 0; seed < 500; ++seed) CheckRandomState(*device, seed);
}

TEST(State, OfRandomTrainingStepsFollowsTheEvaluatorOnTheCpu) {
  const auto device = OpenCpuDevice().value();
  for (int seed = 0; seed < 120; ++seed) CheckRandomTrainingStep(*device, seed);
}

}  // namespace
}  // namespace thimble
