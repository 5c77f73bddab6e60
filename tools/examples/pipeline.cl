// The application's own kernels, before and after the model.

__kernel void normalize_pixels(__global const uchar* frame, __global float* image) {
  const size_t pixel = get_global_id(0);
  image[pixel] = frame[pixel] / 16.0f;
}

// Gives the most likely of the ten digits, and its probability.
__kernel void choose_digit(__global const float* probabilities, __global float2* answer) {
  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  *answer = (float2)(best, probabilities[best]);
}
