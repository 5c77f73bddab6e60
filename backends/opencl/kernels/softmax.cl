// See rows.cl. A NaN reaches the whole row through the sum, so the maximum may ignore it.

#define LARGER_OF(a, b) ((b) > (a) ? (b) : (a))
DEFINE_LANE_FOLD(largest_lane, float, LARGER_OF)
DEFINE_TEAM_FOLD(largest_in_team, float, LARGER_OF)

KERNEL softmax(MEMORY(x), MEMORY(result), Layout rows, Layout columns, Team team) {
  JOIN_ROW();
  Value own = -INFINITY;
  for (uint i = me.rank; i < end; i += SIZE_OF(team)) {
    const Value value = READ(x, 0);
    own = LARGER_OF(own, value);
  }
  const float largest = largest_in_team(slots, team, me, largest_lane(own));
  ROW_SUM(sum, exp(READ(x, 0) - largest));
  for (uint i = me.rank; i < end; i += SIZE_OF(team)) WRITE(exp(READ(x, 0) - largest) / sum);
}
