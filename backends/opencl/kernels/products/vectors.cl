// What every product's program starts with: vectors of WIDTH floats, and index maps.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define UNROLL _Pragma("unroll")
// Callers pass constants that size loops and private arrays.
#define INLINE static inline __attribute__((always_inline))
#define KERNEL kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void

// The two parameters of a MemoryArgument, and the address that they give.
#define MEMORY(name) global uchar *name##_base, ulong name##_offset
#define FLOATS(name) ((global float*)(name##_base + name##_offset))

typedef JOIN(float, WIDTH) floatv;
typedef JOIN(int, WIDTH) intv;
#define vloadv JOIN(vload, WIDTH)
#define vstorev JOIN(vstore, WIDTH)

// A barrier costs a CPU driver much time to compile, and one item needs none. EACH_SUM is for loops
// over an item's sums, which a GPU keeps in registers only if every index is a constant.
#if ITEMS > 1
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define EACH_SUM UNROLL
#else
#define SYNC()
#define EACH_SUM _Pragma("unroll 1")
#endif

// The first `count` floats, which may be none or more than a vector holds. Other lanes are 0.
INLINE floatv load(global const float* from, int stride, int count) {
  if (count >= WIDTH && stride == 1) return vloadv(0, from);
  float lanes[WIDTH];
  for (int i = 0; i < WIDTH; ++i) lanes[i] = i < count ? from[i * stride] : 0.0f;
  return vloadv(0, lanes);
}

INLINE void store(floatv value, global float* to, int stride, int count) {
  if (count >= WIDTH && stride == 1) {
    vstorev(value, 0, to);
    return;
  }
  float lanes[WIDTH];
  vstorev(value, 0, lanes);
  for (int i = 0; i < WIDTH; ++i) {
    if (i < count) to[i * stride] = lanes[i];
  }
}

INLINE float sum_of_lanes(floatv value) {
  float lanes[WIDTH];
  vstorev(value, 0, lanes);
  float sum = 0.0f;
  UNROLL for (int i = 0; i < WIDTH; ++i) sum += lanes[i];
  return sum;
}

INLINE int round_up(int n, int multiple) { return (n + multiple - 1) / multiple * multiple; }

// See index_map.h. Sums wrap around, so a negative step is a large one.
typedef struct {
  uint size, multiplier, shift;
  uint step[4];
} Digit;

typedef struct {
  Digit digits[4];
  uint origin[4];
} IndexMap;

INLINE uint4 step_of(const IndexMap* map, int digit) { return vload4(0, map->digits[digit].step); }

INLINE uint divide(uint index, const Digit* by) {
  return ((uint)((ulong)index * by->multiplier >> 32) + index) >> by->shift;
}

INLINE uint last_digit(const IndexMap* map, uint index) {
  return index - divide(index, &map->digits[3]) * map->digits[3].size;
}

INLINE uint4 locate(const IndexMap* map, uint index) {
  uint4 place = vload4(0, map->origin);
  UNROLL for (int i = 3; i > 0; --i) {
    const uint rest = divide(index, &map->digits[i]);
    place += (index - rest * map->digits[i].size) * step_of(map, i);
    index = rest;
  }
  return place + index * step_of(map, 0);
}

// A matrix with a row for each window of an image. The place of an element is the sum of its
// pixel's and its tap's: an offset, and then three coordinates, which may lie in the padding.
typedef struct {
  IndexMap pixels, taps;
  uint extents[3];
} Windows;

INLINE bool is_inside(const Windows* windows, uint4 place) {
  return (place.y < windows->extents[0]) & (place.z < windows->extents[1]) &
         (place.w < windows->extents[2]);
}

// Element (row, column) is at row * row_stride + column_offset(column).
typedef struct {
  int row_stride, column_stride, panel_stride;
} Matrix;

INLINE int column_offset(Matrix matrix, uint column) {
  return (int)(column / PANEL) * matrix.panel_stride + (int)(column % PANEL) * matrix.column_stride;
}
