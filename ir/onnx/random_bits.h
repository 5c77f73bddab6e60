// Counter-based random numbers, spelled with integer maps.
#pragma once

#include <cstdint>

#include "ir/builder.h"

namespace thimble {

// A u64 scalar that hashes `key`, an i64[2], with two numbers that tell one use of it from another.
ValueId RandomStream(Builder& b, ValueId key, uint64_t use, uint64_t seed);

// Uniform u32 numbers, each a function of `stream` and its position alone. So every backend gives
// the same bits, however often it computes them, and those of one example do not depend on how many
// follow it. Only the last maps have the full size, so they fuse into the reader.
ValueId RandomBits(Builder& b, ValueId stream, const Shape& shape);

}  // namespace thimble
