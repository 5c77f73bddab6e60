#include "ir/placement/placement.h"

#include <algorithm>
#include <random>

#include "gtest/gtest.h"

namespace thimble {
namespace {

TEST(Placement, AChainAlternatesBetweenTwoPlaces) {
  std::vector<Lifetime> chain;
  chain.reserve(100'000);
  for (int i = 0; i < 100'000; ++i) chain.push_back({i, i + 2, 64});
  EXPECT_EQ(Place(chain).size, 128);
}

TEST(Placement, LifetimesAreHalfOpen) {
  const std::vector<Lifetime> buffers = {{0, 2, 8}, {2, 4, 8}};
  EXPECT_EQ(Place(buffers).size, 8);
}

TEST(Placement, NothingNeedsNoRoom) { EXPECT_EQ(Place({}).size, 0); }

TEST(Placement, RandomBuffersNeverOverlapAndStayNearTheBound) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const auto draw = [&](int n) { return static_cast<int64_t>(random() % n); };
    std::vector<Lifetime> buffers(60);
    for (Lifetime& buffer : buffers) {
      const int64_t begin = draw(40);
      buffer = {begin, begin + 1 + draw(8), 64 * draw(50)};
    }
    const Placement placement = Place(buffers);
    int64_t peak = 0;
    for (int time = 0; time < 50; ++time) {
      std::vector<bool> used(placement.size / 64);
      for (size_t i = 0; i < buffers.size(); ++i) {
        if (time < buffers[i].begin || time >= buffers[i].end) continue;
        ASSERT_EQ(placement.offsets[i] % 64, 0);
        for (int64_t byte = 0; byte < buffers[i].size; byte += 64) {
          ASSERT_FALSE(used.at((placement.offsets[i] + byte) / 64)) << "seed " << seed;
          used[(placement.offsets[i] + byte) / 64] = true;
        }
      }
      peak = std::max<int64_t>(peak, 64 * std::count(used.begin(), used.end(), true));
    }
    EXPECT_EQ(placement.lower_bound, peak);
    EXPECT_LE(placement.size, peak * 5 / 4) << "seed " << seed;
  }
}

}  // namespace
}  // namespace thimble
