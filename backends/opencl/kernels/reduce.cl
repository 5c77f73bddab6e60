// A team combines FORMULA over one share of the `reduced` positions, for one `kept` position. The
// result is [share][kept position]. Vectors lie along the kept positions, or with FOLDS_LANES along
// the reduced ones.

typedef VECTOR(ELEMENT) Value;

DEFINE_TEAM_FOLD(fold_team, Value, combine)
#ifdef FOLDS_LANES
DEFINE_LANE_FOLD(fold_lanes, ELEMENT, combine_lanes)
#endif

KERNEL reduce(OPERANDS MEMORY(result), Layout kept, Layout reduced, Team team,
              uint groups_per_share, uint share_length, uint divisor) {
  local Value slots[ITEMS];
  const uint share = get_group_id(0) / groups_per_share;
  const Member me = join(team, get_group_id(0) % groups_per_share);
  const bool has_task = me.task < kept.count;
  const uint begin = share * share_length;
  const uint end = has_task ? min(reduced.count, begin + share_length) : 0;
  const Offsets start = locate(&kept, me.task);
  Offsets at;
  Value total = (Value)(IDENTITY);
  ACCUMULATE(total, Value, combine, (Value)(IDENTITY), begin + me.rank, end, SIZE_OF(team),
             (at = advance(start, &reduced, i), FORMULA(at)))
  total = fold_team(slots, team, me, total);
  if (!has_task || me.rank != 0) return;
  const uint place = share * kept.count + me.task;
#ifdef FOLDS_LANES
  *AT(ELEMENT, result, place) = DIVIDED(fold_lanes(total), divisor);
#else
  STORE(AT(ELEMENT, result, place * WIDTH), DIVIDED(total, divisor));
#endif
}
