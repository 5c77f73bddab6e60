// train FOLDER DIGIT.npy: teaches the step that export.cc wrote that this digit is a 0.
#include <iostream>

#include "thimble/npy.h"
#include "thimble/trainer.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto step = thimble::TrainingExecutable::Load(argv[1]).value();
  auto trainer = thimble::Trainer::Create(step).value();
  const thimble::Batch batch = {{{"image", thimble::ReadNpy(argv[2]).value()}},
                                thimble::Tensor::Of<int64_t>({1}, {0})};
  std::cout << "accuracy " << *trainer.Evaluate(batch).value().accuracy;
  for (int i = 0; i < 20; ++i) trainer.Step(batch, {.learning_rate = 0.01}).value();
  std::cout << ", then " << *trainer.Evaluate(batch).value().accuracy << '\n';
}
