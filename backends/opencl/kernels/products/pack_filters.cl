// Arranges filters that are not known before the run as a product reads them.

// An item copies one row of one panel. `items` gives it that row's number, the panel's first
// column, and offsets in the source and the destination, to the first of which `rows` adds its own.
KERNEL pack_filters(MEMORY(from), MEMORY(to), IndexMap items, int item_count, IndexMap rows,
                    int columns, int column_stride) {
  if (get_global_id(0) >= item_count) return;
  const int4 at = as_int4(locate(&items, get_global_id(0)));
  global const float* from = FLOATS(from) + at.z + (int)locate(&rows, at.x).x;
  global float* to = FLOATS(to) + at.w;
  for (int i = 0; i < min(PANEL, columns - at.y); ++i) to[i] = from[i * column_stride];
}
