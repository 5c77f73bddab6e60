#include "tools/api/train/order.h"

#include <algorithm>
#include <bit>

#include "ir/random.h"

namespace thimble {

uint64_t MixBits(uint64_t key, uint64_t counter) {
  return Random(Random(key).Bits() + counter).Bits();
}

// The swap-or-not shuffle of Hoang, Morris and Rogaway: each round pairs the places up around a
// pivot, and tosses a coin for each pair. It mixes in a small multiple of log(count) rounds.
ShuffledOrder::ShuffledOrder(int64_t count, uint64_t seed, int64_t epoch) : count_(count) {
  const auto places = static_cast<uint64_t>(count);
  const uint64_t key = MixBits(seed, epoch);
  rounds_.resize(16 + 4 * std::bit_width(places));
  for (size_t i = 0; i < rounds_.size(); ++i) {
    rounds_[i] = {static_cast<int64_t>(MixBits(key, 2 * i) % places), MixBits(key, 2 * i + 1)};
  }
}

int64_t ShuffledOrder::operator[](int64_t position) const {
  for (const auto& [pivot, key] : rounds_) {
    const int64_t partner = pivot - position + (pivot < position ? count_ : 0);
    if (MixBits(key, std::max(position, partner)) >> 63 != 0) position = partner;
  }
  return position;
}

}  // namespace thimble
