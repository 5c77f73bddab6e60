// Compiling, exports, datasets, swaps and memory plans.

#include "absl/strings/str_cat.h"
#include "thimble/memory.h"
#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

// NOLINTBEGIN(google-explicit-constructor)
class NamedIterables : public nb::object {
  NB_OBJECT_DEFAULT(NamedIterables, object,
                    "collections.abc.Mapping[str, collections.abc.Iterable[object]]", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

using Names = std::vector<std::string>;

ItemSources ToSources(nb::handle iterables, Callbacks& callbacks) {
  ItemSources sources;
  for (const nb::handle key : iterables) {
    const std::string name = nb::str(key).c_str();
    nb::iterator items = nb::iter(iterables[key]);
    // Unlike the iterator itself, these can be copied and dropped without the GIL.
    sources[name] = [&callbacks, name, iterator = items.ptr(),
                     owner = KeepAlive(items)]() -> absl::StatusOr<std::optional<Tensor>> {
      std::optional<Tensor> item;
      absl::Status status = callbacks.Run([&] {
        const nb::object next = nb::steal(PyIter_Next(iterator));
        if (next.is_valid()) item = ToTensor(next, name);
        if (PyErr_Occurred() != nullptr) nb::raise_python_error();
      });
      if (!status.ok()) return status;
      return item;
    };
  }
  return sources;
}

void ExportItems(const ModelLike& model, const NamedIterables& inputs, int64_t count,
                 const PathLike& file, const std::optional<PathLike>& metadata,
                 const std::optional<NamedIterables>& labels) {
  Callbacks callbacks;
  const Model opened = ToModel(model);
  const ItemSources items = ToSources(inputs, callbacks);
  const ItemSources targets = labels ? ToSources(*labels, callbacks) : ItemSources();
  const std::string path = ToPath(file);
  const auto json = metadata ? std::optional(ToPath(*metadata)) : std::nullopt;
  callbacks.Call([&] { return ExportDataset(opened, items, count, path, json, targets); });
}

void BindDatasets(nb::module_& module) {
  module.def("export_dataset", ExportItems, "model"_a, "inputs"_a, "count"_a, "file"_a,
             nb::kw_only(), "metadata"_a = nb::none(), "labels"_a = nb::none(),
             "Takes `count` items from each iterable, one at a time, and writes them.");
  using Reader = Exclusive<DatasetReader>;
  nb::class_<Reader>(module, "DatasetReader", "An iterator over the items of an exported dataset.")
      .def(
          "__init__",
          [](Reader* self, const PathLike& path) {
            const std::string file = ToPath(path);
            new (self) Reader(Call([&] { return DatasetReader::Open(file); }), "dataset reader");
          },
          "path"_a)
      .def_prop_ro(
          "count",
          [](Reader& self) { return self.Read([](DatasetReader& r) { return r.count(); }); })
      .def("__iter__", [](nb::handle_t<Reader> self) { return self; })
      .def("__next__", [](Reader& self) {
        const auto item = self.Call([](DatasetReader& reader) { return reader.Next(); });
        if (!item) throw nb::stop_iteration();
        return ToArrays(*item);
      });
}

void InitSwapOptions(SwapOptions* self, int64_t tensors, const Names& from_ops,
                     const std::string& from_scope, const Names& scopes, const Names& types,
                     const Names& no_scopes, const Names& no_types, int min_ahead, int max_ahead,
                     std::string_view trigger, std::optional<int> share_within,
                     std::optional<int> branches) {
  const auto rule =
      Choose<SwapOptions::Trigger>("trigger", trigger, {"direct-order", "chain-rule"});
  new (self) SwapOptions{tensors,  from_ops,  from_scope, scopes, types,        no_scopes,
                         no_types, min_ahead, max_ahead,  rule,   share_within, branches};
}

void BindPlans(nb::module_& module) {
  const SwapOptions swap;
  nb::class_<SwapOptions>(module, "SwapOptions", "Each argument is named after its --swap-* flag.")
      .def("__init__", InitSwapOptions, nb::kw_only(), "tensors"_a = swap.tensors,
           "from_ops"_a = nb::tuple(), "from_scope"_a = "", "scopes"_a = nb::tuple(),
           "types"_a = nb::tuple(), "no_scopes"_a = nb::tuple(), "no_types"_a = nb::tuple(),
           "min_ahead"_a = swap.min_ahead, "max_ahead"_a = swap.max_ahead,
           "trigger"_a = "chain-rule", "share_within"_a = nb::none(), "branches"_a = nb::none());
  nb::class_<MemoryPlan>(module, "MemoryPlan", "How a model would use memory. It draws itself.")
      .def_ro("budget_bytes", &MemoryPlan::budget_bytes)
      .def_ro("minimum_budget_bytes", &MemoryPlan::minimum_budget_bytes)
      .def_ro("minimum_set_by", &MemoryPlan::minimum_set_by)
      .def_ro("overhead_bytes", &MemoryPlan::overhead_bytes)
      .def_ro("resident_weight_bytes", &MemoryPlan::resident_weight_bytes)
      .def_ro("resident_state_bytes", &MemoryPlan::resident_state_bytes)
      .def_ro("arena_bytes", &MemoryPlan::arena_bytes)
      .def_ro("planned_bytes", &MemoryPlan::planned_bytes)
      .def_prop_ro("peak_bytes", &MemoryPlan::peak_bytes)
      .def_ro("steps", &MemoryPlan::steps)
      .def_ro("recomputed_steps", &MemoryPlan::recomputed_steps)
      .def_ro("bytes_read", &MemoryPlan::bytes_read)
      .def_ro("bytes_written", &MemoryPlan::bytes_written)
      .def_ro("slowdown", &MemoryPlan::slowdown)
      .def_prop_ro(
          "curve",
          [](const MemoryPlan& plan) {
            std::map<int64_t, double> curve;
            for (const auto& [bytes, slowdown] : plan.curve) curve[bytes] = slowdown;
            return curve;
          },
          "The slowdown at each budget.")
      .def("to_html", [](const MemoryPlan& plan) { return Text(ToHtml(plan)); })
      .def("_repr_html_", [](const MemoryPlan& plan) { return InFrame(ToHtml(plan)); })
      .def("__repr__", [](const MemoryPlan& plan) {
        return absl::StrCat("<thimble.MemoryPlan peak_bytes=", plan.peak_bytes(),
                            " minimum_budget_bytes=", plan.minimum_budget_bytes, ">");
      });
  module.def(
      "plan_memory",
      [](const ModelLike& model, const CompileOptions* options,
         const std::optional<NamedArrays>& inputs, int curve_points) {
        const Model opened = ToModel(model);
        const MemoryPlanOptions planning = {OrDefault(options), curve_points};
        if (!inputs) return Call([&] { return PlanMemory(opened, planning); });
        const TensorMap tensors = ToTensorMap(*inputs);
        return Call([&] { return PlanMemoryFor(opened, tensors, planning); });
      },
      "model"_a, "options"_a = nb::none(), nb::kw_only(), "inputs"_a = nb::none(),
      "curve_points"_a = 0, "For the executable that compile() would give. It runs nothing.");
}

}  // namespace

void BindCompiling(nb::module_& module) {
  module.def(
      "compile",
      [](const ModelLike& model, const CompileOptions* options,
         const std::optional<NamedArrays>& inputs) {
        const Model opened = ToModel(model);
        if (!inputs) return Call([&] { return Compile(opened, OrDefault(options)); });
        const TensorMap tensors = ToTensorMap(*inputs);
        return Call([&] { return CompileFor(opened, tensors, OrDefault(options)); });
      },
      "model"_a, "options"_a = nb::none(), nb::kw_only(), "inputs"_a = nb::none(),
      "For all sizes of the symbolic dimensions, or else for inputs like `inputs`.");
  module.def(
      "export",
      [](const ModelLike& model, const PathLike& folder, const CompileOptions* options,
         const std::optional<PathLike>& weights_dir) {
        const Model opened = ToModel(model);
        const std::string executable = ToPath(folder);
        const std::string weights = ToPath(weights_dir.value_or(folder));
        return Call(
            [&] { return CompileAndExport(opened, executable, weights, OrDefault(options)); });
      },
      "model"_a, "folder"_a, "options"_a = nb::none(), nb::kw_only(), "weights_dir"_a = nb::none(),
      "Compiles, writes the files for Executable.load, and gives their paths.");
  module.def(
      "export_weights",
      [](const ModelLike& model, const PathLike& executable, const PathLike& folder) {
        const Model opened = ToModel(model);
        const std::string earlier = ToPath(executable);
        const std::string weights = ToPath(folder);
        return Call([&] { return ExportWeightsFor(opened, earlier, weights); });
      },
      "model"_a, "executable"_a, "folder"_a,
      "Writes the weights of `model` for an earlier export, without compiling.");
  BindDatasets(module);
  BindPlans(module);
}

}  // namespace thimble::python
