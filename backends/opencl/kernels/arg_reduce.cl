// A team finds, along one line, the first NaN or else the first element that none BEATS.

typedef struct {
  ELEMENT value;
  uint position;
} Candidate;

#define NOBODY UINT_MAX

INLINE Candidate better(Candidate a, Candidate b) {
  const Candidate early = a.position < b.position ? a : b;
  const Candidate late = a.position < b.position ? b : a;
  const bool late_wins = late.position != NOBODY && early.value == early.value &&
                         (late.value != late.value || late.value BEATS early.value);
  return late_wins ? late : early;
}

DEFINE_TEAM_FOLD(fold_team, Candidate, better)

KERNEL arg_reduce(MEMORY(x), MEMORY(result), Layout lines, Team team, uint length, uint stride) {
  local Candidate slots[ITEMS];
  const Member me = join(team, get_group_id(0));
  const bool has_task = me.task < lines.count;
  const uint start = locate(&lines, me.task).of[0];
  Candidate best = {0, NOBODY};
  for (uint i = me.rank; has_task && i < length; i += SIZE_OF(team)) {
    const Candidate next = {*AT(ELEMENT, x, start + i * stride), i};
    best = better(best, next);
  }
  best = fold_team(slots, team, me, best);
  if (has_task && me.rank == 0) ELEMENTS(long, result)[me.task] = best.position;
}
