// Normalisation, or with GRADIENT its gradient. See rows.cl.

INLINE Value square(Value x) { return x * x; }

KERNEL norm(OPERANDS MEMORY(x),
#ifdef GRADIENT
            MEMORY(dy),
#endif
            MEMORY(result), Layout rows, Layout columns, Team team, float epsilon) {
  JOIN_ROW();
  const float count = columns.count * WIDTH;
#ifdef CENTERS
  ROW_SUM(sum, READ(x, 0));
  const float mean = sum / count;
  // What rounding the mean loses matters where it is far larger than the spread.
  ROW_SUM(residue, READ(x, 0) - mean);
  const float correction = residue / count;
#define CENTERED (READ(x, 0) - mean - correction)
#else
#define CENTERED READ(x, 0)
#endif
  ROW_SUM(squares, square(CENTERED));
  const float variance = squares / count + epsilon;
  const float scale = 1.0f / sqrt(variance);

#ifdef GRADIENT
#ifdef CENTERS
  ROW_SUM(dy_sum, READ(dy, 1));
#else
  const float dy_sum = 0.0f;
#endif
  ROW_SUM(products, CENTERED * READ(dy, 1));
  const float dy_mean = dy_sum / count;
  const float slope = products / count / variance;
#define UNSCALED (READ(dy, 1) - dy_mean - CENTERED * slope)
#else
#define UNSCALED CENTERED
#endif

  for (uint i = me.rank; i < end; i += SIZE_OF(team)) {
    const Offsets at = COLUMN;
    WRITE(EPILOGUE(UNSCALED * scale, at));
  }
}
