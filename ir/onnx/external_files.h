// The files beside an ONNX model that hold its weights.
#pragma once

#include <set>
#include <string>

namespace thimble {

// Their paths. None if `model` is no ONNX file that can be read.
std::set<std::string> ExternalFiles(const std::string& model);

}  // namespace thimble
