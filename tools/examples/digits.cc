// Reads a handwritten digit with a small trained network: load, compile, make a runner, run.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "thimble/compiler.h"
#include "thimble/npy.h"

int main() try {
  // Each call returns an absl::StatusOr, whose value() throws if it holds an error.
  const auto model = thimble::Model::Load("tools/examples/digits.onnx").value();
  const auto executable = thimble::Compile(model).value();
  auto runner = thimble::Runner::Create(executable).value();
  const auto image = thimble::ReadNpy("tools/examples/digit.npy").value();
  const auto outputs = runner.Run({{"image", image}}).value();

  for (int pixel = 0; pixel < 64; ++pixel) {
    const char shade = " .+*#"[static_cast<int>(image.values<float>()[pixel] * 4)];
    std::printf("%c%c%s", shade, shade, pixel % 8 == 7 ? "\n" : "");
  }
  const auto probabilities = outputs.at("probabilities").values<float>();
  const float* best = std::ranges::max_element(probabilities);
  std::printf("This is a %td, with probability %.4f.\n", best - probabilities.begin(), *best);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
