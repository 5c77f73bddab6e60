// What import reads of an ONNX file, as plain structs, which spare it Protobuf's headers.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/shape.h"

namespace thimble {

// The newest version of the default domain whose meaning the lowerings know.
inline constexpr int64_t kNewestOpset = 27;

// For ONNX's numbers of element types. The name is Thimble's if it has the type, else ONNX's.
absl::StatusOr<DType> FromOnnxType(int64_t type);
int ToOnnxType(DType type);
std::string OnnxTypeName(int64_t type);
// 0 for strings and unknown types.
int OnnxTypeBits(int64_t type);

// Bytes of the model's own file, or of the file at `location` beside it.
struct OnnxFileRange {
  std::optional<std::string> location;
  int64_t offset = 0;
  std::optional<int64_t> length;
};

struct OnnxTensor {
  std::string name;
  int64_t type = 0;
  Ints shape;
  // The dense elements, or where they lie, or why they cannot be used. Nothing is checked against
  // the shape yet: a faulty tensor is an error only for a model that uses it.
  std::variant<std::string, OnnxFileRange, absl::Status> elements;
};

struct OnnxGraph;

// Inside a function: whatever the call gives for the attribute of this name.
struct OnnxAttributeReference {
  std::string name;
};

// std::monostate stands for the kinds that no lowering reads.
using OnnxAttribute =
    std::variant<std::monostate, int64_t, double, std::string, Ints, std::vector<double>,
                 std::vector<std::string>, std::shared_ptr<const OnnxTensor>,
                 std::shared_ptr<const OnnxGraph>, OnnxAttributeReference>;
using OnnxAttributes = std::map<std::string, OnnxAttribute, std::less<>>;

struct OnnxNode {
  std::string name;  // Made up from its position if the file gives none.
  std::string op;    // `Op` in the default domain, else `domain.Op`; then `:overload`, if any.
  // An empty name marks an optional one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  OnnxAttributes attributes;
};

struct OnnxPort {
  std::string name;
  std::string kind;  // "tensor", "sequence" and so on.
  int64_t type = 0;
  // A size with neither a value nor a name is a symbol of its own.
  std::optional<Shape> shape;
  // Either is set only if it holds tensors, whose element type `type` then is.
  bool is_sequence = false;
  bool is_optional = false;
};

struct OnnxGraph {
  std::vector<OnnxPort> inputs;  // Without those that have an initializer.
  std::vector<OnnxPort> outputs;
  std::vector<std::shared_ptr<const OnnxTensor>> initializers;
  std::vector<OnnxNode> nodes;
};

struct OnnxFunction {
  OnnxGraph body;     // Its ports have only names.
  int64_t opset = 0;  // 0 if it names none.
  OnnxAttributes defaults;
};

struct OnnxModel {
  std::string producer;
  int64_t ir_version = 0;
  int64_t opset = 0;  // 0 if it names none.
  OnnxGraph graph;
  std::map<std::string, OnnxFunction, std::less<>> functions;  // By OnnxNode::op.
};

// Such as `f32[batch, 3]`.
std::string Describe(const OnnxPort& port);

// The nodes in an order in which they can run, which is the file's where that is valid. Refuses a
// cycle, and a tensor that is defined twice.
absl::StatusOr<std::vector<const OnnxNode*>> SortNodes(const OnnxGraph& graph);

}  // namespace thimble
