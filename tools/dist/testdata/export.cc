// export MODEL.onnx FOLDER: compiles a model for classify.cc, and FOLDER/step for train.cc.
#include <iostream>

#include "thimble/builder.h"
#include "thimble/compiler.h"
#include "thimble/training.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto model = thimble::Model::Load(argv[1]).value();
  absl::Status status = thimble::CompileAndExport(model, argv[2], argv[2]).status();
  const std::string step = std::string(argv[2]) + "/step";
  status.Update(thimble::ExportTraining(model, step, {.max_batch = 1}).status());
  std::cout << status << '\n';
  return status.ok() ? 0 : 1;
}
