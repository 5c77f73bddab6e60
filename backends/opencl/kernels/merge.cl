// One pass of a stable merge sort over lines of `length` keys, each with a position. It merges
// sorted runs of `run` keys into runs of `merged`. An item finds the new place of one key, by
// counting in each other run the keys that go before it.

KERNEL merge(MEMORY(keys), MEMORY(positions), MEMORY(new_keys), MEMORY(new_positions), uint count,
             uint length, uint run, uint merged) {
  const uint element = get_global_id(0);
  if (element >= count) return;
  const uint own = element % length;
  global const ulong* line = ELEMENTS(ulong, keys) + (element - own);
  const ulong key = line[own];
  const uint first = own - own % merged;
  const uint end = min(length, first + merged);
  uint place = element - own + first;
  for (uint start = first; start < end; start += run) {
    uint low = start, high = min(end, start + run);
    if (own >= low && own < high) low = high = own;
    while (low < high) {
      const uint middle = low + (high - low) / 2;
      if (line[middle] < key || (line[middle] == key && middle < own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low - start;
  }
  ELEMENTS(ulong, new_keys)[place] = key;
  ELEMENTS(int, new_positions)[place] = ELEMENTS(int, positions)[element];
}
