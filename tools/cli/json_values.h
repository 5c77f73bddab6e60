// The pieces that the reports in JSON share.
#pragma once

#include <optional>
#include <string>

#include "ir/shape.h"
#include "nlohmann/json.hpp"

namespace thimble {

using Json = nlohmann::ordered_json;

// A model's names need not be UTF-8, but JSON must be.
inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

// A number, or an expression as a string.
inline Json FromDim(const Dim& dim) {
  if (const auto symbol = dim.symbol()) return *symbol;
  return dim.is_static() ? Json(dim.value()) : Json(dim.ToString());
}

inline Json FromTensor(const std::string& name, const std::optional<TensorType>& type) {
  if (!type) return {{"name", name}, {"dtype", nullptr}, {"shape", nullptr}};
  Json shape = Json::array();
  for (const Dim& dim : type->shape) shape.push_back(FromDim(dim));
  return {{"name", name}, {"dtype", Name(type->dtype)}, {"shape", shape}};
}

}  // namespace thimble
