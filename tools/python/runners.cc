// Executables, runners and state, and the runs of a session that write in place or keep state.

#include <algorithm>

#include "ir/status.h"
#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

struct RunnerHandle {
  Executable executable;
  Exclusive<Runner> runner;
};

using StateHandle = Exclusive<State>;

StateHandle Hold(State state) { return {std::move(state), "state"}; }

template <typename Port>
std::vector<TensorInfo> NamesBesideState(absl::Span<const Port> ports,
                                         absl::Span<const StateLink> links, int StateLink::* side) {
  std::vector<TensorInfo> rest;
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (std::ranges::count(links, i, side) > 0) continue;
    rest.push_back({ports[i].name, std::optional(ports[i].type).value_or(TensorType())});
  }
  return rest;
}

template <typename Owner>
std::map<std::string, std::string> LinksOf(const Owner& owner) {
  std::map<std::string, std::string> links;
  for (const auto& [input, output] : owner.state()) {
    links[owner.inputs()[input].name] = owner.outputs()[output].name;
  }
  return links;
}

using InPlaceRun = absl::FunctionRef<absl::Status(absl::Span<const Tensor>, absl::Span<Tensor>)>;

// `owner` is a model or an executable. A Tensor among `outputs` takes its result's shape, and an
// array must have it.
template <typename Owner>
void RunInto(const Owner& owner, nb::handle feeds, nb::handle outputs, InPlaceRun run) {
  const std::vector<Tensor> inputs = Ok(OrderInputs(
      NamesBesideState(owner.inputs(), owner.state(), &StateLink::input), ToTensorMap(feeds)));
  const auto ports = NamesBesideState(owner.outputs(), owner.state(), &StateLink::output);
  std::vector<nb::object> given;
  std::vector<Tensor> results;
  for (const TensorInfo& port : ports) {
    given.push_back(outputs.attr("get")(Text(port.name)));
    if (given.back().is_none()) Raise(Invalid("there is no tensor for output '", port.name, "'"));
    results.push_back(ToWritableTensor(given.back(), port.name));
  }
  if (nb::len(outputs) != ports.size()) {
    Raise(Invalid("expected tensors for ", ports.size(), " outputs, but got ", nb::len(outputs)));
  }
  const std::vector<Tensor> before = results;
  Call([&] { return run(inputs, absl::MakeSpan(results)); });
  for (size_t i = 0; i < results.size(); ++i) {
    if (nb::isinstance<Tensor>(given[i])) {
      nb::cast<Tensor&>(given[i]) = results[i];
    } else if (results[i].shape() != before[i].shape()) {
      Raise(Invalid("output '", ports[i].name, "' is ", results[i].type(), ", but got an array of ",
                    before[i].type()));
    }
  }
}

void BindState(nb::module_& module) {
  nb::class_<StateHandle>(module, "State", "What a model keeps on its device between runs.")
      .def_prop_ro("names",
                   [](StateHandle& self) { return self.Read([](State& s) { return s.names(); }); })
      .def_prop_ro(
          "copied_bytes",
          [](StateHandle& self) { return self.Read([](State& s) { return s.copied_bytes(); }); },
          "What runs have had to copy to make room, or to rearrange a value that was set.")
      .def(
          "shape",
          [](StateHandle& self, const std::string& name) {
            return self.Call([&](State& s) { return s.Shape(name); });
          },
          "name"_a)
      .def(
          "get",
          [](StateHandle& self, const std::string& name) {
            return ToArray(self.Call([&](State& s) { return s.Get(name); }));
          },
          "name"_a, "A copy of that input's value.")
      .def(
          "set",
          [](StateHandle& self, const std::string& name, const ArrayLike& value) {
            const Tensor tensor = ToTensor(value, name);
            self.Call([&](State& s) { return s.Set(name, tensor); });
          },
          "name"_a, "value"_a)
      .def(
          "reset", [](StateHandle& self) { self.Read([](State& s) { s.Reset(); }); },
          "Makes every value fresh, and keeps the memory.");
}

void BindExecutable(nb::module_& module) {
  nb::class_<Executable>(module, "Executable", "A compiled model with its weights.")
      .def_static(
          "load",
          [](const PathLike& path, const std::optional<PathLike>& weights, bool verify_weights,
             const std::optional<DeviceLike>& device, const std::optional<SizeLike>& memory_budget,
             const std::optional<PathLike>& spill_dir) {
            LoadOptions options = {ToPathOrEmpty(weights), verify_weights, ToDeviceOrNull(device)};
            if (memory_budget) options.memory_budget = MemoryBudget{ToBytes(*memory_budget)};
            options.spill_dir = ToPathOrEmpty(spill_dir);
            const std::string file = ToPath(path);
            return Call([&] { return Executable::Load(file, options); });
          },
          "path"_a, nb::kw_only(), "weights"_a = nb::none(), "verify_weights"_a = false,
          "device"_a = nb::none(), "memory_budget"_a = nb::none(), "spill_dir"_a = nb::none(),
          "Opens an export by its .bin file, its .json file or its folder.")
      .def_prop_ro("inputs", [](const Executable& self) { return ToNodeArgs(self.inputs()); })
      .def_prop_ro("outputs", [](const Executable& self) { return ToNodeArgs(self.outputs()); })
      .def_prop_ro("state", LinksOf<Executable>, "The output that follows each state input.")
      .def_prop_ro("dims", &Executable::dims)
      .def_prop_ro("max_dims", &Executable::max_dims)
      .def_prop_ro("weight_bytes", &Executable::weight_bytes)
      .def_prop_ro("memory_budget", &Executable::memory_budget);
}

void BindRunner(nb::module_& module) {
  nb::class_<StepProfile>(module, "StepProfile")
      .def_ro("kernel", &StepProfile::kernel)
      .def_ro("nodes", &StepProfile::nodes)
      .def_ro("seconds", &StepProfile::seconds)
      .def_ro("flops", &StepProfile::flops)
      .def_ro("host_reason", &StepProfile::host_reason);
  nb::class_<RunnerHandle>(module, "Runner", "Working memory and threads for an executable.")
      .def(
          "__init__",
          [](RunnerHandle* self, const Executable& executable,
             const std::optional<DeviceLike>& device, int threads, const DumperHandle* dump) {
            if (executable.device() != nullptr) UseOpenCl();
            const RunnerOptions options = {ToDeviceOrNull(device), threads, ToDumper(dump)};
            Runner runner = Call([&] { return Runner::Create(executable, options); });
            new (self) RunnerHandle{executable, {std::move(runner), "runner"}};
          },
          "executable"_a, nb::kw_only(), "device"_a = nb::none(), "threads"_a = 0,
          "dump"_a = nb::none())
      .def(
          "run",
          [](RunnerHandle& self, const NamedArrays& feeds, StateHandle* state) {
            CheckHasState(self.executable.state(), state != nullptr);
            const TensorMap inputs = ToTensorMap(feeds);
            return ToArrays(self.runner.Call([&](Runner& runner) {
              if (state == nullptr) return runner.Run(inputs);
              return state->With([&](State& held) { return runner.Run(inputs, held); });
            }));
          },
          "feeds"_a, nb::kw_only(), "state"_a = nb::none(), "Gives the outputs by name.")
      .def(
          "run_into",
          [](RunnerHandle& self, const NamedArrays& feeds, const NamedArrays& outputs,
             StateHandle* state) {
            CheckHasState(self.executable.state(), state != nullptr);
            RunInto(self.executable, feeds, outputs, [&](auto in, auto out) {
              return self.runner.With([&](Runner& runner) {
                if (state == nullptr) return runner.Run(in, out);
                return state->With([&](State& held) { return runner.Run(in, out, held); });
              });
            });
          },
          "feeds"_a, "outputs"_a, nb::kw_only(), "state"_a = nb::none(),
          "Writes every output into your array or Tensor of that name.")
      .def("create_state",
           [](RunnerHandle& self) {
             return Hold(self.runner.Call([](Runner& runner) { return runner.CreateState(); }));
           })
      .def(
          "set_profiling",
          [](RunnerHandle& self, bool on) {
            self.runner.Read([&](Runner& runner) { runner.SetProfiling(on); });
          },
          "on"_a)
      .def("profile",
           [](RunnerHandle& self) {
             return self.runner.Read([](Runner& runner) { return runner.Profile(); });
           })
      .def_prop_ro("planned_bytes", [](RunnerHandle& self) {
        return self.runner.Read([](Runner& runner) { return runner.planned_bytes(); });
      });
}

void ExtendModelAndSession() {
  nb::borrow<nb::class_<Model>>(nb::type<Model>())
      .def(
          "with_state",
          [](const Model& self, const std::map<std::string, std::string>& output_of_input) {
            return Ok(self.WithState(output_of_input));
          },
          "output_of_input"_a,
          "The same model, in which each of these inputs takes that output of the run before.")
      .def_prop_ro("state", LinksOf<Model>, "The output that follows each state input.");
  nb::borrow<nb::class_<SessionHandle>>(nb::type<SessionHandle>())
      .def_prop_ro("device",
                   [](const SessionHandle& self) {
                     const auto& device = self.options().compile.device;
                     return DeviceHandle{device != nullptr ? device : Ok(OpenDevice("cpu"))};
                   })
      .def("create_state",
           [](SessionHandle& self) {
             const Session& session = self.Get();
             return Hold(Call([&] { return session.CreateState(); }));
           })
      .def(
          "run_with_state",
          [](SessionHandle& self, const NamedArrays& feeds, StateHandle& state) {
            const Session& session = self.Get();
            const TensorMap inputs = ToTensorMap(feeds);
            return ToArrays(state.Call([&](State& held) { return session.Run(inputs, held); }));
          },
          "feeds"_a, "state"_a, "Gives the outputs that `state` does not hold, by name.")
      .def(
          "run_into",
          [](SessionHandle& self, const NamedArrays& feeds, const NamedArrays& outputs) {
            CheckHasState(self.model().state(), false);
            const Session& session = self.Get();
            RunInto(self.model(), feeds, outputs,
                    [&](auto in, auto out) { return session.Run(in, out); });
          },
          "feeds"_a, "outputs"_a, "Writes every output into your array or Tensor of that name.");
}

}  // namespace

void BindRunners(nb::module_& module) {
  nb::class_<Origin>(module, "Node", "An ONNX node.")
      .def_prop_ro("name", [](const Origin& node) { return Text(node.name); })
      .def_prop_ro("op_type", [](const Origin& node) { return Text(node.op_type); })
      .def("__repr__", [](const Origin& node) { return Text(Describe({node})); });
  BindState(module);
  BindExecutable(module);
  BindRunner(module);
  ExtendModelAndSession();
}

}  // namespace thimble::python
