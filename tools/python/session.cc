#include "tools/python/session.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "backends/device.h"
#include "ir/status.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

// NOLINTBEGIN(google-explicit-constructor)
class OutputNames : public nb::object {
  NB_OBJECT_DEFAULT(OutputNames, object, "collections.abc.Sequence[str]", IsAnything)
};
class Feeds : public nb::object {
  NB_OBJECT_DEFAULT(Feeds, object, "collections.abc.Mapping[str, object]", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

void CheckDeviceUsable(const SessionOptions& options) {
  const std::shared_ptr<const Device>& device = options.compile.device;
  if (device != nullptr && !device->memory().is_host()) UseOpenCl();
}

Session CreateSession(const Model& model, const SessionOptions& options) {
  CheckDeviceUsable(options);
  return Call([&] { return Session::Create(model, options); });
}

std::optional<DType> DTypeOfPort(const ModelPort& port) {
  return port.type ? std::optional(port.type->dtype) : std::nullopt;
}

bool IsPlainPort(const ModelPort& port) { return !port.is_sequence && !port.is_optional; }

// A sequence is a list, and an optional that holds nothing is None.
TensorMap NameFeeds(absl::Span<const ModelPort> ports, nb::handle feeds) {
  if (!nb::hasattr(feeds, "keys")) {
    nb::raise_type_error("expected a mapping from names to arrays, but got %s",
                         nb::inst_name(feeds).c_str());
  }
  TensorMap named;
  for (const nb::handle key : feeds.attr("keys")()) {
    const std::string name = nb::str(key).c_str();
    const nb::object value = feeds[key];
    const auto found = std::ranges::find(ports, name, &ModelPort::name);
    const ModelPort port = found == ports.end() ? ModelPort() : *found;
    if (port.is_optional && value.is_none()) continue;
    if (!port.is_sequence) {
      named[name] = ToTensor(value, name, DTypeOfPort(port));
      continue;
    }
    if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
      Raise(Invalid("input '", name, "' is a sequence, and takes a list of arrays"));
    }
    int index = 0;
    for (const nb::handle element : value) {
      const std::string element_name = absl::StrCat(name, "[", index++, "]");
      named[element_name] = ToTensor(element, element_name);
    }
  }
  return named;
}

nb::object FindResult(const ModelPort& port, const TensorMap& outputs) {
  if (const auto found = outputs.find(port.name); found != outputs.end()) {
    return ToArray(found->second);
  }
  nb::list elements;
  while (port.is_sequence) {
    const auto found = outputs.find(absl::StrCat(port.name, "[", elements.size(), "]"));
    if (found == outputs.end()) break;
    elements.append(ToArray(found->second));
  }
  if (port.is_optional && elements.empty()) return nb::none();
  return elements;
}

}  // namespace

void CheckHasState(absl::Span<const StateLink> links, bool has_state) {
  if (has_state || links.empty()) return;
  Raise(Invalid("the model has state, so a run needs one from create_state()"));
}

SessionHandle::SessionHandle(const Model& model, SessionOptions options)
    : model_(model),
      options_(std::move(options)),
      session_(CreateSession(model_, options_)),
      only_tensors_(std::ranges::all_of(model.inputs(), IsPlainPort) &&
                    std::ranges::all_of(model.outputs(), IsPlainPort)) {
  for (const ModelPort& input : model_.inputs()) input_names_.push_back(Text(input.name));
  for (size_t i = 0; i < model_.outputs().size(); ++i) {
    output_positions_[Text(model_.outputs()[i].name)] = i;
  }
}

const Session& SessionHandle::Get() {
  if (session_.inherited()) {
    CheckDeviceUsable(options_);
    const Session& remains = session_.remains();
    OwnProcess own(Call([&]() -> absl::StatusOr<Session> { return remains.Share(); }));
    if (session_.inherited()) session_ = std::move(own);  // Unless another thread came first.
  }
  return session_.Get("session");
}

std::optional<std::vector<Tensor>> SessionHandle::Order(nb::handle feeds) const {
  const absl::Span<const ModelPort> ports = model_.inputs();
  if (!only_tensors_ || !PyDict_CheckExact(feeds.ptr()) || nb::len(feeds) != ports.size()) {
    return std::nullopt;
  }
  std::vector<Tensor> inputs;
  inputs.reserve(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const nb::object value = nb::borrow(PyDict_GetItem(feeds.ptr(), input_names_[i].ptr()));
    if (!value.is_valid()) return std::nullopt;
    inputs.push_back(ToTensor(value, ports[i].name, DTypeOfPort(ports[i])));
  }
  return inputs;
}

std::vector<size_t> SessionHandle::FindOutputs(nb::handle names) const {
  if (nb::isinstance<nb::str>(names)) {
    nb::raise_type_error("expected a list of output names or None, but got a string");
  }
  std::vector<size_t> positions;
  if (!names.is_none()) {
    for (const nb::handle name : names) {
      if (!output_positions_.contains(name)) {
        const auto append = [](std::string* text, const ModelPort& port) { *text += port.name; };
        Raise(Invalid("the model has no output ", nb::repr(name).c_str(), "; it has ",
                      absl::StrJoin(model_.outputs(), ", ", append)));
      }
      positions.push_back(nb::cast<size_t>(output_positions_[name]));
    }
  }
  if (positions.empty()) {
    positions.resize(model_.outputs().size());
    std::iota(positions.begin(), positions.end(), 0);
  }
  return positions;
}

Results SessionHandle::Run(nb::handle output_names, nb::handle feeds) {
  CheckHasState(model_.state(), /*has_state=*/false);
  const Session& session = Get();
  const std::vector<size_t> wanted = FindOutputs(output_names);
  nb::list results;
  if (const std::optional<std::vector<Tensor>> inputs = Order(feeds)) {
    const std::vector<Tensor> outputs = Call([&] { return session.Run(*inputs); });
    for (const size_t position : wanted) results.append(ToArray(outputs[position]));
  } else {
    const TensorMap named = NameFeeds(model_.inputs(), feeds);
    const TensorMap outputs = Call([&] { return session.Run(named); });
    for (const size_t position : wanted) {
      results.append(FindResult(model_.outputs()[position], outputs));
    }
  }
  return results;
}

void BindSession(nb::module_& module) {
  nb::class_<SessionHandle>(module, "Session",
                            "Runs a model from any number of threads, and compiles on demand.")
      .def(
          "__init__",
          [](SessionHandle* self, const ModelLike& model, const CompileOptions* options,
             int threads, int max_executables, const DumperHandle* dump) {
            new (self) SessionHandle(ToModel(model),
                                     {.compile = options != nullptr ? *options : CompileOptions(),
                                      .threads = threads,
                                      .max_executables = max_executables,
                                      .dump = ToDumper(dump)});
          },
          nb::arg("model"), nb::arg("options").none() = nb::none(), nb::kw_only(),
          nb::arg("threads") = 0, nb::arg("max_executables") = SessionOptions().max_executables,
          nb::arg("dump") = nb::none())
      .def(
          "prepare",
          [](SessionHandle& self) {
            const Session& session = self.Get();
            Call([&] { return session.Prepare(); });
          },
          "Compiles now, unless that needs the inputs of a run.")
      .def(
          "run",
          [](SessionHandle& self, const OutputNames& output_names, const Feeds& feeds) {
            return self.Run(output_names, feeds);
          },
          nb::arg("output_names").none(), nb::arg("feeds"),
          "Gives the outputs of these names, or with None all of them.")
      .def_prop_ro("model", [](const SessionHandle& self) { return self.model(); })
      .def_prop_ro("compilations", [](SessionHandle& self) { return self.Get().compilations(); });
}

}  // namespace thimble::python
