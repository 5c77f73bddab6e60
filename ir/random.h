// A seeded source of choices that, unlike the standard distributions, is the same everywhere.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace thimble {

// SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Bits() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  // From `low` to `high`, both included.
  int64_t Int(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % static_cast<uint64_t>(high - low + 1));
  }
  // From -1 to 1.
  double Real() { return static_cast<double>(Bits() >> 11) * 0x1p-52 - 1; }
  bool OneIn(int64_t n) { return Int(1, n) == 1; }

  template <typename T>
  T Pick(std::initializer_list<T> items) {
    return items.begin()[Bits() % items.size()];
  }
  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[Bits() % items.size()];
  }

 private:
  uint64_t state_;
};

}  // namespace thimble
