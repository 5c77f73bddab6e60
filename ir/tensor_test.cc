// Element types, tensors and signatures.
#include "ir/tensor.h"

#include <cmath>

#include "gtest/gtest.h"
#include "ir/signature.h"

namespace thimble {
namespace {

// Walks every pair of neighbouring values, from 0 to the largest and infinity.
template <typename T>
void ExpectRoundsToNearestEven(uint16_t infinity, double past_largest) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const double low = static_cast<float>(T{bits});
    const double high = next == infinity ? past_largest : static_cast<float>(T{next});
    const double tie = (low + high) / 2;
    ASSERT_EQ(T::From(low).bits, bits);
    ASSERT_EQ(T::From(-low).bits, bits | 0x8000);
    ASSERT_EQ(T::From(std::nextafter(tie, low)).bits, bits);
    ASSERT_EQ(T::From(tie).bits, bits % 2 == 0 ? bits : next);
    ASSERT_EQ(T::From(std::nextafter(tie, high)).bits, next);
  }
  EXPECT_EQ(T::From(1e300).bits, infinity);
  EXPECT_EQ(T::From(1e-300).bits, 0);
  EXPECT_EQ(static_cast<float>(T::From(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(T::From(NAN))));
}

TEST(Float16, RoundsToNearestEven) {
  EXPECT_EQ(static_cast<float>(Float16{0x0001}), 0x1p-24f);
  EXPECT_EQ(static_cast<float>(Float16{0xbe00}), -1.5f);
  EXPECT_EQ(static_cast<float>(Float16{0x7bff}), 65504.0f);
  ExpectRoundsToNearestEven<Float16>(0x7c00, 0x1p16);
}

TEST(BFloat16, RoundsToNearestEven) {
  EXPECT_EQ(static_cast<float>(BFloat16{0xbfc0}), -1.5f);
  ExpectRoundsToNearestEven<BFloat16>(0x7f80, 0x1p128);
}

TEST(Tensor, CopiesShareElementsAndClonesDoNot) {
  Tensor tensor = Tensor::Of<int32_t>({2}, {1, 2});
  const Tensor view = tensor.Reshaped({2, 1});
  const Tensor clone = tensor.Clone();
  EXPECT_TRUE(clone == tensor);
  tensor.SetFromDouble(1, 7);
  EXPECT_EQ(view.GetAsDouble(1), 7);
  EXPECT_EQ(clone.GetAsDouble(1), 2);
  EXPECT_FALSE(clone == tensor);
  EXPECT_FALSE(view == tensor);
}

TEST(Tensor, RefusesShapesPastTheLimits) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  for (const Ints& shape : {Ints{-1}, Ints{kHuge, kHuge}, Ints{0, kHuge, kHuge}, Ints(17, 1)}) {
    EXPECT_FALSE(Tensor::Zeros(DType::kF32, shape).ok()) << ToString(shape);
  }
}

Tensor Floats(Ints shape) { return *Tensor::Zeros(DType::kF32, std::move(shape)); }

Signature TwoInputs() {
  const Dim n = Dim::Symbol("n");
  return {.inputs = {{"mask", {DType::kF32, {n + 1}}}, {"x", {DType::kF32, {n, n}}}},
          .requirements = {{Min(n, 4), n, "node 'table' (Slice)"}}};
}

TEST(BindSymbols, ReadsSymbolsFromAnyInput) {
  EXPECT_EQ(*BindSymbols(TwoInputs(), {Floats({4}), Floats({3, 3})}), (DimValues{{"n", 3}}));
}

TEST(BindSymbols, NamesTheInputThatDoesNotFit) {
  const auto fault = [](absl::Span<const Tensor> inputs) {
    return std::string(BindSymbols(TwoInputs(), inputs).status().message());
  };
  EXPECT_EQ(fault({Floats({4})}), "the model takes 2 inputs, but got 1");
  EXPECT_EQ(fault({Floats({4}), Floats({3})}),
            "input 'x' is f32[3], but the model expects f32[n, n]");
  EXPECT_EQ(fault({Tensor::Of<int8_t>({1}, {0}), Floats({0, 0})}),
            "input 'mask' is i8[1], but the model expects f32[n + 1]");
  EXPECT_EQ(fault({Floats({4}), Floats({3, 2})}),
            "input 'x' is f32[3, 2], but the model expects f32[n, n] with n=3");
  EXPECT_TRUE(fault({Floats({3}), Floats({3, 3})}).starts_with("input 'mask' is f32[3], but"));
  EXPECT_TRUE(fault({Floats({1}), Floats({kMaxSymbolValue + 1, 0})})
                  .starts_with("input 'x': dimension 'n' is past the limit"));
}

TEST(BindSymbols, ChecksRequirements) {
  const absl::Status status = BindSymbols(TwoInputs(), {Floats({6}), Floats({5, 5})}).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_TRUE(status.message().starts_with("node 'table' (Slice): ")) << status;
}

TEST(OrderInputs, OrdersByNameAndListsEveryFault) {
  const std::vector<TensorInfo> inputs = {{"b", {}}, {"a", {}}};
  EXPECT_EQ(OrderInputs(inputs, {{"a", Floats({1})}, {"b", Floats({2})}})->front().size(), 2);
  EXPECT_EQ(OrderInputs(inputs, {{"a", Floats({1})}, {"c", Floats({2})}}).status().message(),
            "input 'b' (f32[]) is missing; the model has no input 'c'");
}

}  // namespace
}  // namespace thimble
