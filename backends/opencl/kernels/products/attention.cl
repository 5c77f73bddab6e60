// Attention that keeps no more than one tile of scores.
//
// A work-group takes a tile of one head's queries and a tile of its value columns. For each tile of
// keys it multiplies, updates each row's running maximum, rescales what it has summed so far, and
// multiplies the weights by the values. An item has the same rows in both products.

#define Q_PITCH PITCH(TILE_DEPTH)
#define WEIGHT_PITCH PITCH(TILE_COLUMNS)

// `groups` gives a work-group its first query and value column, and its head among all batches.
// `heads` gives that head's offsets in q, k, v and the mask, and `results` in the result. k is
// described transposed. `whole` is the queries, the value columns, the depth and the keys, of which
// there is at least one.
KERNEL attention(MEMORY(q), Matrix q_layout, MEMORY(k), Matrix k_layout, MEMORY(v), Matrix v_layout,
                 MEMORY(mask), Matrix mask_layout, MEMORY(result), int result_stride,
                 IndexMap groups, IndexMap heads, IndexMap results, int4 whole, int share_rows,
                 Scoring scoring) {
  // The first holds queries and then weights, the second keys and then values.
  local floatv a_vectors[TILE_ROWS * (Q_PITCH > WEIGHT_PITCH ? Q_PITCH : WEIGHT_PITCH) / WIDTH];
  local floatv b_vectors[TILE_DEPTH * B_PITCH / WIDTH];
  local float row_parts[TILE_ROWS][ITEMS_ACROSS];
  local float* a_tile = (local float*)a_vectors;
  local float* b_tile = (local float*)b_vectors;

  const int4 start = as_int4(locate(&groups, get_group_id(0)));
  const int4 head = as_int4(locate(&heads, start.w));
  const int rows = min(share_rows, whole.x - start.x);
  const int filled_rows = round_up(rows, SWEEP_ROWS);
  const int columns = min(TILE_COLUMNS, whole.y - start.y);
  global const float* q = FLOATS(q) + head.x + start.x * q_layout.row_stride;
  global const float* k = FLOATS(k) + head.y;
  global const float* v = FLOATS(v) + head.z + start.y * v_layout.column_stride;
  global const float* mask = FLOATS(mask) + head.w + start.x * mask_layout.row_stride;

#define EACH_ROW EACH_SUM for (int i = 0; i < ITEM_ROWS; ++i) if (tile_row(i) < filled_rows)
#define EACH_VECTOR(limit) \
  EACH_SUM for (int j = 0; j < ITEM_VECTORS; ++j) if (tile_column(j) < (limit))

  Sums mixed;
  float largest[ITEM_ROWS];
  float total[ITEM_ROWS];  // Of the weights in this item's columns.
  EACH_ROW largest[i] = -INFINITY, total[i] = 0.0f;

  for (int key = 0; key < whole.w; key += TILE_COLUMNS) {
    const int keys = min(TILE_COLUMNS, whole.w - key);
    Sums scores;
    int done = 0;
    do {
      const int depth = min(TILE_DEPTH, whole.z - done);
      copy_tile(a_tile, Q_PITCH, ITEMS_ALONG(TILE_DEPTH), q + done * q_layout.column_stride,
                q_layout, (int2)(rows, depth), (int2)(filled_rows, depth));
      copy_transposed_b(b_tile, k + done * k_layout.row_stride + key * k_layout.column_stride,
                        k_layout, depth, keys);
      SYNC();
      multiply_tiles(scores, done == 0, a_tile, Q_PITCH, 1, b_tile, (int3)(rows, keys, depth));
      SYNC();
      done += TILE_DEPTH;
    } while (done < whole.z);

    EACH_ROW {
      global const float* mask_row = mask + min(tile_row(i), rows - 1) * mask_layout.row_stride;
      floatv most = largest[i];
      EACH_VECTOR(keys) {
        scores[i][j] = score(scores[i][j], scoring,
                             mask_row + (key + tile_column(j)) * mask_layout.column_stride,
                             mask_layout.column_stride, keys - tile_column(j));
        most = larger(most, scores[i][j]);
      }
      row_parts[tile_row(i)][item_across()] = largest_lane(most);
    }
    SYNC();
    EACH_ROW {
      float most = -INFINITY;
      for (int j = 0; j < ITEMS_ACROSS; ++j) most = fmax(most, row_parts[tile_row(i)][j]);
      const float shift = shift_for(most);
      floatv sum = 0.0f;
      EACH_VECTOR(keys) {
        const floatv weights = exp(scores[i][j] - shift);
        sum += weights;
        *(local floatv*)(a_tile + tile_row(i) * WEIGHT_PITCH + tile_column(j)) =
            without_nans(weights);
      }
      if (key > 0 && most > largest[i]) {
        const float rescale = exp(largest[i] - most);
        total[i] *= rescale;
        EACH_VECTOR(columns) mixed[i][j] *= rescale;
      }
      largest[i] = most;
      total[i] += sum_of_lanes(sum);
    }

    for (done = 0; done < keys; done += TILE_DEPTH) {
      const int depth = min(TILE_DEPTH, keys - done);
      copy_b(b_tile, v + (key + done) * v_layout.row_stride, v_layout, depth, columns);
      SYNC();
      multiply_tiles(mixed, key + done == 0, a_tile + done, WEIGHT_PITCH, 1, b_tile,
                     (int3)(rows, columns, depth));
      SYNC();
    }
  }

  EACH_ROW row_parts[tile_row(i)][item_across()] = total[i];
  SYNC();
  global float* result = FLOATS(result) + (int)locate(&results, start.w).x + start.y;
  EACH_ROW if (tile_row(i) < rows) {
    float sum = 0.0f;
    for (int j = 0; j < ITEMS_ACROSS; ++j) sum += row_parts[tile_row(i)][j];
    const float factor = normalizer(sum, scoring);
    EACH_VECTOR(columns) {
      store(mixed[i][j] * factor, result + (start.x + tile_row(i)) * result_stride + tile_column(j),
            1, columns - tile_column(j));
    }
  }
}
