// The product of two tiles in local memory, and the copies that bring them there.
//
// A work-group is ITEMS_DOWN x ITEMS_ACROSS items, each of which holds REGISTER_ROWS x
// REGISTER_VECTORS sums in registers. That covers one sweep of the tile. On a GPU a tile is one
// sweep of many items; on a CPU it is many sweeps of one item. Neighbouring items take neighbouring
// rows and vectors, so that they read different banks and write adjacent addresses.

#define SWEEP_ROWS (ITEMS_DOWN * REGISTER_ROWS)
#define SWEEP_COLUMNS (ITEMS_ACROSS * REGISTER_VECTORS * WIDTH)
#define TILE_ROWS (SWEEPS_DOWN * SWEEP_ROWS)
#define TILE_COLUMNS (SWEEPS_ACROSS * SWEEP_COLUMNS)
#define ITEM_ROWS (SWEEPS_DOWN * REGISTER_ROWS)
#define ITEM_VECTORS (SWEEPS_ACROSS * REGISTER_VECTORS)

#define VECTORS_IN(floats) (((floats) + WIDTH - 1) / WIDTH)
// The floats from one line of a tile to the next. The spare vector spreads a column over the banks
// of a GPU and the cache sets of a CPU.
#define PITCH(floats) ((VECTORS_IN(floats) + 1) * WIDTH)
#define B_PITCH PITCH(TILE_COLUMNS)

typedef floatv Sums[ITEM_ROWS][ITEM_VECTORS];

INLINE int item_down(void) { return ITEMS_DOWN == 1 ? 0 : (uint)get_local_id(0) / ITEMS_ACROSS; }
INLINE int item_across(void) { return (uint)get_local_id(0) % ITEMS_ACROSS; }
// Where in the tile the item's sums[i][j] lies.
INLINE int tile_row(int i) { return i * ITEMS_DOWN + item_down(); }
INLINE int tile_column(int j) { return (j * ITEMS_ACROSS + item_across()) * WIDTH; }

// While a tile is copied, this many items share a line, which runs the way that memory does.
#define ITEMS_ALONG(length) (ITEMS < VECTORS_IN(length) ? ITEMS : VECTORS_IN(length))

INLINE int first_line(int items_along) {
  return ITEMS == 1 ? 0 : (uint)get_local_id(0) / items_along;
}
INLINE int first_in_line(int items_along) { return (uint)get_local_id(0) % items_along * WIDTH; }

// Copies the `size.x` by `size.y` elements at `from`, with zeros around them up to `filled`.
INLINE void copy_tile(local float* tile, int pitch, int items_along, global const float* from,
                      Matrix matrix, int2 size, int2 filled) {
  for (int line = first_line(items_along); line < filled.x; line += ITEMS / items_along) {
    const int length = line < size.x ? size.y : 0;
    global const float* row = from + min(line, size.x - 1) * matrix.row_stride;
    for (int i = first_in_line(items_along); i < filled.y; i += items_along * WIDTH) {
      *(local floatv*)(tile + line * pitch + i) =
          i < length ? load(row + column_offset(matrix, i), matrix.column_stride, length - i)
                     : (floatv)0.0f;
    }
  }
}

// Copies `depth` rows of `columns` of a second operand, which has no panels.
INLINE void copy_transposed_b(local float* tile, global const float* from, Matrix matrix, int depth,
                              int columns) {
  const int items_along = ITEMS_ALONG(TILE_DEPTH);
  const int filled = round_up(columns, SWEEP_COLUMNS);
  for (int column = first_line(items_along); column < filled; column += ITEMS / items_along) {
    // Sums past the last column are never stored, so it may as well be repeated there.
    global const float* line = from + min(column, columns - 1) * matrix.column_stride;
    for (int k = first_in_line(items_along); k < depth; k += items_along * WIDTH) {
      UNROLL for (int i = 0; i < WIDTH; ++i) {
        tile[(k + i) * B_PITCH + column] = line[min(k + i, depth - 1) * matrix.row_stride];
      }
    }
  }
}

INLINE void copy_b(local float* tile, global const float* from, Matrix matrix, int depth,
                   int columns) {
  copy_tile(tile, B_PITCH, ITEMS_ALONG(TILE_COLUMNS), from, matrix, (int2)(depth, columns),
            (int2)(depth, round_up(columns, SWEEP_COLUMNS)));
}

// Adds a times b to the sums, or to zeros if `is_first`. `size` is rows, columns and depth. The
// tiles must be filled to the end of the last sweep that `size` reaches.
INLINE void multiply_tiles(Sums sums, bool is_first, local const float* a, int a_row_stride,
                           int a_depth_stride, local const float* b, int3 size) {
#pragma OPENCL FP_CONTRACT ON
  for (int across = 0; across < SWEEPS_ACROSS; ++across) {
    for (int down = 0; down < SWEEPS_DOWN; ++down) {
      if ((down > 0 && down * SWEEP_ROWS >= size.x) ||
          (across > 0 && across * SWEEP_COLUMNS >= size.y)) {
        break;
      }
      const int i0 = down * REGISTER_ROWS, j0 = across * REGISTER_VECTORS;
      floatv held[REGISTER_ROWS][REGISTER_VECTORS];
      UNROLL for (int i = 0; i < REGISTER_ROWS; ++i) {
        UNROLL for (int j = 0; j < REGISTER_VECTORS; ++j) {
          held[i][j] = is_first ? (floatv)0.0f : sums[i0 + i][j0 + j];
        }
      }
      local const float* a_at = a + tile_row(i0) * a_row_stride;
      local const float* b_at = b + tile_column(j0);
#pragma unroll 4
      for (int k = 0; k < size.z; ++k, a_at += a_depth_stride, b_at += B_PITCH) {
        floatv right[REGISTER_VECTORS];
        UNROLL for (int j = 0; j < REGISTER_VECTORS; ++j) {
          right[j] = ((local const floatv*)b_at)[j * ITEMS_ACROSS];
        }
        UNROLL for (int i = 0; i < REGISTER_ROWS; ++i) {
          const floatv left = a_at[i * ITEMS_DOWN * a_row_stride];
          UNROLL for (int j = 0; j < REGISTER_VECTORS; ++j) held[i][j] += left * right[j];
        }
      }
      UNROLL for (int i = 0; i < REGISTER_ROWS; ++i) {
        UNROLL for (int j = 0; j < REGISTER_VECTORS; ++j) sums[i0 + i][j0 + j] = held[i][j];
      }
    }
  }
}
