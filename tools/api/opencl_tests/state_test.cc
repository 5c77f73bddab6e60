// State that stays on the device.

#include "ir/testing/tensors.h"
#include "tools/api/opencl_tests/fixture.h"
#include "tools/api/state_checks.h"

namespace thimble::opencl {
namespace {

class DeviceStateTest : public OpenClTest {
 protected:
  Runner DecoderWith(DimValues max_dims) const {
    const CompileOptions options = {.device = context_.device(), .max_dims = std::move(max_dims)};
    return Runner::Create(Compile(DecoderModel(), options).value()).value();
  }

  const std::vector<DimValues> steps_ = std::vector<DimValues>(20, {{"batch", 2}, {"seq", 1}});
};

TEST_F(DeviceStateTest, CacheWithABoundIsNeverCopied) {
  Runner runner = DecoderWith({{"past", 32}});
  State state = runner.CreateState().value();
  CheckSteps(DecoderGraph(), DecoderModel(), runner, state, steps_);
  EXPECT_EQ(state.copied_bytes(), 0);
}

TEST_F(DeviceStateTest, CacheWithoutABoundDoubles) {
  Runner runner = DecoderWith({});
  State state = runner.CreateState().value();
  CheckSteps(DecoderGraph(), DecoderModel(), runner, state, steps_);
  const int64_t copied = state.copied_bytes();
  EXPECT_LT(copied, 2 * state.Get("keys")->byte_size());
  state.Reset();
  CheckSteps(DecoderGraph(), DecoderModel(), runner, state, steps_);
  EXPECT_EQ(state.copied_bytes(), copied);
}

TEST_F(DeviceStateTest, RunsMakeNoHostTransfer) {
  Runner runner = DecoderWith({});
  State state = runner.CreateState().value();
  const Tensor x = Upload(RandomTensor(DType::kF32, {2, 1, 2, 8}, 1));
  std::vector<Tensor> y = {context_.CreateTensor(DType::kF32, {0}).value()};
  ASSERT_OK(runner.Run({x}, absl::MakeSpan(y), state));
  ForgetCalls();
  for (int i = 0; i < 5; ++i) ASSERT_OK(runner.Run({x}, absl::MakeSpan(y), state));
  EXPECT_EQ(HostTransfers(), 0);
  EXPECT_TRUE(AllClose(y[0].ToPlain().value(), x.ToPlain().value(), 1e-5));
}

TEST_F(DeviceStateTest, IsRefusedOnAnotherDevice) {
  State state = Session::Create(DecoderModel())->CreateState().value();
  const TensorMap inputs = {{"x", RandomTensor(DType::kF32, {2, 1, 2, 8}, 1)}};
  EXPECT_THAT(DecoderWith({}).Run(inputs, state).status().message(),
              testing::HasSubstr("another device"));
}

TEST_F(DeviceStateTest, RandomGraphAgreesWithFeedingOutputsBack) {
  CheckRandomGrowingState(context_.device(), 1);
}

}  // namespace
}  // namespace thimble::opencl
