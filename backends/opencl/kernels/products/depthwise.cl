// A convolution in which each channel has one filter of its own. The filters are [taps, channels].

// The sums of `count` channels of PIXELS windows. `places` are those of their first taps.
INLINE void convolve(floatv* sums, global const float* image, global const float* filters,
                     const Windows* windows, const uint4* places, int channels, int count,
                     bool is_padded) {
#pragma OPENCL FP_CONTRACT ON
  const IndexMap* taps = &windows->taps;
  UNROLL for (int i = 0; i < PIXELS; ++i) sums[i] = 0.0f;
  for (uint z = 0; z < taps->digits[0].size; ++z) {
    for (uint y = 0; y < taps->digits[1].size; ++y) {
      uint4 tap = z * step_of(taps, 0) + y * step_of(taps, 1);
      for (uint x = 0; x < taps->digits[2].size; ++x, tap += step_of(taps, 2), filters += channels) {
        const floatv weight = load(filters, 1, count);
        UNROLL for (int i = 0; i < PIXELS; ++i) {
          floatv value = 0.0f;
          if (!is_padded || is_inside(windows, places[i] + tap)) {
            value = load(image + (int)(places[i].x + tap.x), 1, count);
          }
          sums[i] += weight * value;
        }
      }
    }
  }
}

// `items` gives an item its first pixel and its first channel. On a CPU it takes all that follow.
KERNEL depthwise(MEMORY(image), Windows windows, MEMORY(filters), IndexMap items, int item_count,
                 IndexMap result_rows, int pixels, int channels RESULT_PARAMETERS) {
  if (get_global_id(0) >= item_count) return;
  const int4 start = as_int4(locate(&items, get_global_id(0)));
  uint4 last_tap = 0;
  UNROLL for (int i = 0; i < 3; ++i) {
    last_tap += (windows.taps.digits[i].size - 1) * step_of(&windows.taps, i);
  }
  uint4 places[PIXELS];
  int rows[PIXELS];
  bool is_padded = false;
  UNROLL for (int i = 0; i < PIXELS; ++i) {
    const int pixel = min(start.x + i, pixels - 1);
    places[i] = locate(&windows.pixels, pixel);
    rows[i] = locate(&result_rows, pixel).x;
    is_padded |= !is_inside(&windows, places[i]) | !is_inside(&windows, places[i] + last_tap);
  }
  for (int channel = start.y; channel < (IS_CPU ? channels : start.y + 1); channel += WIDTH) {
    global const float* image = FLOATS(image) + channel;
    global const float* filters = FLOATS(filters) + channel;
    const int count = channels - channel;
    floatv sums[PIXELS];
    // Only a CPU gains by a path of its own for the interior: a GPU's items would part ways.
    if (IS_CPU && count >= WIDTH && !is_padded) {
      convolve(sums, image, filters, &windows, places, channels, WIDTH, false);
    } else if (count >= WIDTH) {
      convolve(sums, image, filters, &windows, places, channels, WIDTH, true);
    } else {
      convolve(sums, image, filters, &windows, places, channels, count, true);
    }
    UNROLL for (int i = 0; i < PIXELS; ++i) {
      if (start.x + i < pixels) finish(sums[i], rows[i], channel, count RESULT_ARGUMENTS);
    }
  }
}
