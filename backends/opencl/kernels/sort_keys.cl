// Turns the bits of each element into a key, whose unsigned order is the order wanted. `sign` is
// the sign bit if the type has one, and `infinity` the bits of that value if the type has it. The
// keys are then xored with `flip`.

// `elements` gives an item its offset in x, and its position in its line.
KERNEL sort_keys(MEMORY(x), MEMORY(keys), MEMORY(positions), Layout elements, ulong sign,
                 ulong infinity, ulong flip) {
  const uint element = get_global_id(0);
  if (element >= elements.count) return;
  const Offsets at = locate(&elements, element);
  const ulong bits = *AT(ELEMENT, x, at.of[0]);
  const ulong magnitude = bits & ~sign;
  ulong key = bits ^ sign;
  if (infinity != 0) {
    // Both zeros get one key, and so does every NaN.
    key = bits == magnitude ? sign + magnitude : sign - magnitude;
    if (magnitude > infinity) key = ULONG_MAX;
  }
  ELEMENTS(ulong, keys)[element] = key ^ flip;
  ELEMENTS(int, positions)[element] = at.of[1];
}
