// A copy whose source is dense along its columns and whose result is dense along its rows. A group
// moves one square through local memory, so that neighbouring items touch neighbouring elements on
// both sides.

// `tiles` gives a square its offsets in x and in the result, its first row and its first column.
KERNEL transpose(MEMORY(x), MEMORY(result), Layout tiles, uint rows, uint columns, uint row_stride,
                 uint column_stride) {
  // The spare column spreads a column of the square over the banks.
  local ELEMENT square[SIDE][SIDE + 1];
  const Offsets at = locate(&tiles, get_group_id(0));
  const uint height = rows - at.of[2], width = columns - at.of[3];
  for (uint i = get_local_id(0); i < SIDE * SIDE; i += ITEMS) {
    const uint row = i / SIDE, column = i % SIDE;
    if (row < height && column < width) {
      square[row][column] = *AT(ELEMENT, x, at.of[0] + row * row_stride + column);
    }
  }
  SYNC();
  for (uint i = get_local_id(0); i < SIDE * SIDE; i += ITEMS) {
    const uint row = i % SIDE, column = i / SIDE;
    if (row < height && column < width) {
      *AT(ELEMENT, result, at.of[1] + column * column_stride + row) = square[row][column];
    }
  }
}
