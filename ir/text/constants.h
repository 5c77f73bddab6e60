// Floats and constants as text.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "ir/constant.h"
#include "ir/text/scanner.h"

namespace thimble::text {

std::string PrintFloat(double value);
double ParseFloat(Scanner& scanner);

// By path, so that the weights of one file share one descriptor.
struct OpenFiles {
  std::string folder;  // Where relative paths start.
  std::map<std::string, std::shared_ptr<const ByteSource>> by_path;
};

std::string PrintConstant(const Constant& constant);
Constant ParseConstant(Scanner& scanner, OpenFiles& files);

}  // namespace thimble::text
