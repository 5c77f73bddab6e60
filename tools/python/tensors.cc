// Tensors, and contexts and tensors in a device's own memory.

#include <nanobind/stl/pair.h>

#include "ir/status.h"
#include "thimble/opencl.h"
#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

// NOLINTBEGIN(google-explicit-constructor)
class NativeHandle : public nb::object {
  NB_OBJECT_DEFAULT(NativeHandle, object, "object", IsAnything)
};
class Parameters : public nb::object {
  NB_OBJECT_DEFAULT(Parameters, object, "dict[str, str | int]", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

struct ContextHandle {
  explicit ContextHandle(RemoteContext opened) : context(std::move(opened)) {}
  const RemoteContext& Get() const { return context.Get("context"); }

  OwnProcess<RemoteContext> context;
};

// From an address, from None, or from an object with `int_ptr`. One of PyOpenCL's must be of its
// class `kind`, since a driver need not notice that it is not.
template <typename Handle>
Handle ToHandle(nb::handle given, const char* kind) {
  if (given.is_none()) return nullptr;
  uintptr_t address = 0;
  bool fits = nb::try_cast(nb::getattr(given, "int_ptr", given), address);
  if (std::string_view(nb::inst_name(given).c_str()).starts_with("pyopencl")) {
    fits = fits && nb::isinstance(given, nb::getattr(nb::module_::import_("pyopencl"), kind,
                                                     nb::none().type()));
  }
  if (!fits) {
    nb::raise_type_error("expected a %s or its address, but got %s", kind,
                         nb::inst_name(given).c_str());
  }
  return reinterpret_cast<Handle>(address);  // NOLINT(performance-no-int-to-ptr)
}

Parameters ToDict(const RemoteParameters& parameters) {
  nb::dict named;
  for (const auto& [name, value] : parameters) {
    const auto* text = std::get_if<std::string>(&value);
    named[Text(name)] = text != nullptr
                            ? nb::object(Text(*text))
                            : nb::int_(reinterpret_cast<uintptr_t>(std::get<void*>(value)));
  }
  return nb::borrow<Parameters>(named);
}

// Changes a copy of the handle, since other threads may read the handle meanwhile.
void Change(Tensor& tensor, absl::FunctionRef<absl::Status(Tensor&)> change) {
  if (tensor.is_remote()) UseOpenCl();
  Tensor changed = tensor;
  Call([&] { return change(changed); });
  std::swap(tensor, changed);
}

void CopyInto(Tensor& destination, nb::handle source) {
  const Tensor from = ToTensor(source);
  if (from.is_remote()) UseOpenCl();
  Change(destination, [&](Tensor& to) { return to.CopyFrom(from); });
}

Tensor HostCopy(nb::handle source) {
  Tensor copy = Ok(Tensor::Zeros(ToTensor(source).dtype(), {0}));
  CopyInto(copy, source);
  return copy;
}

void BindTensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "An array in the memory of the host or of a device.")
      .def(
          "__init__",
          [](Tensor* self, const ArrayLike& array, bool shared_memory) {
            new (self) Tensor(shared_memory ? ToWritableTensor(array) : HostCopy(array));
          },
          "array"_a, nb::kw_only(), "shared_memory"_a = false,
          "A copy of `array`, or else its very memory.")
      .def(
          "__init__",
          [](Tensor* self, const DTypeLike& dtype, const Ints& shape) {
            new (self) Tensor(Ok(Tensor::Zeros(ToDType(dtype), shape)));
          },
          "dtype"_a, "shape"_a, "Zeros.")
      .def(
          "__init__",
          [](Tensor* self, const Tensor& parent, const Ints& begin, const Ints& end) {
            new (self) Tensor(Ok(parent.Region(begin, end)));
          },
          "parent"_a, "begin"_a, "end"_a, "A view, which keeps its parent's elements alive.")
      .def_prop_ro(
          "dtype",
          [](const Tensor& self) { return nb::borrow<NumpyDType>(ToNumpyDType(self.dtype())); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("size", &Tensor::size)
      .def_prop_ro("byte_size", &Tensor::byte_size)
      .def_prop_ro("strides", &Tensor::byte_strides, "In bytes.")
      .def_prop_ro("is_remote", &Tensor::is_remote)
      .def_prop_ro(
          "data", [](const Tensor& self) { return ToArray(self); }, "Shares the elements.")
      .def_prop_ro("bytes_data",
                   [](const Tensor& self) { return nb::bytes(ToArray(self).attr("tobytes")()); })
      .def_prop_ro("str_data",
                   [](const Tensor& self) -> std::vector<std::string> {
                     Ok(self.HostData());
                     Raise(Invalid("a tensor of ", self.dtype(), " holds no strings"));
                   })
      .def(
          "numpy", [](nb::handle_t<Tensor> self) { return ToArray(HostCopy(self)); },
          "A copy, wherever the tensor lies.")
      .def(
          "set_shape",
          [](Tensor& self, const Ints& shape) {
            Change(self, [&](Tensor& tensor) { return tensor.SetShape(shape); });
          },
          "shape"_a, "Keeps the memory if the elements fit it.")
      .def(
          "copy_from", [](Tensor& self, const ArrayLike& source) { CopyInto(self, source); },
          "source"_a, "A tensor that is no view first takes the source's shape.")
      .def(
          "copy_to",
          [](nb::handle_t<Tensor> self, Tensor& destination) { CopyInto(destination, self); },
          "destination"_a)
      .def("__repr__", [](nb::handle_t<Tensor> self) {
        return nb::str("<thimble.{} {}>")
            .format(self.type().attr("__name__"), nb::cast<Tensor>(self).type().ToString());
      });

  nb::class_<RemoteTensor, Tensor>(module, "RemoteTensor",
                                   "A tensor that the host cannot address. A context makes one.")
      .def(
          "__init__",
          [](RemoteTensor* self, const RemoteTensor& parent, const Ints& begin, const Ints& end) {
            new (self) RemoteTensor(Ok(RemoteTensor::From(Ok(parent.Region(begin, end)))));
          },
          "parent"_a, "begin"_a, "end"_a, "A view, which keeps its parent's elements alive.")
      .def(
          "__init__",
          [](RemoteTensor*, const nb::args&, const nb::kwargs&) {
            throw nb::type_error("No constructor defined!");
          },
          nb::sig("def __init__(self, *args: object, **kwargs: object) -> None"),
          "Raises TypeError.")
      .def_prop_ro("device_name", &RemoteTensor::device_name)
      .def_prop_ro("parameters",
                   [](const RemoteTensor& self) { return ToDict(self.parameters()); });
}

ContextHandle Open(absl::FunctionRef<absl::StatusOr<RemoteContext>()> open) {
  UseOpenCl();
  return ContextHandle(Call(open));
}

void BindContext(nb::module_& module) {
  nb::class_<ContextHandle>(module, "RemoteContext", "A device's memory, and its queue.")
      .def_static(
          "default",
          [](const DeviceLike& device) {
            return ContextHandle(Ok(RemoteContext::Of(ToDevice(device))));
          },
          "device"_a, "That of a device, such as 'opencl' or 'GPU'.")
      .def_static(
          "from_context",
          [](const NativeHandle& context, const NativeHandle& device) {
            auto* const native = ToHandle<cl_context>(context, "Context");
            auto* const id = ToHandle<cl_device_id>(device, "Device");
            return Open([&] { return opencl::WrapContext(native, id); });
          },
          "context"_a.none(), "device"_a = nb::none(), "Over your cl_context, with a new queue.")
      .def_static(
          "from_queue",
          [](const NativeHandle& queue) {
            auto* const native = ToHandle<cl_command_queue>(queue, "CommandQueue");
            return Open([&] { return opencl::WrapQueue(native); });
          },
          "queue"_a.none(), "Works on your cl_command_queue.")
      .def_static(
          "from_va_display",
          [](const NativeHandle& display) {
            auto* const native = ToHandle<void*>(display, "VADisplay");
            return Open([&] { return opencl::WrapVaDisplay(native); });
          },
          "display"_a.none(), "The display must outlive the context.")
      .def_prop_ro("device",
                   [](const ContextHandle& self) { return DeviceHandle{self.Get().device()}; })
      .def_prop_ro("device_name",
                   [](const ContextHandle& self) { return self.Get().device_name(); })
      .def_prop_ro("parameters",
                   [](const ContextHandle& self) { return ToDict(self.Get().parameters()); })
      .def(
          "create_tensor",
          [](const ContextHandle& self, const DTypeLike& dtype, const Ints& shape) {
            const DType type = ToDType(dtype);
            return Call([&] { return self.Get().CreateTensor(type, shape); });
          },
          "dtype"_a, "shape"_a, "Zeros on the device.")
      .def(
          "create_host_tensor",
          [](const ContextHandle& self, const DTypeLike& dtype, const Ints& shape) {
            const DType type = ToDType(dtype);
            return Call([&] { return self.Get().CreateHostTensor(type, shape); });
          },
          "dtype"_a, "shape"_a, "Zeros in pinned memory.")
      .def(
          "wrap_buffer",
          [](const ContextHandle& self, const NativeHandle& buffer, const DTypeLike& dtype,
             const Ints& shape) {
            auto* const memory = ToHandle<cl_mem>(buffer, "MemoryObjectHolder");
            return Ok(opencl::WrapBuffer(self.Get(), memory, ToDType(dtype), shape));
          },
          "buffer"_a.none(), "dtype"_a, "shape"_a, "A dense tensor at the start of your cl_mem.")
      .def(
          "wrap_image",
          [](const ContextHandle& self, const NativeHandle& image) {
            return Ok(opencl::WrapImage(self.Get(), ToHandle<cl_mem>(image, "MemoryObjectHolder")));
          },
          "image"_a.none(), "Your 2D image as [1, height, width, channels].")
      .def(
          "wrap_nv12_surface",
          [](const ContextHandle& self, uint32_t surface) {
            auto [y, uv] = Ok(opencl::WrapNv12Surface(self.Get(), surface));
            return std::pair(std::move(y), std::move(uv));
          },
          "surface"_a, "The Y and UV planes of a VASurfaceID.");
}

}  // namespace

void BindTensors(nb::module_& module) {
  BindTensor(module);
  BindContext(module);
}

}  // namespace thimble::python
