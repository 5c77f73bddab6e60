// A team scans one segment of a line, an element for each member at a time. With `only_totals` it
// writes just the segment's total, to `totals`. Without, it starts from what `totals` holds for the
// segment before.

// `segments` gives a segment its offset in x and the result, its offset in `totals`, and its first
// position in the line.
KERNEL scan(MEMORY(x), MEMORY(result), MEMORY(totals), Layout segments, Team team, uint length,
            uint segment_length, uint stride, uint only_totals) {
  local ELEMENT elements[ITEMS], prefixes[ITEMS];
  const Member me = join(team, get_group_id(0));
  const bool has_task = me.task < segments.count;
  const Offsets at = locate(&segments, me.task);
  const uint count = has_task ? min(segment_length, length - at.of[2]) : 0;
  const bool follows = has_task && !only_totals && at.of[2] > 0;
  const ELEMENT before = follows ? *AT(ELEMENT, totals, at.of[1] - stride) : IDENTITY;

  ELEMENT running = IDENTITY;
  uint first = 0;
  do {
    const uint i = first + me.rank;
    elements[get_local_id(0)] = i < count ? *AT(ELEMENT, x, at.of[0] + i * stride) : IDENTITY;
    SYNC();
    // Within each bundle of FAN members, and then across the bundles.
    const uint bundle = me.rank - me.rank % FAN;
    ELEMENT value = IDENTITY;
    for (uint rank = bundle; rank <= me.rank; ++rank) {
      value = combine(value, elements[slot_of(team, me, rank)]);
    }
    prefixes[get_local_id(0)] = value;
    SYNC();
    for (uint start = 0; start < SIZE_OF(team); start += FAN) {
      if (start == bundle) value = combine(running, value);
      running = combine(running, prefixes[slot_of(team, me, min(start + FAN, SIZE_OF(team)) - 1)]);
    }
    if (i < count && !only_totals) {
      *AT(ELEMENT, result, at.of[0] + i * stride) = combine(before, value);
    }
    first += SIZE_OF(team);
  } while (first < segment_length);
  if (has_task && only_totals && me.rank == 0) *AT(ELEMENT, totals, at.of[1]) = running;
}
