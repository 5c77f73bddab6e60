#include "ir/onnx/train/editable_model.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"

namespace thimble {
namespace {

void CollectNames(const onnx::GraphProto& graph, std::set<std::string>& names) {
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) names.insert(tensor.values().name());
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(node.output().begin(), node.output().end());
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) CollectNames(attribute.g(), names);
    }
  }
}

int CountReads(const onnx::GraphProto& graph, std::string_view name) {
  int64_t count = std::ranges::count(graph.output(), name, &onnx::ValueInfoProto::name);
  for (const onnx::NodeProto& node : graph.node()) {
    count += std::ranges::count(node.input(), name);
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) count += CountReads(attribute.g(), name);
    }
  }
  return static_cast<int>(count);
}

int IndexOf(const onnx::GraphProto& graph, const onnx::NodeProto& node) {
  int index = 0;
  while (&graph.node(index) != &node) ++index;
  return index;
}

}  // namespace

bool IsOp(const onnx::NodeProto& node, std::initializer_list<std::string_view> ops) {
  return IsDefaultDomain(node.domain()) && node.output_size() > 0 &&
         std::ranges::count(ops, node.op_type()) > 0;
}

int64_t IntAttribute(const onnx::NodeProto& node, std::string_view name, int64_t fallback) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? fallback : found->i();
}

void RemoveAttribute(onnx::NodeProto& node, std::string_view name) {
  EraseIf(*node.mutable_attribute(), [&](const auto& item) { return item.name() == name; });
}

EditableModel::EditableModel(onnx::ModelProto proto, std::shared_ptr<const ByteSource> source)
    : proto_(std::move(proto)), store_(std::move(source)) {
  CollectNames(proto_.graph(), names_);
  names_.insert("");
}

absl::StatusOr<EditableModel> EditableModel::Read(const std::shared_ptr<const ByteSource>& source) {
  ASSIGN_OR_RETURN(onnx::ModelProto proto, ParseModelProto(*source, Annotations::kKeep));
  ASSIGN_OR_RETURN(const OnnxModel model, FromProto(proto));
  RETURN_IF_ERROR(SortNodes(model.graph).status());
  if (model.graph.outputs.empty()) return Invalid("the graph has no outputs");
  return EditableModel(std::move(proto), source);
}

absl::StatusOr<Constant> EditableModel::Elements(const onnx::TensorProto& tensor) {
  // A Constant node's tensor need not have a name, but a weight does.
  return WithContext(store_.Weight(FromProto(tensor), absl::StrCat("'", tensor.name(), "'")),
                     absl::StrCat("tensor '", tensor.name(), "'"));
}

onnx::NodeProto* EditableModel::Producer(std::string_view name) {
  for (onnx::NodeProto& node : *graph().mutable_node()) {
    if (!name.empty() && std::ranges::count(node.output(), name) > 0) return &node;
  }
  return nullptr;
}

const onnx::TensorProto* EditableModel::Initializer(std::string_view name) const {
  const auto& all = proto_.graph().initializer();
  const auto found = std::ranges::find(all, name, &onnx::TensorProto::name);
  return found == all.end() ? nullptr : &*found;
}

const onnx::TensorProto* EditableModel::FixedTensor(std::string_view name) {
  const onnx::NodeProto* node = Producer(name);
  if (node == nullptr) return Initializer(name);
  const bool holds_one =
      IsOp(*node, {"Constant"}) && node->attribute_size() == 1 && node->attribute(0).has_t();
  return holds_one ? &node->attribute(0).t() : nullptr;
}

Origin EditableModel::OriginOf(const onnx::NodeProto& node) const {
  return {node.name().empty() ? absl::StrCat(node.op_type(), "#", IndexOf(proto_.graph(), node))
                              : node.name(),
          node.op_type()};
}

int EditableModel::ReadCount(std::string_view name) const {
  return CountReads(proto_.graph(), name);
}

std::string EditableModel::FreshName(const std::string& wish) {
  std::string name = wish;
  for (int i = 1; !names_.insert(name).second; ++i) name = absl::StrCat(wish, "_", i);
  return name;
}

void EditableModel::AddInitializer(onnx::TensorProto tensor) {
  names_.insert(tensor.name());
  // Until this version, every initializer had to be an input too.
  if (proto_.ir_version() < 4) {
    onnx::ValueInfoProto& input = *graph().add_input();
    input.set_name(tensor.name());
    onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(tensor.data_type());
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (const int64_t size : tensor.dims()) shape.add_dim()->set_dim_value(size);
  }
  *graph().add_initializer() = std::move(tensor);
}

onnx::NodeProto& EditableModel::InsertNode(const onnx::NodeProto& next, const std::string& op,
                                           const std::vector<std::string>& inputs,
                                           const std::string& output) {
  const int position = IndexOf(graph(), next);
  onnx::NodeProto& node = *graph().add_node();
  node.set_op_type(op);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(output);
  for (int i = graph().node_size() - 1; i > position; --i) {
    graph().mutable_node()->SwapElements(i, i - 1);
  }
  return node;
}

void EditableModel::RemoveIfUnread(const std::string& name) {
  std::vector<std::string> pending = {name};
  while (!pending.empty()) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    if (next.empty() || ReadCount(next) > 0) continue;
    const auto is_it = [&](const auto& item) { return item.name() == next; };
    if (const onnx::NodeProto* node = Producer(next)) {
      if (node->output_size() > 1) continue;
      pending.insert(pending.end(), node->input().begin(), node->input().end());
      EraseIf(*graph().mutable_node(), [&](const auto& other) { return &other == node; });
    } else if (Initializer(next) != nullptr) {
      EraseIf(*graph().mutable_initializer(), is_it);
      EraseIf(*graph().mutable_input(), is_it);
    } else {
      continue;
    }
    ForgetType(next);
    names_.erase(next);
  }
}

void EditableModel::ForgetType(std::string_view name) {
  EraseIf(*graph().mutable_value_info(), [&](const auto& info) { return info.name() == name; });
}

}  // namespace thimble
