// An item fetches one element of the result. See indices.cl.

KERNEL gather(INDICES MEMORY(data), MEMORY(result), Layout elements) {
  const uint element = get_global_id(0);
  if (element >= elements.count) return;
  const Offsets at = locate(&elements, element);
  FOLLOW_INDICES();
  VECTOR(ELEMENT) value = 0;
  if (is_valid) value = LOAD(AT(ELEMENT, data, offset));
  STORE(AT(ELEMENT, result, element * WIDTH), value);
}
