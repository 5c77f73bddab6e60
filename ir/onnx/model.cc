#include "ir/onnx/model.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/compact.h"
#include "ir/signature.h"
#include "ir/status.h"

namespace thimble {
namespace {

struct ElementType {
  std::optional<DType> dtype;
  // For the types that Thimble lacks.
  std::string_view name;
  int bits = 0;
};

// In the order of TensorProto::DataType.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {{}, "undefined"},    {DType::kF32},      {DType::kU8},          {DType::kI8},
    {DType::kU16},        {DType::kI16},      {DType::kI32},         {DType::kI64},
    {{}, "string"},       {DType::kBool},     {DType::kF16},         {DType::kF64},
    {DType::kU32},        {DType::kU64},      {{}, "complex64", 64}, {{}, "complex128", 128},
    {DType::kBF16},       {DType::kF8E4M3FN}, {DType::kF8E4M3FNUZ},  {DType::kF8E5M2},
    {DType::kF8E5M2FNUZ}, {DType::kU4},       {DType::kI4},          {DType::kF4E2M1},
    {DType::kF8E8M0},     {DType::kU2},       {DType::kI2},
});

ElementType Find(int64_t type) {
  return type >= 0 && type < std::ssize(kElementTypes) ? kElementTypes[type] : ElementType{};
}

// Appends the tensors that `node` reads, by itself or from inside its subgraphs.
void CollectReads(const OnnxNode& node, std::vector<std::string_view>& reads) {
  reads.insert(reads.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<std::shared_ptr<const OnnxGraph>>(&attribute);
    if (subgraph == nullptr) continue;
    const OnnxGraph& graph = **subgraph;
    absl::flat_hash_set<std::string_view> local;
    std::vector<std::string_view> inner;
    for (const OnnxPort& input : graph.inputs) local.insert(input.name);
    for (const auto& initializer : graph.initializers) local.insert(initializer->name);
    inner.reserve(graph.outputs.size());
    for (const OnnxPort& output : graph.outputs) inner.push_back(output.name);
    for (const OnnxNode& member : graph.nodes) {
      local.insert(member.outputs.begin(), member.outputs.end());
      CollectReads(member, inner);
    }
    for (const std::string_view read : inner) {
      if (!local.contains(read)) reads.push_back(read);
    }
  }
}

using Producers = absl::flat_hash_map<std::string_view, const OnnxNode*>;

// Inputs and initializers have a null producer.
absl::StatusOr<Producers> FindProducers(const OnnxGraph& graph) {
  Producers producers;
  const auto define = [&](std::string_view name, const OnnxNode* node) {
    if (name.empty() || producers.emplace(name, node).second) return absl::OkStatus();
    return WithContext(Invalid("tensor '", name, "' is defined twice"),
                       node != nullptr ? Describe({Origin{node->name, node->op}}) : "");
  };
  for (const OnnxPort& input : graph.inputs) RETURN_IF_ERROR(define(input.name, nullptr));
  for (const auto& weight : graph.initializers) RETURN_IF_ERROR(define(weight->name, nullptr));
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) RETURN_IF_ERROR(define(output, &node));
  }
  return producers;
}

}  // namespace

absl::StatusOr<DType> FromOnnxType(int64_t type) {
  if (const std::optional<DType> dtype = Find(type).dtype) return *dtype;
  return Unsupported("the element type ", OnnxTypeName(type), " is not supported");
}

int ToOnnxType(DType type) {
  return static_cast<int>(std::ranges::find(kElementTypes, type, &ElementType::dtype) -
                          kElementTypes.begin());
}

std::string OnnxTypeName(int64_t type) {
  const ElementType found = Find(type);
  if (found.dtype) return std::string(Name(*found.dtype));
  return found.name.empty() ? absl::StrCat("number ", type) : std::string(found.name);
}

int OnnxTypeBits(int64_t type) {
  const ElementType found = Find(type);
  return found.dtype ? static_cast<int>(StoredSize(*found.dtype, 8)) : found.bits;
}

std::string Describe(const OnnxPort& port) {
  if (port.kind != "tensor") return port.kind;
  return OnnxTypeName(port.type) + (port.shape ? ToString(*port.shape) : "[...]");
}

absl::StatusOr<std::vector<const OnnxNode*>> SortNodes(const OnnxGraph& graph) {
  ASSIGN_OR_RETURN(const Producers producers, FindProducers(graph));
  enum class State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(graph.nodes.size(), State::kNew);
  const auto state = [&](const OnnxNode* node) -> State& {
    return states[node - graph.nodes.data()];
  };
  struct Frame {
    const OnnxNode* node;
    std::vector<std::string_view> reads;
  };
  // A stack of our own, since a path through the graph can be as long as the graph.
  std::vector<Frame> path;
  const auto open = [&](const OnnxNode* node) {
    state(node) = State::kOpen;
    path.push_back({node});
    CollectReads(*node, path.back().reads);
  };
  std::vector<const OnnxNode*> order;
  for (const OnnxNode& root : graph.nodes) {
    if (state(&root) == State::kNew) open(&root);
    while (!path.empty()) {
      Frame& top = path.back();
      if (top.reads.empty()) {
        state(top.node) = State::kDone;
        order.push_back(top.node);
        path.pop_back();
        continue;
      }
      const auto found = producers.find(top.reads.back());
      top.reads.pop_back();
      if (found == producers.end() || found->second == nullptr) continue;
      if (state(found->second) == State::kOpen) {
        return Invalid("the graph has a cycle: ", Describe({Origin{top.node->name, top.node->op}}),
                       " reads tensor '", found->first, "', which depends on its result");
      }
      if (state(found->second) == State::kNew) open(found->second);
    }
  }
  return order;
}

}  // namespace thimble
