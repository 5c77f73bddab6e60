// classify EXPORT IMAGE.npy: reads a handwritten digit, with the runtime alone.
#include <algorithm>
#include <cstdio>
#include <string>

#include "thimble/npy.h"
#include "thimble/runtime.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  auto runner = thimble::Runner::Create(thimble::Executable::Load(argv[1]).value()).value();
  const auto image = thimble::ReadNpy(argv[2]).value();
  const auto probabilities = runner.Run({image}).value()[0].values<float>();
  const float* best = std::ranges::max_element(probabilities);
  std::printf("Thimble %s reads a %td, with probability %.4f.\n",
              std::string(thimble::Version()).c_str(), best - probabilities.begin(), *best);
}
