#include "ir/attributes.h"

#include <algorithm>

#include "absl/log/check.h"

namespace thimble {
namespace {

template <typename T>
const T& Get(const Attributes& attributes, std::string_view key) {
  const T* value = std::get_if<T>(attributes.Find(key));
  CHECK(value != nullptr) << "no attribute '" << key << "' of the expected kind";
  return *value;
}

}  // namespace

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [key, value] : entries) Set(key, value);
}

void Attributes::Set(std::string_view key, Attribute value) {
  const auto at = std::ranges::lower_bound(entries_, key, std::less<>(), &Entry::first);
  if (at != entries_.end() && at->first == key) {
    at->second = std::move(value);
  } else {
    entries_.emplace(at, key, std::move(value));
  }
}

void Attributes::Erase(std::string_view key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == key; });
}

const Attribute* Attributes::Find(std::string_view key) const {
  const auto at = std::ranges::find(entries_, key, &Entry::first);
  return at == entries_.end() ? nullptr : &at->second;
}

int64_t Attributes::GetInt(std::string_view key) const { return Get<int64_t>(*this, key); }
double Attributes::GetFloat(std::string_view key) const { return Get<double>(*this, key); }
const std::string& Attributes::GetString(std::string_view key) const {
  return Get<std::string>(*this, key);
}
const Ints& Attributes::GetInts(std::string_view key) const { return Get<Ints>(*this, key); }
const Shape& Attributes::GetDims(std::string_view key) const { return Get<Shape>(*this, key); }
const ScalarProgram& Attributes::GetProgram(std::string_view key) const {
  return Get<ScalarProgram>(*this, key);
}
const Constant& Attributes::GetConstant(std::string_view key) const {
  return Get<Constant>(*this, key);
}

const Graph& Attributes::GetBody(std::string_view key) const {
  return Get<Subgraph>(*this, key).graph();
}

void Attributes::CollectSymbols(std::set<std::string>& names) const {
  for (const Entry& entry : entries_) {
    if (const Shape* dims = std::get_if<Shape>(&entry.second)) {
      for (const Dim& dim : *dims) dim.CollectSymbols(names);
    } else if (const Subgraph* body = std::get_if<Subgraph>(&entry.second)) {
      names.insert(body->symbols().begin(), body->symbols().end());
    }
  }
}

Attributes Attributes::Substitute(const DimValues& values) const {
  Attributes result = *this;
  for (Entry& entry : result.entries_) {
    if (Shape* dims = std::get_if<Shape>(&entry.second)) {
      for (Dim& dim : *dims) dim = dim.Substitute(values);
    }
  }
  return result;
}

bool operator==(const Attributes& a, const Attributes& b) { return a.entries_ == b.entries_; }

}  // namespace thimble
