// What a model says of itself, in ONNX's words.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace thimble {

// A number, a symbol, or nothing.
using DeclaredSize = std::variant<std::monostate, int64_t, std::string>;

struct PortDescription {
  std::string name;
  std::string type;  // Such as `tensor(int64)` or `seq(tensor(float))`.
  std::optional<std::vector<DeclaredSize>> shape;
};

struct ModelDescription {
  std::string producer_name;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> metadata;
  std::vector<PortDescription> inputs;  // Without those that have an initializer.
  std::vector<PortDescription> outputs;
};

}  // namespace thimble
