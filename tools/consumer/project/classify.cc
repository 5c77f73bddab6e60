// classify IMAGE.npy: reads a handwritten digit with a model that was compiled during the build.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "digits.thimble.h"
#include "thimble/npy.h"

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  auto runner = thimble::Runner::Create(models::LoadDigits().value()).value();
  const auto image = thimble::ReadNpy(argv[1]).value();
  const auto probabilities = runner.Run({image}).value()[0].values<float>();
  const float* best = std::ranges::max_element(probabilities);
  std::printf("This is a %td, with probability %.4f.\n", best - probabilities.begin(), *best);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
