#include "gtest/gtest.h"
#include "tools/conformance/device_checks.h"

namespace thimble {
namespace {

TEST(Conformance, OptimisedOnTheCpu) { CheckConformance(OpenDevice("cpu").value()); }

TEST(RandomGraphs, AgreeWithTheEvaluatorOnTheCpu) {
  const std::shared_ptr<const Device> device = OpenDevice("cpu").value();
  for (int seed = 0; seed < kRandomGraphs; ++seed) CheckRandomGraph(device, seed);
}

}  // namespace
}  // namespace thimble
