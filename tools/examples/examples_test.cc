#include "gtest/gtest.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

// train_digits.py prints the sample's label, 6, and PyTorch's probability, 0.999359.
TEST(Digits, GivesPyTorchsAnswer) {
  const Outcome outcome = RunSubprocess({"tools/examples/digits"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(outcome.out.ends_with("This is a 6, with probability 0.9994.\n")) << outcome.out;
}

}  // namespace
}  // namespace thimble
