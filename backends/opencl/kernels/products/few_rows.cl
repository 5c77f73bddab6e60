// A batch of matrix products with so few rows that reading the second operand is all the work.
//
// A work-group takes ROWS rows and a few columns, and its items share out the depth. Items that are
// neighbours read neighbouring memory: across the columns, or with B_TRANSPOSED down the depth.

#define ITEMS_ACROSS (ITEMS / ITEMS_DEEP)

// The parameters are those of gemm.
KERNEL few_rows(MEMORY(a), Matrix a_layout, MEMORY(b), Matrix b_layout, IndexMap groups,
                IndexMap batches, IndexMap result_rows, int4 whole, int4 share RESULT_PARAMETERS) {
#pragma OPENCL FP_CONTRACT ON
  const uint item = get_local_id(0);
  const int deep = B_TRANSPOSED ? item % ITEMS_DEEP : item / ITEMS_ACROSS;
  const int across = B_TRANSPOSED ? item / ITEMS_DEEP : item % ITEMS_ACROSS;
  const int4 start = as_int4(locate(&groups, get_group_id(0)));
  const int4 batch = as_int4(locate(&batches, start.w));
  const int column = start.y + across * VECTORS * WIDTH;
  const int columns = whole.y - column;
  const int end = start.z + min(share.z, whole.z - start.z);
  global const float* b = FLOATS(b) + batch.y;
  // Rows and columns past the end repeat the last, and are not stored.
  global const float* a[ROWS];
  UNROLL for (int i = 0; i < ROWS; ++i) {
    a[i] = FLOATS(a) + batch.x + min(start.x + i, whole.x - 1) * a_layout.row_stride;
  }

  floatv sums[ROWS][VECTORS];
#if B_TRANSPOSED
  // ROWS and VECTORS are 1.
  floatv dots[WIDTH];
  UNROLL for (int j = 0; j < WIDTH; ++j) dots[j] = 0.0f;
  for (int k = start.z + deep * WIDTH; k < end; k += ITEMS_DEEP * WIDTH) {
    const floatv left = load(a[0] + k * a_layout.column_stride, a_layout.column_stride, end - k);
    UNROLL for (int j = 0; j < WIDTH; ++j) {
      const int offset = min(column + j, whole.y - 1) * b_layout.column_stride + k;
      dots[j] += left * load(b + offset, 1, end - k);
    }
  }
  float lanes[WIDTH];
  UNROLL for (int j = 0; j < WIDTH; ++j) lanes[j] = sum_of_lanes(dots[j]);
  sums[0][0] = vloadv(0, lanes);
#else
  int offsets[VECTORS];
  UNROLL for (int j = 0; j < VECTORS; ++j) {
    offsets[j] = j * WIDTH < columns ? column_offset(b_layout, column + j * WIDTH) : 0;
    UNROLL for (int i = 0; i < ROWS; ++i) sums[i][j] = 0.0f;
  }
#define ACCUMULATE(stride, count)                                                              \
  for (int k = start.z + deep; k < end; k += ITEMS_DEEP) {                                           \
    UNROLL for (int j = 0; j < VECTORS; ++j) {                                                 \
      const floatv right = load(b + k * b_layout.row_stride + offsets[j], stride, count);      \
      UNROLL for (int i = 0; i < ROWS; ++i) sums[i][j] += a[i][k * a_layout.column_stride] * right; \
    }                                                                                          \
  }
  if (columns >= VECTORS * WIDTH && b_layout.column_stride == 1) {
    ACCUMULATE(1, WIDTH)
  } else {
    ACCUMULATE(b_layout.column_stride, columns - j * WIDTH)
  }
#endif

#if ITEMS_DEEP > 1
  // VECTORS is 1.
  local floatv parts[ROWS][ITEMS];
  UNROLL for (int i = 0; i < ROWS; ++i) parts[i][item] = sums[i][0];
  SYNC();
  if (deep > 0) return;
  for (int other = 1; other < ITEMS_DEEP; ++other) {
    UNROLL for (int i = 0; i < ROWS; ++i) {
      sums[i][0] += parts[i][item + other * (B_TRANSPOSED ? 1 : ITEMS_ACROSS)];
    }
  }
#endif

  const int first_row = batch.z + start.z / share.z * whole.w * whole.x;
  EACH_SUM for (int i = 0; i < ROWS; ++i) {
    if (start.x + i >= whole.x) break;
    const int row = first_row + (int)locate(&result_rows, start.x + i).x;
    EACH_SUM for (int j = 0; j < VECTORS; ++j) {
      if (j * WIDTH >= columns) break;
      finish(sums[i][j], row, batch.w + column + j * WIDTH, columns - j * WIDTH RESULT_ARGUMENTS);
    }
  }
}
