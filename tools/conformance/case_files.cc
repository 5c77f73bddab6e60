#include "tools/conformance/case_files.h"

#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/io/tensor_file.h"
#include "ir/status.h"
#include "onnx/onnx-data.pb.h"

namespace thimble {
namespace {

absl::StatusOr<Tensor> TensorOfProto(const onnx::TensorProto& proto) {
  const ScratchFolder folder;
  RETURN_IF_ERROR(WriteFile(folder / "tensor.pb", proto.SerializeAsString()));
  return ReadTensorFile(folder / "tensor.pb");
}

absl::Status AddContainer(const std::string& path, const OnnxPortInfo& port, TensorMap& tensors) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  onnx::OptionalProto optional;
  if (!(port.is_optional ? optional.ParseFromString(bytes)
                         : optional.mutable_sequence_value()->ParseFromString(bytes))) {
    return Invalid(path, ": cannot be parsed");
  }
  if (optional.has_tensor_value()) {
    ASSIGN_OR_RETURN(tensors[port.name], TensorOfProto(optional.tensor_value()));
  }
  for (size_t i = 0; const onnx::TensorProto& element : optional.sequence_value().tensor_values()) {
    ASSIGN_OR_RETURN(tensors[ElementName(port.name, i++)], TensorOfProto(element));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorMap> ReadCaseFiles(const std::string& prefix,
                                        const std::vector<OnnxPortInfo>& ports) {
  TensorMap tensors;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string path = absl::StrCat(prefix, i, ".pb");
    if (ports[i].is_sequence || ports[i].is_optional) {
      RETURN_IF_ERROR(AddContainer(path, ports[i], tensors));
    } else {
      ASSIGN_OR_RETURN(tensors[ports[i].name], ReadTensorFile(path));
    }
  }
  return tensors;
}

}  // namespace thimble
