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
using OpenFiles = std::map<std::string, std::shared_ptr<const ByteSource>>;

std::string PrintConstant(const Constant& constant);
Constant ParseConstant(Scanner& scanner, OpenFiles& files);

}  // namespace thimble::text
