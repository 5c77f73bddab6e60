#include "passes/lower/pack_weights.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

// Packs an f32 matrix as panels of four columns.
class PanelTarget final : public Target {
 public:
  std::string_view name() const override { return "panels"; }
  bool PrefersChannelsLast() const override { return false; }
  bool ComputesIn(DType) const override { return true; }
  bool Claims(const Graph&, const Node&) const override { return true; }
  bool AcceptsEpilogue(const Graph&, const Node&, const ScalarProgram&,
                       absl::Span<const ValueId>) const override {
    return false;
  }
  absl::StatusOr<KernelChoice> ChooseKernel(const Graph&, const Node&) const override {
    return KernelChoice{};
  }

  int64_t PackedSize(const Packing&, DType dtype, const Ints& shape) const override {
    return ByteSize(dtype, shape[0] * ((shape[1] + 3) / 4 * 4));
  }
  void Pack(const Packing&, const Tensor& value, std::byte* destination) const override {
    const int64_t rows = value.shape()[0];
    const int64_t columns = value.shape()[1];
    for (int64_t i = 0; i < value.size(); ++i) {
      const int64_t column = i % columns;
      reinterpret_cast<float*>(destination)[(column / 4 * rows + i / columns) * 4 + column % 4] =
          value.values<float>()[i];
    }
  }
  PackingCuts CutsOf(const Packing& packing, const Ints&) const override {
    return {packing, {{1, 4}, {0, 1}}};
  }
};

std::string BytesOf(absl::Span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Holds a tensor after a few bytes, and counts what is read of it.
struct CountingSource final : ByteSource {
  static constexpr int64_t kOffset = 3;

  explicit CountingSource(const Tensor& value)
      : bytes(std::string(kOffset, 'x') +
              BytesOf(absl::MakeSpan(value.data(), value.byte_size()))) {}
  const std::string& name() const override { return label; }
  int64_t size() const override { return std::ssize(bytes); }
  absl::Status Read(int64_t offset, absl::Span<std::byte> to) const override {
    if (offset + std::ssize(to) > size()) return absl::OutOfRangeError("cut short");
    std::memcpy(to.data(), bytes.data() + offset, to.size());
    ++reads;
    total += std::ssize(to);
    largest = std::max(largest, std::ssize(to));
    return absl::OkStatus();
  }

  std::string label = "source";
  std::string bytes;
  mutable int64_t reads = 0, total = 0, largest = 0;
};

class PackInPieces : public testing::Test {
 protected:
  ValueId Weight(const Ints& shape) {
    const size_t seed = plan_.recipes.value_count();
    source_ = std::make_shared<CountingSource>(RandomTensor(DType::kF32, shape, seed));
    return b_.Const(Constant::Weight(absl::StrCat("w", seed), DType::kF32, shape, source_,
                                     CountingSource::kOffset));
  }

  Ints ShapeOf(ValueId x) const { return Evaluate(b_.shape(x), {}); }

  PlanWeight Describe(ValueId x, bool in_panels) const {
    CHECK_OK(b_.status());
    if (!in_panels) return {.value = x, .bytes = ByteSize(b_.dtype(x), ElementCount(ShapeOf(x)))};
    return {x, {"panels"}, 0, target_.PackedSize({}, DType::kF32, ShapeOf(x))};
  }

  std::string Whole(const PlanWeight& weight) const {
    const Tensor value = *EvaluateConstant(plan_.recipes, weight.value);
    if (weight.packing.format.empty()) return BytesOf(absl::MakeSpan(value.data(), weight.bytes));
    Tensor packed = *Tensor::Zeros(DType::kU8, {weight.bytes});
    target_.Pack({}, value, packed.data());
    return BytesOf(absl::MakeSpan(packed.data(), weight.bytes));
  }

  std::string InPieces(const PlanWeight& weight, int64_t limit) {
    std::string bytes;
    pieces_ = largest_piece_ = 0;
    const auto append = [&](int64_t offset, absl::Span<const std::byte> piece) {
      EXPECT_EQ(offset, std::ssize(bytes));
      bytes += BytesOf(piece);
      ++pieces_;
      largest_piece_ = std::max(largest_piece_, std::ssize(piece));
      return absl::OkStatus();
    };
    EXPECT_EQ(PackWeightInPieces(plan_, weight, target_, limit, append), absl::OkStatus());
    return bytes;
  }

  // Another factoring of the same number of elements.
  static Shape Refactored(Random& random, int64_t count, int64_t rank) {
    Ints shape(rank, 1);
    for (int64_t factor = 2; count > 1; ++factor) {
      for (; count % factor == 0; count /= factor) shape[random.Int(0, rank - 1)] *= factor;
    }
    return ToShape(shape);
  }

  ValueId RandomStep(Random& random, ValueId x) {
    Ints shape = ShapeOf(x);
    const int64_t axis = random.Int(0, b_.rank(x) - 1);
    switch (random.Int(0, 8)) {
      case 0:
        return b_.Reshape(x, Refactored(random, ElementCount(shape), random.Int(1, 4)));
      case 1: {
        Ints perm = Axes(b_.rank(x));
        std::swap(perm[axis], perm.back());
        return b_.Transpose(x, perm);
      }
      case 2: {
        const int64_t step = random.Pick<int64_t>({1, 2, -1, -3});
        const int64_t skip = random.Int(0, (shape[axis] - 1) / 2);
        return b_.SliceAxis(x, axis, step > 0 ? skip : shape[axis] - 1 - skip,
                            (shape[axis] - 1 - skip) / std::abs(step) + 1, step);
      }
      case 3:
        shape[axis] = random.Int(0, 3);
        return b_.Concat({x, Weight(shape), b_.SliceAxis(x, axis, 0, 1)}, axis);
      case 4: {
        Shape low(shape.size());
        Shape high(shape.size());
        low[axis] = random.Int(0, 3);
        high.back() = random.Int(0, 3);
        return b_.Pad(x, b_.ScalarLike(x, 7), low, high);
      }
      case 5:
        shape[axis] = 1;
        return b_.Mul(x,
                      random.OneIn(2) ? Weight(shape) : b_.Broadcast(Weight(shape), b_.shape(x)));
      case 6:
        return b_.Add(x, b_.SliceAxis(x, axis, shape[axis] - 1, shape[axis], -1));
      case 7:
        return b_.Sub(x, b_.Literal(RandomTensor(DType::kF32, shape, 1)));
      default:
        return b_.Sub(x, b_.Reduce("max", x, {axis}));
    }
  }

  Plan plan_;
  Builder b_{plan_.recipes};
  PanelTarget target_;
  std::shared_ptr<CountingSource> source_;  // Of the last weight.
  int64_t pieces_ = 0, largest_piece_ = 0;
};

TEST_F(PackInPieces, RandomRecipesGiveTheEvaluatorsBytesAtAnyLimit) {
  int cut = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Random random(seed);
    plan_.recipes = {};
    ValueId x = Weight({random.Int(1, 6), random.Int(1, 6), random.Int(1, 8)});
    for (int64_t n = random.Int(0, 5); n > 0; --n) x = RandomStep(random, x);
    const bool in_panels = random.OneIn(2);
    if (in_panels) x = b_.Reshape(x, Refactored(random, ElementCount(ShapeOf(x)), 2));
    const PlanWeight weight = Describe(x, in_panels);
    const int64_t limit = random.Int(0, 2 * weight.bytes);
    ASSERT_TRUE(InPieces(weight, limit) == Whole(weight)) << "seed " << seed << "\n"
                                                          << PrintGraph(plan_.recipes);
    ASSERT_LE(largest_piece_, PackingBytes(plan_, weight, target_, limit));
    cut += pieces_ > 1 ? 1 : 0;
  }
  EXPECT_GT(cut, 200);
}

TEST_F(PackInPieces, AScaledTransposedWeightIsReadOnceInLongRuns) {
  constexpr int64_t kLimit = 128 << 10;
  const ValueId scale = Weight({1, 1000});
  const PlanWeight weight =
      Describe(b_.Mul(b_.Transpose(Weight({1000, 256}), {1, 0}), scale), true);
  const std::string bytes = InPieces(weight, kLimit);
  EXPECT_EQ(source_->total, 1000 * 256 * 4);
  EXPECT_EQ(source_->reads, pieces_);
  EXPECT_LE(pieces_, 24);
  EXPECT_LE(source_->largest + largest_piece_, kLimit);
  EXPECT_LE(PackingBytes(plan_, weight, target_, kLimit), 2 * kLimit);
  EXPECT_TRUE(bytes == Whole(weight));
}

TEST_F(PackInPieces, ABandOfShortRowsTakesFewReads) {
  const PlanWeight weight = Describe(Weight({2048, 64}), true);
  const std::string bytes = InPieces(weight, 300 << 10);
  EXPECT_EQ(pieces_, 4);
  EXPECT_LE(source_->reads, 4 * 8);
  EXPECT_TRUE(bytes == Whole(weight));
}

TEST_F(PackInPieces, AnOpThatCannotBeCutRunsOnceAndIsCounted) {
  const PlanWeight weight = Describe(b_.Scan("sum", Weight({256, 256}), 0), false);
  InPieces(weight, 4096);
  EXPECT_GT(pieces_, 1);
  EXPECT_EQ(source_->reads, 1);
  EXPECT_GE(PackingBytes(plan_, weight, target_, 4096), 2 * weight.bytes);
}

TEST_F(PackInPieces, AWeightOfSeveralLargePiecesIsPackedInPlace) {
  const PlanWeight weight = Describe(b_.Broadcast(Weight({1, 2200}), {2001, 2200}), true);
  Tensor room = *Tensor::Zeros(DType::kU8, {weight.bytes + 64});
  std::byte* packed = room.data() + -reinterpret_cast<uintptr_t>(room.data()) % 64;
  ASSERT_EQ(PackWeight(plan_, weight, target_, packed), absl::OkStatus());
  EXPECT_TRUE(BytesOf(absl::MakeSpan(packed, weight.bytes)) == Whole(weight));
}

TEST_F(PackInPieces, SeveralThreadsGiveTheSameBytesAndReportAFailure) {
  std::string expected;
  for (int64_t i = 0; i < 9; ++i) {
    PlanWeight weight =
        Describe(b_.Broadcast(Weight({1, 512}), {200 + i * 37 % 100, 512}), i % 2 == 0);
    weight.offset = std::ssize(expected);
    expected += Whole(weight);
    plan_.weights.push_back(weight);
  }
  plan_.weight_bytes = std::ssize(expected);
  Tensor room = *Tensor::Zeros(DType::kU8, {plan_.weight_bytes + 64});
  std::byte* packed = room.data() + -reinterpret_cast<uintptr_t>(room.data()) % 64;
  ASSERT_EQ(PackWeights(plan_, target_, packed, /*threads=*/4), absl::OkStatus());
  EXPECT_TRUE(BytesOf(absl::MakeSpan(packed, plan_.weight_bytes)) == expected);

  source_->bytes.pop_back();
  EXPECT_TRUE(PackWeights(plan_, target_, packed, /*threads=*/4).message().ends_with("cut short"));
}

TEST_F(PackInPieces, AWeightThatIsCutShortIsNamed) {
  const PlanWeight weight = Describe(Weight({8, 8}), false);
  source_->bytes.pop_back();
  std::vector<std::byte> bytes(weight.bytes);
  EXPECT_EQ(PackWeight(plan_, weight, target_, bytes.data()).message(), "weight 'w0': cut short");
}

}  // namespace
}  // namespace thimble
