#include "ir/dim.h"

#include <algorithm>
#include <array>
#include <limits>

#include "gtest/gtest.h"
#include "ir/random.h"

namespace thimble {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int kRounds = 5000;

// Symbol values at which expressions are compared with plain arithmetic.
constexpr size_t kPoints = 8;
using Values = std::array<int64_t, kPoints>;
constexpr Values kA = {0, 0, 1, 1, 2, 7, 12, 31};
constexpr Values kB = {0, 5, 0, 1, 3, 2, 12, 17};

struct Expression {
  Dim dim;
  Values values;
};

int64_t Floor(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Expression RandomExpression(Random& random, int depth) {
  Expression result;
  if (depth == 0 || random.OneIn(6)) {
    if (random.OneIn(3)) return {Dim::Symbol("a"), kA};
    if (random.OneIn(3)) return {Dim::Symbol("b c"), kB};
    result.dim = random.Int(-4, 7);
    result.values.fill(result.dim.value());
    return result;
  }
  const Expression x = RandomExpression(random, depth - 1);
  const Expression y = RandomExpression(random, random.OneIn(2) ? 0 : depth - 1);
  int64_t op = random.Int(0, 5);
  // A symbolic divisor may cancel, and then its zeros are lost.
  if (op == 3 && !y.dim.is_static() && std::ranges::count(y.values, 0) > 0) op = 0;
  if (op == 0) result.dim = x.dim + y.dim;
  if (op == 1) result.dim = x.dim - y.dim;
  if (op == 2) result.dim = x.dim * y.dim;
  if (op == 3) result.dim = FloorDiv(x.dim, y.dim);
  if (op == 4) result.dim = Min(x.dim, y.dim);
  if (op == 5) result.dim = Max(x.dim, y.dim);
  std::ranges::transform(x.values, y.values, result.values.begin(), [&](int64_t a, int64_t b) {
    return std::array{a + b, a - b, a * b, Floor(a, b), std::min(a, b), std::max(a, b)}[op];
  });
  return result;
}

TEST(Dim, AgreesWithIntegerArithmeticAndItsBounds) {
  Random random(1);
  for (int round = 0; round < kRounds; ++round) {
    const auto [dim, values] = RandomExpression(random, 4);
    SCOPED_TRACE(dim.ToString());
    for (size_t i = 0; i < kPoints; ++i) {
      ASSERT_EQ(dim.Substitute({{"a", kA[i]}, {"b c", kB[i]}}), values[i]);
      ASSERT_EQ(dim.Substitute({{"a", kA[i]}}).Substitute({{"b c", kB[i]}}), values[i]);
      ASSERT_LE(dim.lower_bound(), values[i]);
      ASSERT_GE(dim.upper_bound(), values[i]);
    }
  }
}

TEST(Dim, ProvesNothingFalse) {
  Random random(2);
  int proofs = 0;
  for (int round = 0; round < kRounds; ++round) {
    const Expression x = RandomExpression(random, 3);
    const Expression y = RandomExpression(random, 3);
    SCOPED_TRACE(x.dim.ToString() + " and " + y.dim.ToString());
    const bool at_most = ProvablyAtMost(x.dim, y.dim);
    ASSERT_TRUE(!at_most || std::ranges::equal(x.values, y.values, std::less_equal()));
    ASSERT_TRUE(!ProvablyDifferent(x.dim, y.dim) ||
                std::ranges::equal(x.values, y.values, std::not_equal_to()));
    ASSERT_TRUE(x.dim != y.dim || x.values == y.values);
    if (at_most && !x.dim.is_static() && !y.dim.is_static()) ++proofs;
  }
  EXPECT_GT(proofs, kRounds / 20);
}

TEST(Dim, ParsesWhatItPrints) {
  Random random(3);
  for (int round = 0; round < kRounds; ++round) {
    const Dim dim = RandomExpression(random, 4).dim;
    const std::string printed = dim.ToString() + "]";
    std::string_view text = printed;
    const absl::StatusOr<Dim> parsed = Dim::Parse(text);
    ASSERT_TRUE(parsed.ok()) << printed << parsed.status();
    ASSERT_EQ(*parsed, dim);
    ASSERT_EQ(text, "]");
  }
}

TEST(Dim, ParsesTheLowestNumberAsATerm) {
  const Dim dim = Dim::Symbol("n") + Dim::Symbol("x") * kLowest + kLowest;
  const std::string printed = dim.ToString();
  std::string_view text = printed;
  EXPECT_EQ(Dim::Parse(text).value_or(0), dim);
}

TEST(Dim, RefusesBadText) {
  const std::string deep = std::string(100000, '-') + "n";
  for (std::string_view text : std::initializer_list<std::string_view>{
           "", "n +", "min(n)", "min(n, 1", "mod(n, 2)", "99999999999999999999", "\"n", deep}) {
    EXPECT_FALSE(Dim::Parse(text).ok()) << text;
  }
}

TEST(Dim, SimplifiesWhatShapeArithmeticNeeds) {
  const Dim n = Dim::Symbol("n");
  const Dim m = Dim::Symbol("m");
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ(FloorDiv(12 * n * m + 12 * n, 4 * n), 3 * m + 3);
  EXPECT_EQ(FloorDiv(FloorDiv(n - 1, 2), 2), FloorDiv(n + 3, 4) - 1);
  EXPECT_EQ(Min(n, n + m), n);
  EXPECT_EQ(Min(Min(n, 512), n), Min(512, n));
  EXPECT_EQ(Max(n - Min(n, 3), 0), n - Min(n, 3));
  EXPECT_EQ((n + 1 - 1).symbol(), "n");
  EXPECT_EQ((n + 1).symbol(), std::nullopt);
  EXPECT_EQ((2 * n * m + Min(n, 512) - 1).ToString(), "2*m*n + min(n, 512) - 1");
}

TEST(Dim, Saturates) {
  const Dim n = Dim::Symbol("n");
  EXPECT_EQ(Dim(kHighest) + 1, kHighest);
  EXPECT_EQ(Dim(kLowest) * 2, kLowest);
  EXPECT_EQ(FloorDiv(Dim(kLowest), -1), kHighest);
  EXPECT_EQ((n * n * n).upper_bound(), kHighest);
  EXPECT_EQ((5 - n * n * n).lower_bound(), kLowest);
  // ONNX spells "to the end" with these.
  EXPECT_EQ(Min(kHighest, n), n);
  EXPECT_EQ(Max(n + kLowest, -1), -1);
}

}  // namespace
}  // namespace thimble
