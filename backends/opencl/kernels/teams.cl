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

// A team's values are combined in two levels, of which one has this many branches. A binary tree
// would need a loop of barriers, which is no faster and which PoCL 7 miscompiles.
#define FAN 8u

// The slot of the member of `rank` in the team of `me`.
INLINE uint slot_of(Team team, Member me, uint rank) {
  return get_local_id(0) + (rank - me.rank) * team.spacing;
}

// Defines `Type name(local Type* slots, Team, Member, Type value)`, which gives each member the
// values of all, combined in a fixed order. `slots` has room for ITEMS.
#define DEFINE_TEAM_FOLD(name, Type, combine)                                         \
  INLINE Type name(local Type* slots, Team team, Member me, Type value) {             \
    if (ITEMS == 1) return value;                                                     \
    slots[get_local_id(0)] = value;                                                   \
    SYNC();                                                                           \
    for (uint rank = me.rank + FAN; me.rank < FAN && rank < team.size; rank += FAN) { \
      value = combine(value, slots[slot_of(team, me, rank)]);                         \
    }                                                                                 \
    if (me.rank < FAN) slots[get_local_id(0)] = value;                                \
    SYNC();                                                                           \
    value = slots[slot_of(team, me, 0)];                                              \
    UNROLL for (uint rank = 1; rank < FAN; ++rank) {                                  \
      if (rank < team.size) value = combine(value, slots[slot_of(team, me, rank)]);   \
    }                                                                                 \
    SYNC();                                                                           \
    return value;                                                                     \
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
#define DEFINE_LANE_FOLD(name, Type, combine)                         \
  INLINE Type name(VECTOR(Type) value) {                              \
    Type lanes[WIDTH];                                                \
    STORE(lanes, value);                                              \
    Type total = lanes[0];                                            \
    for (int i = 1; i < WIDTH; ++i) total = combine(total, lanes[i]); \
    return total;                                                     \
  }
