// Turns dense rows of products of queries and keys into attention's weights, in place. A work-group
// takes a row, and `rows` gives its offset in the mask.
KERNEL weigh_scores(MEMORY(products), MEMORY(mask), int mask_stride, IndexMap rows, int keys,
                    Scoring scoring) {
  local float maxima[ITEMS], sums[ITEMS];
  const int item = get_local_id(0);
  global float* row = FLOATS(products) + get_group_id(0) * keys;
  global const float* mask = FLOATS(mask) + (int)locate(&rows, get_group_id(0)).x;
#define EACH_VECTOR for (int i = item * WIDTH; i < keys; i += ITEMS * WIDTH)

  floatv most = -INFINITY;
  EACH_VECTOR {
    const floatv scores =
        score(load(row + i, 1, keys - i), scoring, mask + i * mask_stride, mask_stride, keys - i);
    store(scores, row + i, 1, keys - i);
    most = larger(most, scores);
  }
  maxima[item] = largest_lane(most);
  SYNC();
  float largest = -INFINITY;
  for (int i = 0; i < ITEMS; ++i) largest = fmax(largest, maxima[i]);

  floatv sum = 0.0f;
  EACH_VECTOR {
    const floatv weights =
        exp(only_first(load(row + i, 1, keys - i), keys - i) - shift_for(largest));
    store(without_nans(weights), row + i, 1, keys - i);
    sum += weights;
  }
  sums[item] = sum_of_lanes(sum);
  SYNC();
  float total = 0.0f;
  for (int i = 0; i < ITEMS; ++i) total += sums[i];

  const float factor = normalizer(total, scoring);
  EACH_VECTOR store(load(row + i, 1, keys - i) * factor, row + i, 1, keys - i);
}
