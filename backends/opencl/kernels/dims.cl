// Writes the first `count` of the numbers that it is handed.

typedef struct {
  long of[CAPACITY];
} Numbers;

KERNEL dims(MEMORY(result), Numbers numbers, uint count) {
  UNROLL for (uint i = 0; i < CAPACITY; ++i) {
    if (i < count) ELEMENTS(long, result)[i] = numbers.of[i];
  }
}
