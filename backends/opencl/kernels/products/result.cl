// The last step of a kernel: the epilogue, and the store. EACH_OPERAND names the further inputs of
// `epilogue`. Strides are those of a row and of a column.

#define OPERAND_PARAMETER(name) , MEMORY(name), int2 name##_strides
#define OPERAND_ARGUMENT(name) , name##_base, name##_offset, name##_strides
#define RESULT_PARAMETERS OPERAND_PARAMETER(result) EACH_OPERAND(OPERAND_PARAMETER)
#define RESULT_ARGUMENTS OPERAND_ARGUMENT(result) EACH_OPERAND(OPERAND_ARGUMENT)

INLINE floatv fetch(global const float* from, int2 strides, int row, int column, int count) {
  from += row * strides.x;
  if (strides.y == 0) return *from;
  return load(from + column, 1, count);
}

#define FETCH(name) , fetch(FLOATS(name), name##_strides, row, column, count)

// For the first `count` lanes.
INLINE void finish(floatv sums, int row, int column, int count RESULT_PARAMETERS) {
  store(epilogue(sums EACH_OPERAND(FETCH)),
        FLOATS(result) + (row * result_strides.x + column * result_strides.y), result_strides.y,
        count);
}
