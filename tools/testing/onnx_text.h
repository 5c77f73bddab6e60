// ONNX files for tests, written in the standard's own textual syntax.
#pragma once

#include <string>
#include <string_view>

namespace thimble {

// The bytes of a model of opset 20 with this graph, which need not be valid but must parse.
std::string OnnxModelBytes(std::string_view graph);

// The bytes of a TensorProto, such as `float[2] {1, 2}`.
std::string OnnxTensorBytes(const std::string& tensor);

}  // namespace thimble
