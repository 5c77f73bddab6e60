// An ONNX model as its Protobuf message, with the edits that training makes to its main graph.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/onnx/parse_proto.h"
#include "ir/onnx/tensor_store.h"
#include "ir/signature.h"

namespace thimble {

// Whether `node` is one of these ops of the default domain, and has an output.
bool IsOp(const onnx::NodeProto& node, std::initializer_list<std::string_view> ops);
int64_t IntAttribute(const onnx::NodeProto& node, std::string_view name, int64_t fallback);
void RemoveAttribute(onnx::NodeProto& node, std::string_view name);

// Removes the items that satisfy `predicate`. Pointers to the others stay valid.
template <typename T, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<T>& items, const Predicate& predicate) {
  int kept = 0;
  for (int i = 0; i < items.size(); ++i) {
    if (!predicate(items.Get(i))) items.SwapElements(kept++, i);
  }
  items.DeleteSubrange(kept, items.size() - kept);
}

// Large tensors stay in their files. A pointer to a node or a tensor is valid until that is
// removed.
class EditableModel {
 public:
  // Refuses a graph with a cycle, so a walk from a tensor to its producers ends.
  static absl::StatusOr<EditableModel> Read(const std::shared_ptr<const ByteSource>& source);

  onnx::ModelProto& proto() { return proto_; }
  onnx::GraphProto& graph() { return *proto_.mutable_graph(); }
  // Reads nothing yet.
  absl::StatusOr<Constant> Elements(const onnx::TensorProto& tensor);

  // Each is null if there is none. A fixed tensor is an initializer or a Constant's value.
  onnx::NodeProto* Producer(std::string_view name);
  const onnx::TensorProto* Initializer(std::string_view name) const;
  const onnx::TensorProto* FixedTensor(std::string_view name);
  Origin OriginOf(const onnx::NodeProto& node) const;
  // How often nodes, their subgraphs and the graph's outputs read a tensor.
  int ReadCount(std::string_view name) const;

  // `wish` if no tensor has that name, or else that with a number. The name is then taken.
  std::string FreshName(const std::string& wish);
  void AddInitializer(onnx::TensorProto tensor);
  // The new node stands just before `next`.
  onnx::NodeProto& InsertNode(const onnx::NodeProto& next, const std::string& op,
                              const std::vector<std::string>& inputs, const std::string& output);
  // Removes a node's result or an initializer if nothing reads it, and then likewise what it was
  // computed from. Their names become free.
  void RemoveIfUnread(const std::string& name);
  // Forgets the declared type of an intermediate tensor.
  void ForgetType(std::string_view name);

 private:
  EditableModel(onnx::ModelProto proto, std::shared_ptr<const ByteSource> source);

  onnx::ModelProto proto_;
  OnnxTensorStore store_;
  std::set<std::string> names_;
};

}  // namespace thimble
