#include "tools/testing/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "absl/base/config.h"

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
#include <sanitizer/allocator_interface.h>
#define THIMBLE_SANITIZER_OWNS_MALLOC
#endif

namespace {

constinit std::atomic<int64_t> allocations = 0;

}  // namespace

#ifdef THIMBLE_SANITIZER_OWNS_MALLOC

extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }

#else

// glibc also exports its allocator under these names, and operator new calls malloc.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}

void* realloc(void* block, size_t size) noexcept {
  ++allocations;
  return __libc_realloc(block, size);
}

void* memalign(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier)

#endif

namespace thimble {

int64_t AllocationCount() { return allocations; }

}  // namespace thimble
