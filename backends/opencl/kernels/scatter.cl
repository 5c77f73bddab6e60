// The updates are sorted stably by their keys, so those that meet in one place are neighbours. The
// item of the first combines them all, in their own order.

// `elements` gives an item its offsets in the result and in the updates, and its sorted position.
KERNEL scatter(MEMORY(keys), MEMORY(positions), MEMORY(updates), MEMORY(result), Layout elements,
               uint count, uint update_stride) {
  if (get_global_id(0) >= elements.count) return;
  const Offsets at = locate(&elements, get_global_id(0));
  global const ulong* sorted = ELEMENTS(ulong, keys);
  uint i = at.of[2];
  const ulong key = sorted[i];
  if (key == ULONG_MAX || (i > 0 && sorted[i - 1] == key)) return;
  global ELEMENT* place = AT(ELEMENT, result, at.of[0] + (uint)key);
  VECTOR(ELEMENT) value = LOAD(place);
  for (; i < count && sorted[i] == key; ++i) {
    const uint offset = at.of[1] + ELEMENTS(int, positions)[i] * update_stride;
    value = combine(value, LOAD(AT(ELEMENT, updates, offset)));
  }
  STORE(place, value);
}
