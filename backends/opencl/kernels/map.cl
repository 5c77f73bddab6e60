// An item computes FORMULA at one position. Stream 0 is the result.

KERNEL map(OPERANDS MEMORY(result), Layout positions) {
  if (get_global_id(0) >= positions.count) return;
#ifdef MAY_BE_IN_PLACE
  if (ELEMENTS(uchar, x0) == ELEMENTS(uchar, result)) return;
#endif
  const Offsets at = locate(&positions, get_global_id(0));
  STORE_RESULT(at.of[0], FORMULA(at));
}
