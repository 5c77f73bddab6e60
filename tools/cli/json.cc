#include "tools/cli/json.h"

#include "nlohmann/json.hpp"

namespace thimble {
namespace {

using Json = nlohmann::ordered_json;

// A model's names need not be UTF-8, but JSON must be.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

// A number, or an expression as a string.
Json FromDim(const Dim& dim) {
  if (const auto symbol = dim.symbol()) return *symbol;
  return dim.is_static() ? Json(dim.value()) : Json(dim.ToString());
}

Json FromTensor(const std::string& name, const std::optional<TensorType>& type) {
  if (!type) return {{"name", name}, {"dtype", nullptr}, {"shape", nullptr}};
  Json shape = Json::array();
  for (const Dim& dim : type->shape) shape.push_back(FromDim(dim));
  return {{"name", name}, {"dtype", Name(type->dtype)}, {"shape", shape}};
}

Json FromPorts(const std::vector<OnnxPortInfo>& ports) {
  Json json = Json::array();
  for (const OnnxPortInfo& port : ports) json.push_back(FromTensor(port.name, port.type));
  return json;
}

Json FromStep(const StepProfile& step) {
  Json nodes = Json::array();
  for (const Origin& node : step.nodes)
    nodes.push_back({{"name", node.name}, {"op", node.op_type}});
  return {{"kernel", step.kernel}, {"result", step.result.ToString()},
          {"nodes", nodes},        {"ms", step.seconds * 1e3},
          {"flops", step.flops},   {"gflops_per_second", step.gflops_per_second()}};
}

}  // namespace

std::string ToJson(const RunReport& report) {
  Json json = {{"device", report.device},
               {"threads", report.threads},
               {"load_ms", report.load_ms},
               {"first_run_ms", report.first_run_ms},
               {"repeat", report.repeats},
               {"median_ms", report.median_ms},
               {"min_ms", report.min_ms},
               {"planned_bytes", report.planned_bytes},
               {"peak_rss_bytes", report.peak_rss_bytes},
               {"outputs", Json::array()}};
  for (const auto& [name, tensor] : report.outputs) {
    json["outputs"].push_back(FromTensor(name, tensor.type()));
  }
  if (report.profile) {
    json["profile"] = Json::array();
    for (const StepProfile& step : *report.profile) json["profile"].push_back(FromStep(step));
  }
  return Dump(json);
}

std::string ToJson(const InspectReport& report) {
  const OnnxModelInfo& info = report.info;
  return Dump(
      {{"producer", info.producer},
       {"opset", info.opset},
       {"ir_version", info.ir_version},
       {"inputs", FromPorts(info.inputs)},
       {"outputs", FromPorts(info.outputs)},
       {"ops", info.op_counts},
       {"weight_count", info.weight_count},
       {"weight_elements", info.weight_elements},
       {"weight_bytes", info.weight_bytes},
       {"flops", report.flops.ok() ? FromDim(*report.flops) : Json()},
       {"import_error", report.flops.ok() ? Json() : Json(report.flops.status().message())}});
}

std::string ToJson(const OptReport& report) { return Dump({{"ir", report.ir}}); }

std::string ToJson(const DevicesReport& report) {
  Json devices = Json::array();
  for (const auto& [name, description] : report.devices) {
    devices.push_back({{"name", name}, {"description", description}});
  }
  return Dump({{"devices", devices}});
}

}  // namespace thimble
