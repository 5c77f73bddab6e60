// export MODEL.onnx FOLDER: compiles a model for classify.cc.
#include <iostream>

#include "thimble/builder.h"
#include "thimble/compiler.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto model = thimble::Model::Load(argv[1]).value();
  const absl::Status status = thimble::CompileAndExport(model, argv[2], argv[2]).status();
  std::cout << status << '\n';
  return status.ok() ? 0 : 1;
}
