#include "ir/placement/placement.h"

#include <algorithm>

#include "gtest/gtest.h"
#include "ir/placement/search.h"
#include "ir/random.h"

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
    Random random(seed);
    const auto draw = [&](int n) { return random.Int(0, n - 1); };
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

bool Meet(const Lifetime& a, const Lifetime& b) { return a.begin < b.end && b.begin < a.end; }

bool IsValid(const std::vector<Lifetime>& buffers, const std::vector<int64_t>& offsets,
             int64_t capacity) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (offsets[i] < 0 || offsets[i] + buffers[i].size > capacity) return false;
    for (size_t j = 0; j < i; ++j) {
      if (Meet(buffers[i], buffers[j]) && offsets[i] < offsets[j] + buffers[j].size &&
          offsets[j] < offsets[i] + buffers[i].size) {
        return false;
      }
    }
  }
  return true;
}

TEST(Placement, NoBufferCrossesFromOneBlockIntoTheNext) {
  Random random(1);
  // Few are live together at first, and then most.
  for (const int span : {5000, 20}) {
    std::vector<Lifetime> buffers(500);
    for (Lifetime& buffer : buffers) {
      const int64_t begin = random.Int(0, span - 1);
      buffer = {begin, begin + 30, random.Int(0, 99)};
    }
    const Placement placement = Place(buffers, 128);
    EXPECT_GT(placement.size, 256);
    for (size_t i = 0; i < buffers.size(); ++i) {
      EXPECT_LE(placement.offsets[i] % 128 + buffers[i].size, 128);
    }
    EXPECT_TRUE(IsValid(buffers, placement.offsets, placement.size));
  }
}

// Tries every offset of every buffer.
bool Exists(const std::vector<Lifetime>& buffers, std::vector<int64_t>& offsets, int64_t capacity) {
  const size_t i = offsets.size();
  if (i == buffers.size()) return true;
  for (int64_t offset = 0; offset + buffers[i].size <= capacity; ++offset) {
    bool is_free = true;
    for (size_t j = 0; j < i && is_free; ++j) {
      is_free = !Meet(buffers[i], buffers[j]) || offset >= offsets[j] + buffers[j].size ||
                offsets[j] >= offset + buffers[i].size;
    }
    if (!is_free) continue;
    offsets.push_back(offset);
    if (Exists(buffers, offsets, capacity)) return true;
    offsets.pop_back();
  }
  return false;
}

// Buffers whose live bytes equal `capacity` at every moment. They may have no placement in it.
std::vector<Lifetime> FullLoad(Random& random, int64_t capacity, int64_t moments) {
  std::vector<Lifetime> buffers;
  for (int64_t time = 0; time < moments; ++time) {
    int64_t room = capacity;
    for (const Lifetime& buffer : buffers) room -= buffer.end > time ? buffer.size : 0;
    for (; room > 0; room -= buffers.back().size) {
      const int64_t size = random.Int(1, std::min<int64_t>(room, 4));
      buffers.push_back({time, time + random.Int(1, 4), size});
    }
  }
  return buffers;
}

TEST(PlaceWithin, AgreesWithTryingEveryOffset) {
  int searched = 0;
  int impossible = 0;
  for (int seed = 0; seed < 10000; ++seed) {
    Random random(seed);
    const int64_t capacity = 5 + seed % 3;
    const std::vector<Lifetime> buffers = FullLoad(random, capacity, 9);
    const SearchResult result = PlaceWithin(buffers, capacity, [](int64_t) { return true; });
    if (result.outcome == SearchResult::Outcome::kFound) {
      ASSERT_TRUE(IsValid(buffers, result.offsets, capacity)) << "seed " << seed;
      searched += static_cast<int>(Place(buffers).size > capacity);
    } else {
      std::vector<int64_t> offsets;
      ASSERT_EQ(result.outcome, SearchResult::Outcome::kImpossible);
      ASSERT_FALSE(Exists(buffers, offsets, capacity)) << "seed " << seed;
      ++impossible;
    }
  }
  EXPECT_GT(searched, 50);
  EXPECT_GT(impossible, 5);
}

TEST(PlaceWithin, GivesUpWhenToldTo) {
  for (int seed = 0;; ++seed) {
    Random random(seed);
    const std::vector<Lifetime> buffers = FullLoad(random, 12, 20);
    if (Place(buffers).size == 12) continue;
    EXPECT_EQ(PlaceWithin(buffers, 12, [](int64_t) { return false; }).outcome,
              SearchResult::Outcome::kGaveUp);
    return;
  }
}

}  // namespace
}  // namespace thimble
