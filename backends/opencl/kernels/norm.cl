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
#else
  const float mean = 0.0f;
#endif
  ROW_SUM(squares, square(READ(x, 0) - mean));
  const float variance = squares / count + epsilon;
  const float scale = 1.0f / sqrt(variance);

#ifdef GRADIENT
#ifdef CENTERS
  ROW_SUM(dy_sum, READ(dy, 1));
#else
  const float dy_sum = 0.0f;
#endif
  ROW_SUM(products, (READ(x, 0) - mean) * READ(dy, 1));
  const float dy_mean = dy_sum / count;
  const float slope = products / count / variance;
#define UNSCALED (READ(dy, 1) - dy_mean - (READ(x, 0) - mean) * slope)
#else
#define UNSCALED (READ(x, 0) - mean)
#endif

  for (uint i = me.rank; i < end; i += SIZE_OF(team)) {
    const Offsets at = COLUMN;
    WRITE(EPILOGUE(UNSCALED * scale, at));
  }
}
