// The classes behind InferenceSession, for the parts that take or extend them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "thimble/compiler.h"
#include "tools/python/core.h"

namespace thimble::python {

// thimble.Device.
struct DeviceHandle {
  std::shared_ptr<const Device> device;
};

// NOLINTBEGIN(google-explicit-constructor)
class DeviceLike : public nb::object {
  NB_OBJECT_DEFAULT(DeviceLike, object, "thimble._core.Device | thimble._core.RemoteContext | str",
                    IsAnything)
};
class ModelLike : public nb::object {
  NB_OBJECT_DEFAULT(ModelLike, object, "thimble._core.Model | str | os.PathLike[str] | bytes",
                    IsAnything)
};
// NOLINTEND(google-explicit-constructor)

// From a thimble.Device, a name, or an object whose attribute `device` is one. None gives null.
std::shared_ptr<const Device> ToDevice(nb::handle device);
// From a thimble.Model, a path, or the contents of an ONNX file.
Model ToModel(nb::handle model);

// Python knows a PortDescription as NodeArg.
std::vector<PortDescription> ToNodeArgs(absl::Span<const TensorInfo> ports);

// Arrays, but a list for a sequence, and None for an optional that holds nothing.
using Results = nb::typed<nb::list, nb::any>;

// Refuses a run without a State, which would write over the arrays that it was fed.
void CheckHasState(absl::Span<const StateLink> links, bool has_state);

// thimble.Dumper.
struct DumperHandle {
  OwnProcess<std::shared_ptr<Dumper>> dumper;
};

inline std::shared_ptr<Dumper> ToDumper(const DumperHandle* handle) {
  return handle != nullptr ? handle->dumper.Get("dumper") : nullptr;
}

// thimble.Session.
class SessionHandle {
 public:
  SessionHandle(const Model& model, SessionOptions options);

  // It needs the GIL. A forked child gets a session of its own.
  const Session& Get();
  const Model& model() const { return model_; }
  const SessionOptions& options() const { return options_; }

  // The outputs of these names, or with None all of them.
  Results Run(nb::handle output_names, nb::handle feeds);

 private:
  // The short way, for a dict that has a tensor for each input and nothing else.
  std::optional<std::vector<Tensor>> Order(nb::handle feeds) const;
  std::vector<size_t> FindOutputs(nb::handle names) const;

  Model model_;
  SessionOptions options_;
  OwnProcess<Session> session_;
  bool only_tensors_;
  std::vector<nb::str> input_names_;
  nb::dict output_positions_;
};

}  // namespace thimble::python
