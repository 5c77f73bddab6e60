// Models, devices and the options of compiling.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "backends/device.h"
#include "ir/onnx/describe.h"
#include "tools/python/parts.h"
#include "tools/python/session.h"

namespace thimble::python {
namespace {

// NOLINTBEGIN(google-explicit-constructor)
class DeclaredShape : public nb::object {
  NB_OBJECT_DEFAULT(DeclaredShape, object, "list[int | str | None]", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

DeclaredShape ShapeOf(const PortDescription& port) {
  nb::list sizes;
  for (const DeclaredSize& size : port.shape.value_or(std::vector<DeclaredSize>())) {
    if (const auto* number = std::get_if<int64_t>(&size)) {
      sizes.append(*number);
    } else if (const auto* symbol = std::get_if<std::string>(&size)) {
      sizes.append(Text(*symbol));
    } else {
      sizes.append(nb::none());
    }
  }
  return nb::borrow<DeclaredShape>(sizes);
}

template <typename Class>
auto TextOf(std::string Class::* member) {
  return [member](const Class& object) { return Text(object.*member); };
}

ModelDescription DescriptionOf(const Model& model) {
  return Call([&] { return model.Describe(); });
}

std::shared_ptr<const Device> OpenByName(const std::string& name) {
  if (name == "cpu") return Ok(OpenDevice(name));
  UseOpenCl();
  struct Holder {
    OwnProcess<std::shared_ptr<const Device>> device;
  };
  auto device = Call([&] { return OpenDevice(name); });
  const Device* pointer = device.get();
  return {std::make_shared<Holder>(Holder{OwnProcess(std::move(device))}), pointer};
}

void BindDescription(nb::module_& module) {
  nb::class_<PortDescription>(module, "NodeArg", "An input or output, as the model declares it.")
      .def_prop_ro("name", TextOf(&PortDescription::name))
      .def_prop_ro("type", TextOf(&PortDescription::type), "Such as 'tensor(int64)'.")
      .def_prop_ro("shape", ShapeOf, "Each size is a number, a symbol, or None if it has no name.")
      .def("__repr__", [](const PortDescription& port) {
        return nb::str("NodeArg(name={!r}, type={!r}, shape={!r})")
            .format(Text(port.name), Text(port.type), ShapeOf(port));
      });
  nb::class_<ModelDescription>(module, "ModelMetadata", "What a model says of itself.")
      .def_prop_ro("producer_name", TextOf(&ModelDescription::producer_name))
      .def_prop_ro("domain", TextOf(&ModelDescription::domain))
      .def_prop_ro("description", TextOf(&ModelDescription::description))
      .def_ro("version", &ModelDescription::version)
      .def_prop_ro("graph_name", TextOf(&ModelDescription::graph_name))
      .def_prop_ro("graph_description", TextOf(&ModelDescription::graph_description))
      .def_prop_ro("custom_metadata_map",
                   [](const ModelDescription& model) -> nb::typed<nb::dict, nb::str, nb::str> {
                     nb::dict entries;
                     for (const auto& [key, value] : model.metadata) {
                       entries[Text(key)] = Text(value);
                     }
                     return entries;
                   })
      .def_ro("inputs", &ModelDescription::inputs)
      .def_ro("outputs", &ModelDescription::outputs);
}

void BindDevices(nb::module_& module) {
  nb::class_<DeviceHandle>(module, "Device", "Where models run.")
      .def_prop_ro("description",
                   [](const DeviceHandle& handle) { return Text(handle.device->description()); })
      .def("__repr__", [](const DeviceHandle& handle) {
        return Text("<thimble.Device " + handle.device->description() + ">");
      });
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_prop_ro("name", TextOf(&DeviceInfo::name), "What open_device takes.")
      .def_prop_ro("description", TextOf(&DeviceInfo::description))
      .def_prop_ro("platform", TextOf(&DeviceInfo::platform))
      .def_prop_ro("product", TextOf(&DeviceInfo::product))
      .def_prop_ro("driver", TextOf(&DeviceInfo::driver))
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes)
      .def("__repr__", [](const DeviceInfo& info) {
        return Text("<thimble.DeviceInfo " + info.name + ": " + info.description + ">");
      });
  module.def(
      "list_devices",
      [] {
        UseOpenCl();
        const WithoutGil released;
        return ListDevices();
      },
      "The CPU, and then every OpenCL device.");
  module.def(
      "open_device", [](const std::string& name) { return DeviceHandle{OpenByName(name)}; },
      nb::arg("name"), "Takes 'cpu', 'opencl' or 'opencl:N'.");
  module.def(
      "offline_device",
      [](std::string_view target) { return DeviceHandle{Ok(OfflineDevice(target))}; },
      nb::arg("target") = "cpu", "Stands for 'cpu' or 'opencl': it compiles, and cannot run.");
}

void InitCompileOptions(CompileOptions* self, const std::optional<DeviceLike>& device,
                        const std::optional<DimValues>& dims,
                        const std::optional<DimValues>& max_dims,
                        const std::optional<SizeLike>& memory_budget,
                        const std::optional<PathLike>& spill_dir,
                        const std::optional<SwapOptions>& swap, int threads) {
  CompileOptions options = {.device = device ? ToDevice(*device) : nullptr,
                            .dims = dims.value_or(DimValues()),
                            .max_dims = max_dims.value_or(DimValues()),
                            .spill_dir = spill_dir ? ToPath(*spill_dir) : "",
                            .swap = swap,
                            .threads = threads};
  if (memory_budget) options.memory_budget = MemoryBudget{.bytes = ToBytes(*memory_budget)};
  new (self) CompileOptions(std::move(options));
}

}  // namespace

std::shared_ptr<const Device> ToDevice(nb::handle device) {
  if (device.is_none()) return nullptr;
  if (nb::isinstance<nb::str>(device)) return OpenByName(nb::cast<std::string>(device));
  const nb::object held = nb::getattr(device, "device", device);
  if (!nb::isinstance<DeviceHandle>(held)) {
    nb::raise_type_error("expected a device or its name, but got %s",
                         nb::inst_name(device).c_str());
  }
  const auto& handle = nb::cast<const DeviceHandle&>(held);
  if (!handle.device->memory().is_host()) UseOpenCl();
  return handle.device;
}

Model ToModel(nb::handle model) {
  if (nb::isinstance<Model>(model)) return nb::cast<Model>(model);
  if (PyObject_CheckBuffer(model.ptr()) != 0) {
    const nb::bytes bytes(model);
    const std::string_view contents(bytes.c_str(), bytes.size());
    return Call([&] { return Model::FromBytes(std::string(contents)); });
  }
  const std::string path = ToPath(model);
  return Call([&] { return Model::Load(path); });
}

std::vector<PortDescription> ToNodeArgs(absl::Span<const TensorInfo> ports) {
  std::vector<PortDescription> described;
  for (const TensorInfo& port : ports) described.push_back(DescribePort(port));
  return described;
}

void BindModel(nb::module_& module) {
  BindDescription(module);
  BindDevices(module);
  nb::class_<Model>(module, "Model", "A model that is not compiled yet.")
      .def(
          "__init__", [](Model* self, const ModelLike& model) { new (self) Model(ToModel(model)); },
          nb::arg("model"), "Opens an ONNX file, or takes its contents.")
      .def_prop_ro("metadata", DescriptionOf)
      .def_prop_ro("inputs", [](const Model& model) { return DescriptionOf(model).inputs; })
      .def_prop_ro("outputs", [](const Model& model) { return DescriptionOf(model).outputs; });
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def("__init__", InitCompileOptions, nb::kw_only(), nb::arg("device") = nb::none(),
           nb::arg("dims") = nb::none(), nb::arg("max_dims") = nb::none(),
           nb::arg("memory_budget") = nb::none(), nb::arg("spill_dir") = nb::none(),
           nb::arg("swap") = nb::none(), nb::arg("threads") = 0,
           "`dims` fixes symbolic dimensions, and `max_dims` bounds them.")
      .def_ro("dims", &CompileOptions::dims)
      .def_ro("max_dims", &CompileOptions::max_dims);
}

}  // namespace thimble::python
