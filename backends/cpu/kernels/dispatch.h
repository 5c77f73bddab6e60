// Which instruction sets are compiled, and how each source adds its kernels to their tables.
// Include this before any Highway header.
#pragma once

#include <array>

#include "backends/cpu/kernels/kernels.h"

// Each target costs build time and size, and those between these gain little. Plain NEON would
// need AES, which small Arm boards lack.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES))

namespace thimble {

// For AVX-512, AVX2, SSE2 and NEON, a function that sets some fields of the table, or null if that
// target is not compiled.
using Registrars = std::array<void (*)(KernelTable&), 4>;

#define THIMBLE_REGISTRARS(function)                                                 \
  Registrars {                                                                       \
    HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_SSE2(function), \
        HWY_CHOOSE_NEON_WITHOUT_AES(function)                                        \
  }

extern const Registrars kCopyRegistrars;
extern const Registrars kElementwiseRegistrars;
extern const Registrars kGemmRegistrars;
extern const Registrars kNarrowRegistrars;
extern const Registrars kRowsRegistrars;
extern const Registrars kTallyRegistrars;
extern const Registrars kWindowRegistrars;
extern const Registrars kWinogradRegistrars;

}  // namespace thimble
