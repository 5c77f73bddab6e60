// Chooses what leaves memory between its uses.
#pragma once

#include <cstdint>
#include <vector>

#include "passes/memory/timeline.h"

namespace thimble {

// One visit to memory of an object that is not always there.
struct Stay {
  int object;
  StepRange uses;  // From the first use of this visit until after the last.
  // It holds memory for these. They start as `uses`, and grow to give transfers time.
  StepRange held;
  bool is_loaded;
  int stored_after;  // The step after which it goes to the slower tier, or -1.
};

struct Residency {
  // For each object, whether it ever lies in the slower tier. Only those have stays.
  std::vector<bool> leaves;
  std::vector<Stay> stays;  // By object, and then in order.
  Ints load;                // The bytes in use at each step.
};

// Everything leaves whenever it can, which gives the least load at every step.
Residency EvictAll(const Timeline& timeline);

Residency KeepAll(const Timeline& timeline);

// Keeps the load within `capacity` wherever it can be, with few transfers. Where there is room to
// choose, it leaves `reserve` bytes of that free for transfers that are under way. `least` is the
// load of EvictAll.
Residency Evict(const Timeline& timeline, const Ints& least, const Machine& machine,
                int64_t capacity, int64_t reserve);

}  // namespace thimble
