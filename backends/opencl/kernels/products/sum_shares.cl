// Ends a product whose depth was shared out: adds the shares in order, so that every run gives the
// same bits. They are dense, [share][batch][row][column].

// `items` gives an item its row, its first column, its offset in a share, and its batch.
KERNEL sum_shares(MEMORY(shares), int share_count, int share_floats, IndexMap items, int item_count,
                  IndexMap batches, IndexMap result_rows, int columns RESULT_PARAMETERS) {
  if (get_global_id(0) >= item_count) return;
  const int4 at = as_int4(locate(&items, get_global_id(0)));
  const int4 batch = as_int4(locate(&batches, at.w));
  floatv sum = 0.0f;
  for (int i = 0; i < share_count; ++i) {
    sum += load(FLOATS(shares) + i * share_floats + at.z, 1, columns - at.y);
  }
  finish(sum, batch.z + (int)locate(&result_rows, at.x).x, batch.w + at.y,
         columns - at.y RESULT_ARGUMENTS);
}
