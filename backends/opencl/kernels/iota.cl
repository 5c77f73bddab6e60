// Each element is its own position.

KERNEL iota(MEMORY(result), uint count) {
  const uint i = get_global_id(0);
  if (i < count) ELEMENTS(long, result)[i] = i;
}
