#include "tools/api/train/order.h"

#include <map>

#include "gmock/gmock.h"
#include "ir/shape.h"

namespace thimble {
namespace {

Ints OrderOf(int count, uint64_t seed, int64_t epoch) {
  const ShuffledOrder order(count, seed, epoch);
  Ints positions = Axes(count);
  for (int64_t& position : positions) position = order[position];
  return positions;
}

TEST(ShuffledOrder, HoldsEachExampleOnce) {
  for (const int count : {1, 2, 3, 16, 17, 1000}) {
    EXPECT_THAT(OrderOf(count, 5, 2), testing::WhenSorted(Axes(count)));
  }
}

TEST(ShuffledOrder, DependsOnTheSeedAndTheEpoch) {
  EXPECT_NE(OrderOf(20, 0, 0), OrderOf(20, 1, 0));
  EXPECT_NE(OrderOf(20, 0, 0), OrderOf(20, 0, 1));
  EXPECT_NE(OrderOf(20, 0, 1), OrderOf(20, 1, 0));
}

TEST(ShuffledOrder, TakesEveryOrderEquallyOften) {
  std::map<Ints, int> counts;
  for (int epoch = 0; epoch < 24'000; ++epoch) ++counts[OrderOf(4, 0, epoch)];
  ASSERT_EQ(counts.size(), 24);
  // Five standard deviations.
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 155);
}

// A change would send a resumed checkpoint of an earlier release through other examples.
TEST(ShuffledOrder, IsPartOfTheCheckpointFormat) {
  EXPECT_EQ(OrderOf(8, 7, 3), (Ints{5, 1, 4, 7, 2, 6, 3, 0}));
}

}  // namespace
}  // namespace thimble
