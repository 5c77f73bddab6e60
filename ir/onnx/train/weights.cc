#include "ir/onnx/train/weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "ir/status.h"

namespace thimble {
namespace {

// The largest initializers that torch.export's optimiser merges.
constexpr int64_t kMaxMerged = 1024;
// A mask hides something within its first rows, so this many elements tell.
constexpr int64_t kMaskProbe = 1024;

bool HoldsFloats(const onnx::TensorProto& tensor) {
  const absl::StatusOr<DType> dtype = FromOnnxType(tensor.data_type());
  return dtype.ok() && IsFloat(*dtype);
}

int64_t SizeOf(const onnx::TensorProto& tensor) {
  return ElementCount(Ints(tensor.dims().begin(), tensor.dims().end()));
}

onnx::TensorProto Renamed(onnx::TensorProto tensor, const std::string& name) {
  tensor.set_name(name);
  return tensor;
}

// Paddle's converter writes no initializers.
void PromoteConstants(EditableModel& model) {
  if (std::ranges::any_of(model.graph().initializer(), HoldsFloats)) return;
  EraseIf(*model.graph().mutable_node(), [&](const onnx::NodeProto& node) {
    if (!IsOp(node, {"Constant"}) || node.attribute_size() != 1) return false;
    const onnx::TensorProto& value = node.attribute(0).t();
    if (!HoldsFloats(value) || SizeOf(value) < 2) return false;
    model.AddInitializer(Renamed(value, node.output(0)));
    return true;
  });
}

// PyTorch's tracing exporter keeps one of several equal parameters, such as the zeros of fresh
// biases, and makes the others by Identity. A parameter that is really shared is read directly.
void SplitIdentities(EditableModel& model) {
  const bool from_pytorch = model.proto().producer_name() == "pytorch";
  EraseIf(*model.graph().mutable_node(), [&](const onnx::NodeProto& node) {
    if (!IsOp(node, {"Identity"}) || node.input_size() != 1) return false;
    // Tools that edit a model sign it as their own, but leave the names of its nodes.
    if (!from_pytorch && !node.name().starts_with("Identity_")) return false;
    const onnx::TensorProto* original = model.Initializer(node.input(0));
    if (original == nullptr || !HoldsFloats(*original) || model.ReadCount(node.input(0)) == 1) {
      return false;
    }
    model.AddInitializer(Renamed(*original, node.output(0)));
    return true;
  });
}

absl::StatusOr<bool> IsUniform(EditableModel& model, const onnx::TensorProto& tensor) {
  ASSIGN_OR_RETURN(const Constant constant, model.Elements(tensor));
  ASSIGN_OR_RETURN(const Tensor values, constant.Load());
  for (int64_t i = 1; i < values.size(); ++i) {
    if (values.GetAsDouble(i) != values.GetAsDouble(0)) return false;
  }
  return true;
}

// torch.export merges equal initializers and leaves no trace. Parameters are equal only while they
// are fresh ones or zeros, so those that hold one number throughout are taken to have been merged.
absl::Status SplitMerged(EditableModel& model) {
  const auto is_exported = [](const auto& node) { return node.name().starts_with("node_"); };
  if (model.proto().producer_name() != "pytorch" ||
      std::ranges::none_of(model.graph().node(), is_exported)) {
    return absl::OkStatus();
  }
  std::map<std::string, std::vector<std::string*>> reads;
  for (onnx::NodeProto& node : *model.graph().mutable_node()) {
    for (std::string& input : *node.mutable_input()) reads[input].push_back(&input);
  }
  for (const auto& [name, places] : reads) {
    const onnx::TensorProto* tensor = places.size() > 1 ? model.Initializer(name) : nullptr;
    if (tensor == nullptr || !HoldsFloats(*tensor)) continue;
    if (SizeOf(*tensor) < 2 || SizeOf(*tensor) > kMaxMerged) continue;
    ASSIGN_OR_RETURN(const bool uniform, IsUniform(model, *tensor));
    for (size_t i = 1; uniform && i < places.size(); ++i) {
      *places[i] = model.FreshName(name);
      model.AddInitializer(Renamed(*tensor, *places[i]));
    }
  }
  return absl::OkStatus();
}

// Whether this is how torch.export, the tracing exporter with a simplifier after it, or tf2onnx
// names a number of the model's code. A parameter is named after its module or layer.
bool IsNameOfNumber(const onnx::TensorProto& tensor) {
  const std::string name = absl::AsciiStrToLower(tensor.name());
  if (name.starts_with("val_") || name.starts_with("scalar_tensor") ||
      absl::StrContains(name, "constant") || name.starts_with("const_")) {
    return true;
  }
  return tensor.dims_size() == 0 &&
         (absl::StrContains(name, ':') || std::ranges::all_of(name, absl::ascii_isdigit));
}

enum class Part : uint8_t {
  kEither,
  kWeight,   // Whatever its name.
  kSetting,  // Of the op, like an attribute.
};

// What the initializer is to a node that has it as input `index`. `rooted` are the tensors whose
// square root is taken.
Part PartIn(const onnx::NodeProto& node, int index, const onnx::TensorProto& tensor,
            const std::set<std::string>& rooted) {
  if (IsOp(node, {"PRelu"}) && index == 1) return Part::kWeight;
  if (SizeOf(tensor) == 1) {
    const bool is_epsilon = IsOp(node, {"Add"}) && rooted.contains(node.output(0));
    if (is_epsilon || (IsOp(node, {"Clip", "Pow", "Pad", "Dropout"}) && index > 0)) {
      return Part::kSetting;
    }
  }
  // torch.export spells GroupNorm with fixed ones and zeros, and makes up a first state of zeros.
  const bool is_filler = (IsOp(node, {"InstanceNormalization"}) && index > 0) ||
                         (IsOp(node, {"LSTM", "GRU", "RNN"}) && (index == 5 || index == 6));
  return is_filler && tensor.name().starts_with("val_") ? Part::kSetting : Part::kEither;
}

// For each initializer that the main graph reads, what all of its readers agree on.
std::map<std::string, Part> PartsOf(EditableModel& model) {
  std::set<std::string> rooted;
  for (const onnx::NodeProto& node : model.graph().node()) {
    if (IsOp(node, {"Sqrt"})) rooted.insert(node.input().begin(), node.input().end());
  }
  std::map<std::string_view, const onnx::TensorProto*> initializers;
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    initializers.emplace(tensor.name(), &tensor);
  }
  std::map<std::string, Part> parts;
  for (const onnx::NodeProto& node : model.graph().node()) {
    for (int i = 0; i < node.input_size(); ++i) {
      const auto found = initializers.find(node.input(i));
      if (found == initializers.end()) continue;
      const Part part = PartIn(node, i, *found->second, rooted);
      Part& agreed = parts.emplace(node.input(i), part).first->second;
      if (agreed != part) agreed = Part::kEither;
    }
  }
  return parts;
}

// Whether `constant` starts with a value that hides scores from a softmax, which no parameter has.
absl::StatusOr<bool> IsMask(Constant constant) {
  const int64_t count = std::min(kMaskProbe, ElementCount(constant.shape()));
  if (constant.source() != nullptr) {
    constant = Constant::Weight(constant.name(), constant.dtype(), {count}, constant.source(),
                                constant.offset());
  }
  ASSIGN_OR_RETURN(const Tensor values, constant.Load());
  const double hiding = values.dtype() == DType::kF16 ? -65504 : -1e9;
  for (int64_t i = 0; i < count; ++i) {
    if (values.GetAsDouble(i) <= hiding) return true;
  }
  return false;
}

}  // namespace

absl::Status SeparateWeights(EditableModel& model) {
  PromoteConstants(model);
  SplitIdentities(model);
  return SplitMerged(model);
}

absl::StatusOr<std::set<std::string>> FindParameters(EditableModel& model) {
  std::set<std::string> names;
  std::map<std::string, Part> parts = PartsOf(model);
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    const Part part = parts[tensor.name()];
    if (!HoldsFloats(tensor) || part == Part::kSetting) continue;
    if (part == Part::kEither && SizeOf(tensor) == 1 && IsNameOfNumber(tensor)) continue;
    // Import reports a faulty tensor, if the model uses it.
    const absl::StatusOr<Constant> constant = model.Elements(tensor);
    if (!constant.ok()) continue;
    ASSIGN_OR_RETURN(const bool is_mask, IsMask(*constant));
    if (!is_mask) names.insert(tensor.name());
  }
  return names;
}

}  // namespace thimble
