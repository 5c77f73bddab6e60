#include "tools/testing/onnx_text.h"

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "onnx/defs/parser.h"

namespace thimble {
namespace {

template <typename Proto>
std::string Serialize(const std::string& text) {
  Proto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  return proto.SerializeAsString();
}

}  // namespace

std::string OnnxModelBytes(std::string_view graph) {
  return Serialize<onnx::ModelProto>(
      absl::StrCat(R"(<ir_version: 9, opset_import: ["" : 20]>)", graph));
}

std::string OnnxTensorBytes(const std::string& tensor) {
  return Serialize<onnx::TensorProto>(tensor);
}

}  // namespace thimble
