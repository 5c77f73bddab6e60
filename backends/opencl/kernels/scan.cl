// A team scans one segment of a line, an element for each member at a time. With `only_totals` it
// writes just the segment's total, to `totals`. Without, it starts from what `totals` holds for the
// segment before.

// `segments` gives a segment its offset in x and the result, its offset in `totals`, and its first
// position in the line.
KERNEL scan(MEMORY(x), MEMORY(result), MEMORY(totals), Layout segments, Team team, uint length,
            uint segment_length, uint stride, uint only_totals) {
  local ELEMENT slots[ITEMS];
  const uint item = get_local_id(0);
  const Member me = join(team, get_group_id(0));
  const bool has_task = me.task < segments.count;
  const Offsets at = locate(&segments, me.task);
  const uint count = has_task ? min(segment_length, length - at.of[2]) : 0;
  const bool follows = has_task && !only_totals && at.of[2] > 0;
  const ELEMENT before = follows ? *AT(ELEMENT, totals, at.of[1] - stride) : IDENTITY;

  ELEMENT running = IDENTITY;
  for (uint first = 0; first < segment_length; first += SIZE_OF(team)) {
    const uint i = first + me.rank;
    ELEMENT value = i < count ? *AT(ELEMENT, x, at.of[0] + i * stride) : IDENTITY;
    slots[item] = value;
    SYNC();
    for (uint reach = 1; reach < SIZE_OF(team); reach *= 2) {
      if (me.rank >= reach) value = combine(slots[item - reach * team.spacing], value);
      SYNC();
      slots[item] = value;
      SYNC();
    }
    if (i < count && !only_totals) {
      *AT(ELEMENT, result, at.of[0] + i * stride) = combine(before, combine(running, value));
    }
    running = combine(running, slots[item + (SIZE_OF(team) - 1 - me.rank) * team.spacing]);
    SYNC();
  }
  if (has_task && only_totals && me.rank == 0) *AT(ELEMENT, totals, at.of[1]) = running;
}
