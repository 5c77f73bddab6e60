// Some processors take a hundred times as long to multiply subnormal numbers.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace thimble {

// Treats subnormals as zero on this thread while it lives. Only sums of products use it, so the
// caller's mode, and comparisons and casts in the model, keep IEEE behaviour.
class ScopedFlushDenormals {
 public:
  ScopedFlushDenormals() { Write(saved_ | kFlush); }
  ~ScopedFlushDenormals() { Write(saved_); }
  ScopedFlushDenormals(const ScopedFlushDenormals&) = delete;
  ScopedFlushDenormals& operator=(const ScopedFlushDenormals&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlush = 0x8040;  // MXCSR: flush to zero, and denormals are zero.
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlush = 1 << 24;  // FPCR: flush to zero.
  static uint64_t Read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Thimble's CPU backend supports x86-64 and AArch64."
#endif

  uint64_t saved_ = Read();
};

}  // namespace thimble
