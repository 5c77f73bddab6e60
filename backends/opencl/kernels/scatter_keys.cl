// The key of an update is the offset that it goes to, or else ULONG_MAX. See indices.cl.

KERNEL scatter_keys(INDICES MEMORY(keys), MEMORY(positions), Layout updates) {
  const uint update = get_global_id(0);
  if (update >= updates.count) return;
  const Offsets at = locate(&updates, update);
  FOLLOW_INDICES();
  ELEMENTS(ulong, keys)[update] = is_valid ? offset : ULONG_MAX;
  ELEMENTS(int, positions)[update] = update;
}
