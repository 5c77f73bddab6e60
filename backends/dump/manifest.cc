#include "backends/dump/manifest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <limits>
#include <map>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_split.h"
#include "ir/status.h"
#include "nlohmann/json.hpp"

namespace thimble {
namespace {

using Line = nlohmann::ordered_json;

constexpr std::string_view kDumpFormat = "thimble dump";
constexpr int kDumpVersion = 1;
// In the order of their enums.
constexpr std::array<std::string_view, 4> kKinds = {"graph_input", "weight", "input", "output"};
constexpr std::array<std::string_view, 3> kRoles = {"forward", "gradient", "update"};

constexpr std::pair<const char*, double TensorStatistics::*> kMeasures[] = {
    {"least", &TensorStatistics::least},
    {"most", &TensorStatistics::most},
    {"mean", &TensorStatistics::mean},
    {"l2_norm", &TensorStatistics::l2_norm},
};
constexpr std::pair<const char*, int64_t TensorStatistics::*> kCounts[] = {
    {"nans", &TensorStatistics::nans},
    {"negative_infinities", &TensorStatistics::negative_infinities},
    {"positive_infinities", &TensorStatistics::positive_infinities},
    {"zeros", &TensorStatistics::zeros},
};

std::string Printed(const Line& line) {
  return line.dump(-1, ' ', /*ensure_ascii=*/false, Line::error_handler_t::replace) + "\n";
}

Line ToLine(const DumpedTensor& tensor) {
  Line line = Line::object();
  line["kind"] = Name(tensor.kind);
  line["index"] = tensor.index;
  Line& names = line["names"] = Line::array();
  for (const auto& [name, perm] : tensor.names) {
    names.emplace_back()["name"] = name;
    if (!perm.empty()) names.back()["perm"] = perm;
  }
  if (!tensor.sources.empty()) line["sources"] = tensor.sources;
  line["dtype"] = Name(tensor.dtype);
  line["shape"] = tensor.shape;
  if (!tensor.file.empty()) line["file"] = tensor.file;
  if (!tensor.member.empty()) line["member"] = tensor.member;
  if (!tensor.packing.empty()) line["packing"] = tensor.packing;
  for (const std::vector<LayoutTerm>& terms : tensor.packed_layout) {
    Line& axis = line["layout"].emplace_back();
    for (const auto& [divisor, stride] : terms) axis.push_back(Ints{divisor, stride});
  }
  if (tensor.statistics) {
    Line& statistics = line["statistics"];
    for (const auto& [key, field] : kMeasures) statistics[key] = *tensor.statistics.*field;
    for (const auto& [key, field] : kCounts) statistics[key] = *tensor.statistics.*field;
  }
  return line;
}

// The readers below throw, as the library's own accessors do.
void Require(bool condition, const char* key) {
  if (!condition) throw std::invalid_argument(absl::StrCat("'", key, "' has a bad value"));
}

template <typename Enum, size_t kSize>
Enum WordOf(const Line& line, const char* key, const std::array<std::string_view, kSize>& words) {
  const auto found = std::ranges::find(words, line.at(key).get<std::string>());
  Require(found != words.end(), key);
  return static_cast<Enum>(found - words.begin());
}

DumpedTensor TensorOf(const Line& line) {
  const std::optional<DType> dtype = ParseDType(line.at("dtype").get<std::string>());
  Require(dtype.has_value(), "dtype");
  DumpedTensor tensor = {.kind = WordOf<DumpedTensor::Kind>(line, "kind", kKinds),
                         .index = line.at("index").get<int>(),
                         .sources = line.value("sources", std::vector<std::string>()),
                         .dtype = dtype.value_or(DType::kF32),
                         .shape = line.at("shape").get<Ints>(),
                         .file = line.value("file", ""),
                         .member = line.value("member", ""),
                         .packing = line.value("packing", "")};
  Require(CheckShape(ToShape(tensor.shape)).ok(), "shape");
  const std::filesystem::path file = tensor.file;
  Require(file.is_relative() && std::ranges::count(file, "..") == 0, "file");
  for (const Line& name : line.at("names")) {
    const Ints perm = name.value("perm", Ints());
    Require(perm.empty() || (perm.size() == tensor.shape.size() && IsPermutation(perm)), "perm");
    tensor.names.push_back({name.at("name").get<std::string>(), perm});
  }
  if (line.contains("layout")) {
    for (const Line& axis : line["layout"]) {
      std::vector<LayoutTerm>& terms = tensor.packed_layout.emplace_back();
      for (const Line& term : axis) {
        terms.push_back({term.at(0).get<int64_t>(), term.at(1).get<int64_t>()});
        Require(terms.back().divisor >= 1 && terms.back().stride >= 0, "layout");
      }
      Require(!terms.empty() && terms.back().divisor == 1, "layout");
    }
    Require(tensor.packed_layout.size() == tensor.shape.size(), "layout");
  }
  if (line.contains("statistics")) {
    TensorStatistics& statistics = tensor.statistics.emplace();
    for (const auto& [key, field] : kMeasures) {
      // JSON writes what is not finite as null, and only the norm can overflow.
      const Line& value = line["statistics"].at(key);
      statistics.*field = !value.is_null() ? value.get<double>()
                          : field == &TensorStatistics::l2_norm
                              ? std::numeric_limits<double>::infinity()
                              : std::nan("");
    }
    for (const auto& [key, field] : kCounts) {
      statistics.*field = line["statistics"].at(key).get<int64_t>();
    }
  }
  return tensor;
}

DumpedKernel KernelOf(const Line& line) {
  DumpedKernel record = {.order = line.at("order").get<int64_t>()};
  for (const Line& tensor : line.at("tensors")) record.tensors.push_back(TensorOf(tensor));
  if (!line.contains("kernel")) return record;
  record.kernel = line["kernel"].get<std::string>();
  record.plan = line.at("plan").get<int64_t>();
  record.step = line.at("step").get<int64_t>();
  record.role = WordOf<Role>(line, "role", kRoles);
  for (const Line& node : line.at("nodes")) {
    record.nodes.push_back(
        {node.at("name").get<std::string>(), node.at("op_type").get<std::string>()});
  }
  return record;
}

absl::StatusOr<DumpInfo> InfoOf(const Line& line) {
  Require(line.at("format").get<std::string>() == kDumpFormat, "format");
  if (const auto version = line.at("format_version").get<int64_t>(); version > kDumpVersion) {
    return Unsupported("has version ", version,
                       " of the dump format, but this Thimble reads up to ", kDumpVersion,
                       "; use a newer one");
  }
  return DumpInfo{.net_name = line.at("net_name").get<std::string>(),
                  .is_asynchronous = line.at("asynchronous").get<bool>(),
                  .device_id = line.at("device_id").get<int64_t>(),
                  .graph = line.at("graph").get<int64_t>(),
                  .target = line.at("target").get<std::string>(),
                  .device = line.at("device").get<std::string>()};
}

}  // namespace

std::string IterationFolder(const DumpInfo& info, int64_t iteration) {
  return info.is_asynchronous ? absl::StrCat(info.graph, "/", iteration - 1)
                              : absl::StrCat("iteration_", iteration);
}

std::string_view Name(DumpedTensor::Kind kind) { return kKinds[static_cast<size_t>(kind)]; }

std::string_view LabelOf(const DumpedTensor& tensor) {
  if (!tensor.names.empty()) return tensor.names.front().name;
  return tensor.sources.empty() ? std::string_view() : tensor.sources.front();
}

std::string ManifestHeader(const DumpInfo& info) {
  return Printed({{"format", kDumpFormat},
                  {"format_version", kDumpVersion},
                  {"net_name", info.net_name},
                  {"asynchronous", info.is_asynchronous},
                  {"device_id", info.device_id},
                  {"graph", info.graph},
                  {"target", info.target},
                  {"device", info.device}});
}

std::string ManifestLine(int64_t iteration, const DumpedKernel& record) {
  Line line = Line::object();
  line["iteration"] = iteration;
  line["order"] = record.order;
  if (!record.kernel.empty()) {
    line["plan"] = record.plan;
    line["step"] = record.step;
    line["kernel"] = record.kernel;
    line["role"] = kRoles[static_cast<size_t>(record.role)];
    Line& nodes = line["nodes"] = Line::array();
    for (const auto& [name, op_type] : record.nodes) {
      nodes.emplace_back()["name"] = name;
      nodes.back()["op_type"] = op_type;
    }
  }
  Line& tensors = line["tensors"] = Line::array();
  for (const DumpedTensor& tensor : record.tensors) tensors.push_back(ToLine(tensor));
  return Printed(line);
}

absl::StatusOr<Manifest> ParseManifest(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  if (lines.size() < 2) return Invalid("is empty or cut short");
  lines.pop_back();
  Manifest manifest;
  // The lines of runs on several threads alternate.
  std::map<int64_t, DumpedIteration> iterations;
  std::map<std::array<int64_t, 3>, int64_t> repeats;
  size_t index = 0;
  try {
    ASSIGN_OR_RETURN(manifest.info, InfoOf(Line::parse(lines.front())));
    for (index = 1; index < lines.size(); ++index) {
      const Line line = Line::parse(lines[index]);
      const auto number = line.at("iteration").get<int64_t>();
      Require(number >= 1, "iteration");
      DumpedIteration& iteration = iterations[number];
      iteration.number = number;
      DumpedKernel record = KernelOf(line);
      if (record.kernel.empty()) {
        std::ranges::move(record.tensors, std::back_inserter(iteration.inputs));
      } else {
        record.repeat = repeats[{number, record.plan, record.step}]++;
        iteration.kernels.push_back(std::move(record));
      }
    }
  } catch (const Line::exception& error) {
    return Invalid("line ", index + 1,
                   " is damaged: ", std::string_view(error.what()).substr(0, 200));
  } catch (const std::invalid_argument& error) {
    return Invalid("line ", index + 1, " is damaged: ", error.what());
  }
  for (auto& [number, iteration] : iterations) manifest.iterations.push_back(std::move(iteration));
  return manifest;
}

}  // namespace thimble
