// How attention turns products of queries and keys into weights.

typedef struct {
  float scale;
  float hide_at_most;  // NaN to hide nothing.
  float no_softmax;    // Each weight of a row that has no softmax: NaN, or 0.
} Scoring;

// With -infinity in the lanes from `count` on.
INLINE floatv only_first(floatv scores, int count) {
  int lanes[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; ++i) lanes[i] = i;
  return select((floatv)(-INFINITY), scores, vloadv(0, lanes) < count);
}

// The scores of `count` keys. `mask` is at the first of them.
INLINE floatv score(floatv products, Scoring scoring, global const float* mask, int mask_stride,
                    int count) {
  products *= scoring.scale;
#if HAS_MASK
  const floatv added = load(mask, mask_stride, count);
  products = select(products, (floatv)0.0f, added <= scoring.hide_at_most) + added;
#endif
  return only_first(products, count);
}

// Passes over NaN, which shows in the sum of the weights instead.
INLINE floatv larger(floatv largest, floatv scores) {
  return select(largest, scores, scores > largest);
}

INLINE float largest_lane(floatv value) {
  float lanes[WIDTH];
  vstorev(value, 0, lanes);
  float largest = lanes[0];
  UNROLL for (int i = 1; i < WIDTH; ++i) largest = lanes[i] > largest ? lanes[i] : largest;
  return largest;
}

// What is taken from each score before exp. While all are -infinity, their weights are 0.
INLINE float shift_for(float largest) { return largest == -INFINITY ? 0.0f : largest; }

INLINE floatv without_nans(floatv weights) {
  return select((floatv)0.0f, weights, weights == weights);
}

// What the weights are multiplied by in the end. Their sum is 0 if all scores were -infinity, and
// NaN if one was NaN or +infinity.
INLINE float normalizer(float sum, Scoring scoring) {
  return sum > 0.0f ? 1.0f / sum : scoring.no_softmax;
}
