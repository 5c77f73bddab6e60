#include "exporter/metadata.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "exporter/checksum.h"
#include "exporter/container.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "nlohmann/json.hpp"

namespace thimble {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormatName = "thimble executable";
// Far more than the metadata of any model takes, and little enough to parse.
constexpr int64_t kMaxMetadataBytes = 256 << 20;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// One line for each key, and for each entry of a list.
std::string Layout(const Json& object) {
  std::string text = "{";
  for (const auto& [key, value] : object.items()) {
    absl::StrAppend(&text, text.size() > 1 ? "," : "", "\n  ", Dump(key), ": ");
    if (!value.is_array() || value.empty()) {
      text += Dump(value);
      continue;
    }
    for (size_t i = 0; i < value.size(); ++i) {
      absl::StrAppend(&text, i == 0 ? "[" : ",", "\n    ", Dump(value[i]));
    }
    text += "\n  ]";
  }
  return text + "\n}\n";
}

Json FromDim(const Dim& dim) { return dim.is_static() ? Json(dim.value()) : Json(dim.ToString()); }

Json FromTensor(const std::string& name, const TensorType& type) {
  Json shape = Json::array();
  for (const Dim& dim : type.shape) shape.push_back(FromDim(dim));
  return {{"name", name}, {"dtype", Name(type.dtype)}, {"shape", shape}};
}

Json FromPorts(const std::vector<TensorInfo>& ports) {
  Json json = Json::array();
  for (const auto& [name, type] : ports) json.push_back(FromTensor(name, type));
  return json;
}

// The most that outputs and temporaries hold at any one step, at the bounds. Null without bounds.
Json PeakLiveBytes(const Plan& plan) {
  Shape changes(plan.steps.size() + 2);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kWeight) continue;
    const Dim bytes = buffer.bytes.Substitute(plan.bounds);
    if (!bytes.is_static()) return nullptr;
    if (buffer.first_step > buffer.last_step) continue;
    changes[buffer.first_step] = changes[buffer.first_step] + bytes;
    changes[buffer.last_step + 1] = changes[buffer.last_step + 1] - bytes;
  }
  Dim live;
  Dim peak;
  for (const Dim& change : changes) {
    live = live + change;
    peak = Max(peak, live);
  }
  return peak.value();
}

// Null if `json` is no object, or has no such key.
const Json& Field(const Json& json, std::string_view key) {
  static const Json* const kNull = new Json();
  const auto found = json.find(key);
  return found == json.end() ? *kNull : *found;
}

std::optional<Dim> ToDim(const Json& json) {
  if (json.is_number_integer()) return json.get<int64_t>();
  if (!json.is_string()) return std::nullopt;
  std::string_view text = json.get_ref<const std::string&>();
  const absl::StatusOr<Dim> dim = Dim::Parse(text);
  return dim.ok() && text.empty() ? std::optional(*dim) : std::nullopt;
}

absl::StatusOr<std::vector<TensorInfo>> ToPorts(const Json& root, std::string_view key) {
  absl::Status malformed =
      Invalid("expected '", key, "' to list tensors, each with a name, a dtype and a shape");
  if (!Field(root, key).is_array()) return malformed;
  std::vector<TensorInfo> ports;
  for (const Json& port : Field(root, key)) {
    const Json& name = Field(port, "name");
    const Json& word = Field(port, "dtype");
    const auto dtype = word.is_string() ? ParseDType(word.get<std::string>()) : std::nullopt;
    if (!name.is_string() || !dtype || !Field(port, "shape").is_array()) return malformed;
    ports.push_back({name.get<std::string>(), {*dtype}});
    for (const Json& size : Field(port, "shape")) {
      const std::optional<Dim> dim = ToDim(size);
      if (!dim) return malformed;
      ports.back().type.shape.push_back(*dim);
    }
  }
  return ports;
}

absl::StatusOr<Metadata> ToMetadata(const Json& root) {
  const Json& version = Field(root, "format_version");
  if (Field(root, "format") != kFormatName || !version.is_number_unsigned()) {
    return Invalid("is not the metadata of an exported executable");
  }
  if (version.get<uint64_t>() > FormatVersion(FileKind::kExecutable)) {
    return Unsupported("has format version ", version.get<uint64_t>(),
                       ", but this release reads versions up to ",
                       FormatVersion(FileKind::kExecutable));
  }
  Metadata metadata;
  ASSIGN_OR_RETURN(metadata.inputs, ToPorts(root, "inputs"));
  ASSIGN_OR_RETURN(metadata.outputs, ToPorts(root, "outputs"));
  for (const auto& [name, bound] : Field(root, "max_dims").items()) {
    if (!bound.is_number_integer()) return Invalid("the bound of '", name, "' is no number");
    metadata.max_dims.emplace(name, bound.get<int64_t>());
  }
  return metadata;
}

}  // namespace

std::string FormatMetadata(const Plan& plan, const Architecture& architecture, uint64_t id) {
  Json weights = Json::array();
  for (const Architecture::Weight& weight : architecture.weights) {
    weights.push_back(FromTensor(weight.name, weight.type()));
    if (weight.checksum) weights.back()["compiled_in"] = true;
  }
  Json state = Json::array();
  for (const auto& [input, output] : plan.signature.state) {
    state.push_back({{"input", plan.signature.inputs[input].name},
                     {"output", plan.signature.outputs[output].name}});
  }
  return Layout(
      {{"format", kFormatName},
       {"format_version", FormatVersion(FileKind::kExecutable)},
       {"id", ToHex(id)},
       {"target", plan.target},
       {"inputs", FromPorts(plan.signature.inputs)},
       {"outputs", FromPorts(plan.signature.outputs)},
       {"state", state},
       {"dims", architecture.dims},
       {"max_dims", plan.bounds},
       {"memory", {{"weight_bytes", plan.weight_bytes}, {"activation_bytes", PeakLiveBytes(plan)}}},
       {"weights", weights}});
}

absl::StatusOr<Metadata> ReadMetadata(const std::string& path) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  if (file->size() > kMaxMetadataBytes) return Invalid(path, ": is too large to be metadata");
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  // Copying a value takes a frame of the stack for each level, and ours has four.
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth < 16; };
  const Json root = Json::parse(text, is_shallow, /*allow_exceptions=*/false);
  if (root.is_discarded()) return Invalid(path, ": is not JSON, but metadata was expected");
  return WithContext(ToMetadata(root), path);
}

std::string MetadataName(const std::string& name) {
  return Json::parse(Dump(name)).get<std::string>();
}

}  // namespace thimble
