#include "ir/onnx/train/head.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "ir/random.h"
#include "ir/status.h"

namespace thimble {
namespace {

using onnx::NodeProto;
using onnx::TensorProto;

// The new weights stay in memory with the graph, which Protobuf limits to 2 GB.
constexpr int64_t kMaxHeadElements = int64_t{1} << 27;

bool KeepsValues(const NodeProto& node) {
  return node.input_size() > 0 &&
         IsOp(node, {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"});
}

// Whether `node` takes any number of classes. SqueezeNet, for one, pools after its last layer.
bool MayFollowHead(const NodeProto& node) {
  return KeepsValues(node) ||
         (node.input_size() > 0 &&
          IsOp(node, {"AveragePool", "Dropout", "GlobalAveragePool", "GlobalMaxPool", "LogSoftmax",
                      "ReduceMean", "Relu", "Sigmoid", "Softmax", "Transpose"}));
}

absl::StatusOr<Ints> ReadInts(EditableModel& model, const TensorProto& tensor) {
  ASSIGN_OR_RETURN(const Constant constant, model.Elements(tensor));
  if (constant.dtype() != DType::kI64 || ElementCount(constant.shape()) > kMaxRank) {
    return Invalid("tensor '", tensor.name(), "' holds no shape");
  }
  ASSIGN_OR_RETURN(const Tensor values, constant.Load());
  return Ints(values.values<int64_t>().begin(), values.values<int64_t>().end());
}

// An operand that is computed from one fixed tensor.
struct Operand {
  std::string stored_name;
  int type = 0;
  Ints shape;
  // Whether it is stored as its transpose, as PyTorch's Linear is without constant folding.
  bool transposed = false;
};

std::optional<Operand> FindOperand(EditableModel& model, std::string name) {
  std::vector<const NodeProto*> steps;
  const TensorProto* stored = model.FixedTensor(name);
  while (stored == nullptr) {
    const NodeProto* node = model.Producer(name);
    if (node == nullptr || node->input_size() == 0 ||
        !IsOp(*node, {"Cast", "Identity", "Reshape", "Transpose"})) {
      return std::nullopt;
    }
    steps.push_back(node);
    name = node->input(0);
    stored = model.FixedTensor(name);
  }
  Operand operand = {name, stored->data_type(), {stored->dims().begin(), stored->dims().end()}};
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const NodeProto& node = **step;
    if (IsOp(node, {"Cast"})) operand.type = static_cast<int>(IntAttribute(node, "to", 0));
    if (IsOp(node, {"Transpose"})) {
      const bool swaps =
          node.attribute_size() == 0 || std::ranges::equal(node.attribute(0).ints(), Ints{1, 0});
      if (operand.shape.size() != 2 || !swaps) return std::nullopt;
      std::ranges::reverse(operand.shape);
      operand.transposed = !operand.transposed;
    }
    if (IsOp(node, {"Reshape"})) {
      const TensorProto* shape = model.FixedTensor(node.input(node.input_size() - 1));
      if (shape == nullptr) return std::nullopt;
      operand.shape = ReadInts(model, *shape).value_or(Ints{0});
      operand.transposed = false;
    }
  }
  const bool has_sizes = std::ranges::all_of(operand.shape, [](int64_t size) { return size > 0; });
  return has_sizes ? std::optional(operand) : std::nullopt;
}

// The last layer, and the way from it to the first output.
struct Head {
  NodeProto* layer = nullptr;
  Operand weight;
  int class_axis = 0;  // Of the weight.
  // The Add of a bias, if there is one, and which of its inputs that is.
  NodeProto* add = nullptr;
  int bias_input = 0;
  std::vector<NodeProto*> tail;
};

absl::StatusOr<Head> FindHead(EditableModel& model) {
  Head head;
  NodeProto* node = model.Producer(model.graph().output(0).name());
  while (node != nullptr && MayFollowHead(*node)) {
    head.tail.push_back(node);
    node = model.Producer(node->input(0));
  }
  if (node != nullptr && IsOp(*node, {"Add"}) && node->input_size() == 2) {
    head.bias_input = FindOperand(model, node->input(1)) ? 1 : 0;
    if (FindOperand(model, node->input(head.bias_input))) {
      head.add = node;
      node = model.Producer(node->input(1 - head.bias_input));
    }
  }
  // Some converters flatten the rows of a linear layer, and restore them before its bias.
  while (node != nullptr && head.add != nullptr && KeepsValues(*node)) {
    head.tail.push_back(node);
    node = model.Producer(node->input(0));
  }
  if (node == nullptr) return Invalid("the first output comes from no layer");
  const std::string source =
      absl::StrCat("the first output comes from ", Describe({model.OriginOf(*node)}));
  if (!IsOp(*node, {"Conv", "Gemm", "MatMul"}) || node->input_size() < 2) {
    return Invalid(source, ", and not from a Gemm, a MatMul or a Conv");
  }
  const std::optional<Operand> weight = FindOperand(model, node->input(1));
  const bool convolves = IsOp(*node, {"Conv"});
  if (!weight || (convolves ? weight->shape.size() < 3 : weight->shape.size() != 2)) {
    return Invalid(source, ", whose second input is no float weight of a plain layer");
  }
  if (IntAttribute(*node, "group", 1) != 1) return Invalid(source, ", which has several groups");
  head.layer = node;
  head.weight = *weight;
  head.class_axis = convolves || IntAttribute(*node, "transB", 0) != 0 ? 0 : 1;
  return head;
}

TensorProto ToProto(const std::string& name, const Tensor& values) {
  TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(ToOnnxType(values.dtype()));
  for (const int64_t size : values.shape()) tensor.add_dims(size);
  tensor.set_raw_data(values.data(), values.byte_size());
  return tensor;
}

class Replacer {
 public:
  Replacer(EditableModel& model, Head head, int64_t classes, uint64_t seed)
      : model_(model),
        head_(std::move(head)),
        before_(head_.weight.shape[head_.class_axis]),
        fan_in_(ElementCount(head_.weight.shape) / before_),
        classes_(classes),
        random_(seed) {}

  absl::StatusOr<std::vector<std::string>> Replace() {
    if (classes_ > kMaxHeadElements / fan_in_) {
      return Invalid(classes_, " classes of ", fan_in_, " weights each are past the limit of ",
                     kMaxHeadElements, " weights");
    }
    Operand weight = head_.weight;
    weight.shape[head_.class_axis] = classes_;
    RETURN_IF_ERROR(Draw(*head_.layer, 1, weight));
    RETURN_IF_ERROR(DrawBias());
    RemoveAttribute(*head_.layer, "alpha");
    RemoveAttribute(*head_.layer, "beta");
    for (NodeProto* node : head_.tail) {
      if (IsOp(*node, {"Reshape"}) && node->input_size() == 2) RETURN_IF_ERROR(Reshape(*node));
    }
    Redeclare();
    return names_;
  }

 private:
  // Frees what an input of `node` reads, and its name with it.
  void Detach(NodeProto& node, int input) {
    if (input == node.input_size()) node.add_input();
    model_.RemoveIfUnread(std::exchange(*node.mutable_input(input), ""));
  }

  // Makes an input of `node` a new weight.
  absl::Status Draw(NodeProto& node, int input, Operand operand) {
    ASSIGN_OR_RETURN(const DType dtype, FromOnnxType(operand.type));
    if (!IsFloat(dtype)) return Invalid("the last layer's weights are ", Name(dtype));
    if (operand.transposed) std::ranges::reverse(operand.shape);
    ASSIGN_OR_RETURN(Tensor values, Tensor::Zeros(dtype, operand.shape));
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in_));
    for (int64_t i = 0; i < values.size(); ++i) values.SetFromDouble(i, bound * random_.Real());

    Detach(node, input);
    std::string name = model_.FreshName(operand.stored_name);
    model_.AddInitializer(ToProto(name, values));
    names_.push_back(name);
    if (operand.transposed) {
      name = model_.InsertNode(node, "Transpose", {name}, model_.FreshName(name + ".t")).output(0);
    }
    node.set_input(input, name);
    return absl::OkStatus();
  }

  absl::Status DrawBias() {
    NodeProto& layer = *head_.layer;
    Operand bias = {"head.bias", head_.weight.type, {classes_}};
    const bool has_own = layer.input_size() > 2 && !layer.input(2).empty();
    if (has_own) {
      bias.stored_name = FindOperand(model_, layer.input(2)).value_or(bias).stored_name;
    }
    if (has_own || (head_.add == nullptr && !IsOp(layer, {"MatMul"}))) {
      RETURN_IF_ERROR(Draw(layer, 2, bias));
    } else if (head_.add == nullptr) {
      // The MatMul becomes the Add, so that its output keeps its name.
      const NodeProto& product = model_.InsertNode(
          layer, "MatMul", {layer.input(0), layer.input(1)}, model_.FreshName("head.product"));
      layer.set_op_type("Add");
      layer.set_input(0, product.output(0));
      return Draw(layer, 1, bias);
    }
    if (head_.add == nullptr) return absl::OkStatus();
    bias = FindOperand(model_, head_.add->input(head_.bias_input)).value_or(bias);
    const auto axis = std::ranges::find(bias.shape, before_);
    if (axis == bias.shape.end()) return absl::OkStatus();
    *axis = classes_;
    return Draw(*head_.add, head_.bias_input, bias);
  }

  // The axis of a tensor after the layer that counts the classes, or -1.
  int ClassAxis(const Ints& shape) const {
    const int rank = static_cast<int>(shape.size());
    if (IsOp(*head_.layer, {"Conv"}) && rank > 1 && shape[1] == before_) return 1;
    for (int axis = rank - 1; axis >= std::min(1, rank - 1) && axis >= 0; --axis) {
      if (shape[axis] == before_) return axis;
    }
    return -1;
  }

  absl::Status Reshape(NodeProto& node) {
    const std::string name = node.input(1);
    const TensorProto* fixed = model_.FixedTensor(name);
    if (fixed == nullptr) return ReshapeByParts(model_.Producer(name));
    ASSIGN_OR_RETURN(Ints shape, ReadInts(model_, *fixed));
    const int axis = ClassAxis(shape);
    if (axis < 0) return absl::OkStatus();
    shape[axis] = classes_;
    SetInts(node, 1, shape);
    return absl::OkStatus();
  }

  // Where the batch is symbolic, a shape is put together from single sizes.
  absl::Status ReshapeByParts(NodeProto* concat) {
    if (concat == nullptr || !IsOp(*concat, {"Concat"})) return absl::OkStatus();
    if (model_.ReadCount(concat->output(0)) > 1) return absl::OkStatus();
    Ints shape;
    for (const std::string& part : concat->input()) {
      const TensorProto* fixed = model_.FixedTensor(part);
      ASSIGN_OR_RETURN(const Ints sizes, fixed != nullptr ? ReadInts(model_, *fixed) : Ints());
      shape.push_back(sizes.size() == 1 ? sizes[0] : -1);
    }
    if (const int axis = ClassAxis(shape); axis >= 0) SetInts(*concat, axis, {classes_});
    return absl::OkStatus();
  }

  void SetInts(NodeProto& node, int input, const Ints& values) {
    const std::string name = node.input(input);
    Detach(node, input);
    node.set_input(input, model_.FreshName(name));
    model_.AddInitializer(
        ToProto(node.input(input), Tensor::Of<int64_t>({std::ssize(values)}, values)));
  }

  // Corrects the declared types of all that follows the layer.
  void Redeclare() {
    std::set<std::string> changed = {head_.layer->output(0)};
    for (const NodeProto& node : model_.graph().node()) {
      const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
      if (std::ranges::any_of(node.input(), is_changed)) {
        changed.insert(node.output().begin(), node.output().end());
        changed.erase("");
      }
    }
    for (const std::string& name : changed) model_.ForgetType(name);
    for (onnx::ValueInfoProto& output : *model_.graph().mutable_output()) {
      if (!changed.contains(output.name())) continue;
      Ints shape;
      for (const auto& dim : output.type().tensor_type().shape().dim()) {
        shape.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
      }
      const int axis = ClassAxis(shape);
      if (axis < 0) continue;
      auto& dims = *output.mutable_type()->mutable_tensor_type()->mutable_shape();
      dims.mutable_dim(axis)->set_dim_value(classes_);
    }
  }

  EditableModel& model_;
  Head head_;
  int64_t before_;  // The old number of classes.
  int64_t fan_in_;
  int64_t classes_;
  Random random_;
  std::vector<std::string> names_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> ReplaceHead(EditableModel& model, int64_t classes,
                                                     uint64_t seed) {
  constexpr std::string_view kContext = "cannot replace the last layer";
  if (classes < 1) return Invalid(kContext, ": the number of classes must be positive");
  ASSIGN_OR_RETURN(Head head, WithContext(FindHead(model), kContext));
  return WithContext(Replacer(model, std::move(head), classes, seed).Replace(), kContext);
}

NodeProto* LastComputingNode(EditableModel& model) {
  NodeProto* node = model.Producer(model.graph().output(0).name());
  while (node != nullptr && KeepsValues(*node)) node = model.Producer(node->input(0));
  return node;
}

}  // namespace thimble
