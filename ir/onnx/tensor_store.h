// Turns the tensors of one ONNX file into constants.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/onnx/model.h"

namespace thimble {

// Checks each tensor's bytes against its shape and its file, and opens each file of external data
// once. Such a file must be named by a relative path without `..`. It may be a symbolic link, as in
// a Hugging Face cache.
class OnnxTensorStore {
 public:
  explicit OnnxTensorStore(std::shared_ptr<const ByteSource> source) : source_(std::move(source)) {}

  // Reads nothing: elements that lie in a file stay there.
  absl::StatusOr<Constant> Weight(const OnnxTensor& tensor, std::string name);
  absl::StatusOr<Tensor> Load(const OnnxTensor& tensor);

 private:
  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& location);

  std::shared_ptr<const ByteSource> source_;
  std::map<std::string, std::shared_ptr<const ByteSource>> external_;
};

}  // namespace thimble
