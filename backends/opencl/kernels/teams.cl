// Items of one work-group that share a task. See Team in planner.h.

typedef struct {
  uint size, spacing;
} Team;

typedef struct {
  uint task, rank;
} Member;

// As a constant where it can only be 1.
#define SIZE_OF(team) (ITEMS > 1 ? (team).size : 1u)

// The last group has members whose task does not exist. They must still reach every barrier.
INLINE Member join(Team team, uint group) {
  const uint item = get_local_id(0);
  const uint row = item / team.spacing;
  const Member me = {
      group * (ITEMS / SIZE_OF(team)) + row / SIZE_OF(team) * team.spacing + item % team.spacing,
      row % SIZE_OF(team)};
  return me;
}

// Defines `Type name(local Type* slots, Team, Member, Type value)`, which gives each member the
// values of all, combined by a fixed tree. `slots` has room for ITEMS.
#define DEFINE_TEAM_FOLD(name, Type, combine)                                                    \
  INLINE Type name(local Type* slots, Team team, Member me, Type value) {                        \
    if (ITEMS == 1) return value;                                                                \
    const uint item = get_local_id(0);                                                           \
    slots[item] = value;                                                                         \
    SYNC();                                                                                      \
    for (uint reach = team.size / 2; reach > 0; reach /= 2) {                                    \
      if (me.rank < reach) slots[item] = combine(slots[item], slots[item + reach * team.spacing]); \
      SYNC();                                                                                    \
    }                                                                                            \
    value = slots[item - me.rank * team.spacing];                                                \
    SYNC();                                                                                      \
    return value;                                                                                \
  }

// Combines `term`, an expression in `i`, into `total` for i = begin, begin + step... below `end`.
// It does so in blocks, which bounds the rounding error of a long sum.
#define ACCUMULATE(total, Type, combine, identity, begin, end, step, term) \
  for (uint i = (begin); i < (end);) {                                     \
    Type block = (identity);                                               \
    const uint block_end = min((end), i + 64 * (step));                    \
    for (; i < block_end; i += (step)) block = combine(block, term);       \
    total = combine(total, block);                                         \
  }

// Defines `Type name(VECTOR(Type))`, which combines the lanes.
#define DEFINE_LANE_FOLD(name, Type, combine)                            \
  INLINE Type name(VECTOR(Type) vector) {                                \
    Type lanes[WIDTH];                                                   \
    STORE(lanes, vector);                                                \
    Type total = lanes[0];                                               \
    for (int i = 1; i < WIDTH; ++i) total = combine(total, lanes[i]);    \
    return total;                                                        \
  }
