// The two limits of a CPU, from loops that do nothing else and share no code with the kernels.
#pragma once

#include <span>

namespace thimble {

// Of multiply-adds on registers, in the widest vectors, for about `seconds`.
double FlopsPerSecond(int threads, double seconds);

// Of reading `memory` once, which must be far larger than the caches.
double BytesPerSecond(int threads, std::span<const float> memory);

}  // namespace thimble
