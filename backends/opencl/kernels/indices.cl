// The index tensors of a gather or a scatter. EACH_INDEX(DO) is DO(0) DO(1) and so on, and index k
// is stream k + 1.

typedef struct {
  struct {
    uint size, stride;
  } axes[STREAMS - 1];
} Indexed;

#define INDEX_PARAMETER(k) MEMORY(index##k),
#define INDICES EACH_INDEX(INDEX_PARAMETER) Indexed indexed, MEMORY(fault),

INLINE bool follow(long index, uint size, uint stride, uint* offset) {
  *offset += (uint)(index < 0 ? index + size : index) * stride;
  return index >= -(long)size && index < size;
}

#define FOLLOW_INDEX(k)                                                       \
  is_valid &= follow(*AT(long, index##k, at.of[k + 1]), indexed.axes[k].size, \
                     indexed.axes[k].stride, &offset);

// Declares `offset`, which is stream 0 of `at` moved by the indices, and `is_valid`.
#define FOLLOW_INDICES()   \
  uint offset = at.of[0];  \
  bool is_valid = true;    \
  EACH_INDEX(FOLLOW_INDEX) \
  if (!is_valid) atomic_or(ELEMENTS(int, fault), 1)
