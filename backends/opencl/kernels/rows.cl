// What softmax.cl and norm.cl share. A team passes over one row several times. An element is read
// and written by one member only, so the result may take an operand's place.

typedef VECTOR(float) Value;

#define SUM_OF(a, b) ((a) + (b))
DEFINE_LANE_FOLD(sum_lanes, float, SUM_OF)
DEFINE_TEAM_FOLD(sum_team, float, SUM_OF)

// The first statements of a kernel that has the parameters `rows`, `columns` and `team`.
#define JOIN_ROW()                                           \
  local float slots[ITEMS];                                  \
  const Member me = join(team, get_group_id(0));             \
  const uint end = me.task < rows.count ? columns.count : 0; \
  const Offsets start = locate(&rows, me.task)

// These three speak of column `i`, which counts vectors.
#define COLUMN step_by(start, i, columns.axes[0].strides)
#define READ(name, stream) LOAD(AT(float, name, COLUMN.of[stream]))
#define WRITE(value) STORE(AT(float, result, (me.task * columns.count + i) * WIDTH), value)

// Declares `name` as the sum of `term` over the row.
#define ROW_SUM(name, term)                                                                \
  Value name##_part = 0.0f;                                                                \
  ACCUMULATE(name##_part, Value, SUM_OF, (Value)(0.0f), me.rank, end, SIZE_OF(team), term) \
  const float name = sum_team(slots, team, me, sum_lanes(name##_part))
