// An item combines one window. With FINDS_WINNER it writes instead which tap holds the first NaN or
// else the first largest element, or -1 if all are padding.
//
// Stream 0 is x, and the next SPATIAL are coordinates in x, which may lie in the padding.

typedef VECTOR(float) Value;

typedef struct {
  uint of[SPATIAL];
} Sizes;

KERNEL pool(OPERANDS MEMORY(x), MEMORY(result), Layout windows, Layout taps, Sizes sizes) {
  const uint window = get_global_id(0);
  if (window >= windows.count) return;
  const Offsets start = locate(&windows, window);
  Value total = (Value)(IDENTITY);
#ifdef FINDS_WINNER
  VECTOR(int) winner = -1;
#endif
  for (uint tap = 0; tap < taps.count; ++tap) {
    const Offsets at = advance(start, &taps, tap);
    bool is_inside = true;
    UNROLL for (int i = 0; i < SPATIAL; ++i) is_inside &= at.of[1 + i] < sizes.of[i];
    if (!is_inside) continue;
    const Value value = LOAD(AT(float, x, at.of[0]));
#ifdef FINDS_WINNER
    winner = (winner < 0) | ((total == total) & !(value <= total)) ? (VECTOR(int))(tap) : winner;
#endif
    total = combine(total, value);
  }
#ifdef FINDS_WINNER
  STORE(AT(int, result, window * WIDTH), winner);
#else
  STORE(AT(float, result, window * WIDTH), EPILOGUE(total, start));
#endif
}
