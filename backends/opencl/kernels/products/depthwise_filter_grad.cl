// The gradient of a depthwise convolution's filters, as [share][tap][channel], where each share is
// the sum over `share_pixels` pixels.

// `items` gives an item its first pixel, its tap, its first channel and its offset in the result.
KERNEL depthwise_filter_grad(MEMORY(image), Windows windows, MEMORY(dy), MEMORY(shares),
                             IndexMap items, int item_count, int pixels, int share_pixels,
                             int channels) {
#pragma OPENCL FP_CONTRACT ON
  if (get_global_id(0) >= item_count) return;
  const int4 at = as_int4(locate(&items, get_global_id(0)));
  const uint4 tap = locate(&windows.taps, at.y);
  const int count = channels - at.z;
  global const float* image = FLOATS(image) + at.z;
  global const float* dy = FLOATS(dy) + at.z;
  const int end = at.x + min(share_pixels, pixels - at.x);
  floatv sum = 0.0f;
  for (int pixel = at.x; pixel < end;) {
    const int left_in_row = windows.pixels.digits[3].size - last_digit(&windows.pixels, pixel);
    const int row_end = pixel + min(left_in_row, end - pixel);
    for (uint4 place = locate(&windows.pixels, pixel) + tap; pixel < row_end;
         ++pixel, place += step_of(&windows.pixels, 3)) {
      const floatv value =
          is_inside(&windows, place) ? load(image + (int)place.x, 1, count) : (floatv)0.0f;
      sum += value * load(dy + pixel * channels, 1, count);
    }
  }
  store(sum, FLOATS(shares) + at.w, 1, count);
}
