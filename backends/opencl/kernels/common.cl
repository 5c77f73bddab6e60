// What every program starts with. LaunchBuilder defines before it:
//   ITEMS    the size of a work-group
//   WIDTH    the elements that an item handles at once, as one vector
//   STREAMS  the offsets that a Layout gives
//   AXES     the most axes that a Layout has

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define UNROLL _Pragma("unroll")
// Arrays of offsets then stay in registers.
#define INLINE static inline __attribute__((always_inline))
#define KERNEL kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void

// A barrier costs a CPU driver much time to compile, and one item needs none.
#if ITEMS > 1
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define SYNC()
#endif

// The two parameters of a MemoryArgument, and the address that they give.
#define MEMORY(name) global uchar *name##_base, ulong name##_offset
#define ELEMENTS(type, name) ((global type*)(name##_base + name##_offset))

// Offsets are summed as uint, which wraps around, and then read as int.
#define AT(type, name, offset) (ELEMENTS(type, name) + (int)(offset))

#if WIDTH == 1
#define VECTOR(type) type
#define LOAD(address) (*(address))
#define STORE(address, value) (*(address) = (value))
#else
#define VECTOR(type) JOIN(type, WIDTH)
#define LOAD(address) JOIN(vload, WIDTH)(0, address)
#define STORE(address, value) JOIN(vstore, WIDTH)(value, 0, address)
#endif

// Division of a number below 2^31 by a multiplication.
typedef struct {
  uint value, multiplier, shift;
} Divisor;

INLINE uint divide(uint n, Divisor by) {
  return ((uint)((ulong)n * by.multiplier >> 32) + n) >> by.shift;
}

typedef struct {
  uint of[STREAMS];
} Offsets;

// See layout.h.
typedef struct {
  uint count, rank;
  Offsets origin;
  struct {
    Divisor size;
    Offsets strides;
  } axes[AXES];
} Layout;

INLINE Offsets step_by(Offsets at, uint steps, Offsets strides) {
  UNROLL for (int s = 0; s < STREAMS; ++s) at.of[s] += steps * strides.of[s];
  return at;
}

// The offsets of position `index`, if those of position 0 are `at`.
INLINE Offsets advance(Offsets at, const Layout* layout, uint index) {
  UNROLL for (uint axis = 0; axis < AXES; ++axis) {
    if (axis < layout->rank) {
      const Divisor size = layout->axes[axis].size;
      const uint rest = divide(index, size);
      at = step_by(at, index - rest * size.value, layout->axes[axis].strides);
      index = rest;
    }
  }
  return at;
}

INLINE Offsets locate(const Layout* layout, uint index) {
  return advance(layout->origin, layout, index);
}
