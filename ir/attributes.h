// The named parameters of a node or a step.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/constant.h"
#include "ir/scalar_op.h"
#include "ir/shape.h"

namespace thimble {

class Graph;

// The graph of a branch or a loop. It sees the symbols of the graph around it, and none of its
// values. Copies share it, and only they are equal.
class Subgraph {
 public:
  explicit Subgraph(Graph graph);

  const Graph& graph() const;
  // The symbols that it mentions, at any depth, and does not set itself.
  const std::set<std::string>& symbols() const;

  friend bool operator==(const Subgraph&, const Subgraph&) = default;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

// A flag is an int64_t, and a choice among words is a string.
using Attribute =
    std::variant<int64_t, double, std::string, Ints, Shape, ScalarProgram, Constant, Subgraph>;

// In the order of Attribute's alternatives.
enum class AttributeKind : uint8_t {
  kInt,
  kFloat,
  kString,
  kInts,
  kDims,
  kProgram,
  kConstant,
  kBody,
};

inline AttributeKind KindOf(const Attribute& value) {
  return static_cast<AttributeKind>(value.index());
}

// A small map, sorted by key.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void Set(std::string_view key, Attribute value);
  void Erase(std::string_view key);
  // Null if there is none.
  const Attribute* Find(std::string_view key) const;
  bool Has(std::string_view key) const { return Find(key) != nullptr; }

  // These require an attribute of that kind, as the op table guarantees for a node in a graph.
  int64_t GetInt(std::string_view key) const;
  double GetFloat(std::string_view key) const;
  const std::string& GetString(std::string_view key) const;
  const Ints& GetInts(std::string_view key) const;
  const Shape& GetDims(std::string_view key) const;
  const ScalarProgram& GetProgram(std::string_view key) const;
  const Constant& GetConstant(std::string_view key) const;
  const Graph& GetBody(std::string_view key) const;
  // False if absent.
  bool GetFlag(std::string_view key) const { return Has(key) && GetInt(key) != 0; }

  // A copy with the symbols that `values` names replaced, though not inside a body.
  Attributes Substitute(const DimValues& values) const;
  void CollectSymbols(std::set<std::string>& names) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool empty() const { return entries_.empty(); }

  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::vector<Entry> entries_;
};

}  // namespace thimble
