// A batch of matrix products, tiled through local memory.
//
// A_TRANSPOSED and B_TRANSPOSED say that memory runs down that operand's columns. With A_WINDOWS,
// the first operand is the windows of an image: that is a convolution, and transposed it is the
// gradient of the filters.

// The tile of the first operand keeps the direction of its memory.
#if A_TRANSPOSED
#define A_LINES TILE_DEPTH
#define A_LENGTH TILE_ROWS
#else
#define A_LINES TILE_ROWS
#define A_LENGTH TILE_DEPTH
#endif
#define A_PITCH PITCH(A_LENGTH)
#define A_ITEMS_ALONG ITEMS_ALONG(A_LENGTH)
#define A_LINE_STEP (ITEMS / A_ITEMS_ALONG)
#define A_ITEM_LINES ((A_LINES + A_LINE_STEP - 1) / A_LINE_STEP)

#if A_WINDOWS
// As copy_tile, for the pixels and taps from `start` on. What lies past `size` repeats the last
// pixel or tap, since the sums that it reaches are never stored.
INLINE void copy_windows(local float* tile, global const float* image, const Windows* windows,
                         int2 start, int2 size, int2 filled) {
#define EACH_LINE                                             \
  for (int n = 0, line = first_line(A_ITEMS_ALONG);           \
       n < A_ITEM_LINES && line < filled.x; ++n, line += A_LINE_STEP)
  uint4 pixels[A_ITEM_LINES];
  EACH_LINE pixels[n] = locate(&windows->pixels, start.x + min(line, size.x - 1));
  const Digit* channel = &windows->taps.digits[3];
  for (int i = first_in_line(A_ITEMS_ALONG); i < filled.y; i += A_ITEMS_ALONG * WIDTH) {
    if (i + WIDTH <= size.y && channel->step[0] == 1 &&
        last_digit(&windows->taps, start.y + i) + WIDTH <= channel->size) {
      const uint4 tap = locate(&windows->taps, start.y + i);
      EACH_LINE {
        const uint4 place = pixels[n] + tap;
        *(local floatv*)(tile + line * A_PITCH + i) =
            is_inside(windows, place) ? vloadv(0, image + (int)place.x) : (floatv)0.0f;
      }
      continue;
    }
    for (int lane = i; lane < min(i + WIDTH, filled.y); ++lane) {
      const uint4 tap = locate(&windows->taps, start.y + min(lane, size.y - 1));
      EACH_LINE {
        const uint4 place = pixels[n] + tap;
        tile[line * A_PITCH + lane] = is_inside(windows, place) ? image[(int)place.x] : 0.0f;
      }
    }
  }
#undef EACH_LINE
}
#define ALayout Windows
#else
#define ALayout Matrix
#endif

// `groups` gives a work-group its first row, column and depth, and its batch. `batches` gives the
// offsets of a and b, and the first row and column of the result. `whole` is the rows, columns,
// depth and batches, and `share` the most of each that a group takes. Each share of the depth has a
// result of its own, after those of all batches of the share before.
KERNEL gemm(MEMORY(a), ALayout a_layout, MEMORY(b), Matrix b_layout, IndexMap groups,
            IndexMap batches, IndexMap result_rows, int4 whole, int4 share RESULT_PARAMETERS) {
  local floatv a_vectors[A_LINES * A_PITCH / WIDTH], b_vectors[TILE_DEPTH * B_PITCH / WIDTH];
  local float* a_tile = (local float*)a_vectors;
  local float* b_tile = (local float*)b_vectors;

  const int4 start = as_int4(locate(&groups, get_group_id(0)));
  const int4 batch = as_int4(locate(&batches, start.w));
  const int4 size = min(share, whole - start);
  global const float* a = FLOATS(a) + batch.x;
  global const float* b = FLOATS(b) + batch.y + column_offset(b_layout, start.y);

  Sums sums;
  int done = 0;
  do {
    const int k = start.z + done;
    const int depth = min(TILE_DEPTH, size.z - done);
    int2 a_start = (int2)(start.x, k);
    int2 a_size = (int2)(size.x, depth);
    int2 a_filled = (int2)(round_up(size.x, SWEEP_ROWS), depth);
    if (A_TRANSPOSED) a_start = a_start.yx, a_size = a_size.yx, a_filled = a_filled.yx;
    if (depth > 0) {
#if A_WINDOWS
      copy_windows(a_tile, a, &a_layout, a_start, a_size, a_filled);
#else
      copy_tile(a_tile, A_PITCH, A_ITEMS_ALONG,
                a + a_start.x * a_layout.row_stride + a_start.y * a_layout.column_stride, a_layout,
                a_size, a_filled);
#endif
#if B_TRANSPOSED
      copy_transposed_b(b_tile, b + k * b_layout.row_stride, b_layout, depth, size.y);
#else
      copy_b(b_tile, b + k * b_layout.row_stride, b_layout, depth, size.y);
#endif
    }
    SYNC();
    multiply_tiles(sums, done == 0, a_tile, A_TRANSPOSED ? 1 : A_PITCH, A_TRANSPOSED ? A_PITCH : 1,
                   b_tile, (int3)(size.xy, depth));
    SYNC();
    done += TILE_DEPTH;
  } while (done < size.z);

  const int first_row = batch.z + start.z / share.z * whole.w * whole.x;
  EACH_SUM for (int i = 0; i < ITEM_ROWS; ++i) {
    if (tile_row(i) >= size.x) break;
    const int row = first_row + (int)locate(&result_rows, start.x + tile_row(i)).x;
    EACH_SUM for (int j = 0; j < ITEM_VECTORS; ++j) {
      if (tile_column(j) >= size.y) break;
      finish(sums[i][j], row, batch.w + start.y + tile_column(j),
             size.y - tile_column(j) RESULT_ARGUMENTS);
    }
  }
}
