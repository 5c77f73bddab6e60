// The two halves of ParseOnnxModel, for code that edits a model in between or writes it back.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/onnx/model.h"
#include "ir/onnx/wire.h"
#include "onnx/onnx_pb.h"

namespace thimble {

// Large tensors hold a note of where their elements lie, as wire.h describes.
absl::StatusOr<onnx::ModelProto> ParseModelProto(const ByteSource& source, Annotations annotations);

absl::StatusOr<OnnxModel> FromProto(const onnx::ModelProto& proto);
OnnxTensor FromProto(const onnx::TensorProto& proto);

inline bool IsDefaultDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

}  // namespace thimble
