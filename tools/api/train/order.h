// Random numbers that are a function of where they are used, so that a run can resume anywhere.
#pragma once

#include <cstdint>
#include <vector>

namespace thimble {

// Well-mixed bits for one `counter` of the stream `key`.
uint64_t MixBits(uint64_t key, uint64_t counter);

// The order of one epoch's examples. It holds no table of them, since there may be billions.
class ShuffledOrder {
 public:
  ShuffledOrder(int64_t count, uint64_t seed, int64_t epoch);

  // The example that stands at `position`.
  int64_t operator[](int64_t position) const;

 private:
  struct Round {
    int64_t pivot;
    uint64_t key;
  };

  int64_t count_;
  std::vector<Round> rounds_;
};

}  // namespace thimble
