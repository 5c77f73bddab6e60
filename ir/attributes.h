// The named parameters of a node or a step.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/constant.h"
#include "ir/scalar_op.h"
#include "ir/shape.h"

namespace thimble {

// A flag is an int64_t, and a choice among words is a string.
using Attribute = std::variant<int64_t, double, std::string, Ints, Shape, ScalarProgram, Constant>;

// In the order of Attribute's alternatives.
enum class AttributeKind : uint8_t { kInt, kFloat, kString, kInts, kDims, kProgram, kConstant };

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
  // False if absent.
  bool GetFlag(std::string_view key) const { return Has(key) && GetInt(key) != 0; }

  // A copy with the symbols that `values` names replaced.
  Attributes Substitute(const DimValues& values) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool empty() const { return entries_.empty(); }

  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::vector<Entry> entries_;
};

}  // namespace thimble
