// An item sums, for one element of the result, what each window that covers it holds for it. No two
// items write one place, and the order of each sum is fixed. With HAS_WINNERS a window counts only
// for the tap that `winners`, which is laid out as x is, names.
//
// Stream 0 is x. The next SPATIAL are the coordinates at which a window would have to start.

typedef VECTOR(ELEMENT) Value;

typedef struct {
  struct {
    Divisor spacing;
    uint count, stride;  // Of the windows in x.
  } axes[SPATIAL];
} Windows;

KERNEL fold(MEMORY(x),
#ifdef HAS_WINNERS
            MEMORY(winners),
#endif
            MEMORY(result), Layout elements, Layout taps, Windows windows) {
  const uint element = get_global_id(0);
  if (element >= elements.count) return;
  const Offsets start = locate(&elements, element);
  Value total = 0;
  for (uint tap = 0; tap < taps.count; ++tap) {
    const Offsets at = advance(start, &taps, tap);
    uint offset = at.of[0];
    bool exists = true;
    UNROLL for (int i = 0; i < SPATIAL; ++i) {
      const uint first = at.of[1 + i];
      const uint window = divide(first, windows.axes[i].spacing);
      exists &= (int)first >= 0 && window < windows.axes[i].count &&
                window * windows.axes[i].spacing.value == first;
      offset += window * windows.axes[i].stride;
    }
    if (!exists) continue;
    Value value = LOAD(AT(ELEMENT, x, offset));
#ifdef HAS_WINNERS
    value = LOAD(AT(int, winners, offset)) == (int)tap ? value : (Value)(0);
#endif
    total = combine(total, value);
  }
  STORE(AT(ELEMENT, result, element * WIDTH), total);
}
