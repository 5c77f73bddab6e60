#include "tools/cli/json.h"

#include "tools/cli/json_values.h"

namespace thimble {
namespace {

Json FromPorts(const std::vector<OnnxPortInfo>& ports) {
  Json json = Json::array();
  for (const OnnxPortInfo& port : ports) json.push_back(FromTensor(port.name, port.type));
  return json;
}

}  // namespace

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
  for (const DeviceInfo& device : report.devices) {
    Json entry = {{"name", device.name}, {"description", device.description}};
    if (!device.product.empty()) {
      entry.update({{"platform", device.platform},
                    {"device", device.product},
                    {"driver", device.driver},
                    {"memory_bytes", device.memory_bytes}});
    }
    devices.push_back(std::move(entry));
  }
  Json json = {{"devices", devices}};
  if (!report.advice.empty()) json["advice"] = report.advice;
  return Dump(json);
}

}  // namespace thimble
