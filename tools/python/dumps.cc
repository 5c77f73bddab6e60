// Writing and reading dumps.

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "thimble/dump.h"
#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

void InitDumper(DumperHandle* self, const PathLike& path, const std::string& net_name,
                bool asynchronous, const std::optional<Ints>& iterations,
                const std::optional<std::vector<std::string>>& kernels, std::string_view operands,
                std::string_view saved_data, bool only_non_finite, bool onnx_layout) {
  DumpConfig config = {
      .mode = asynchronous ? DumpConfig::Mode::kAsynchronous : DumpConfig::Mode::kSynchronous,
      .path = nb::str(nb::module_::import_("os.path").attr("abspath")(path)).c_str(),
      .net_name = net_name,
      .operands = Choose<DumpConfig::Operands>("operands", operands, {"both", "inputs", "outputs"}),
      .kernels = kernels,
      .saved_data =
          Choose<DumpConfig::SavedData>("saved_data", saved_data, {"tensor", "statistic", "full"}),
      .only_non_finite = only_non_finite,
      .onnx_layout = onnx_layout};
  for (const int64_t number : iterations.value_or(Ints())) {
    config.iterations.push_back({number, number});
  }
  new (self) DumperHandle{OwnProcess(Call([&] { return Dumper::Open(config); }))};
}

const DumpedIteration& FindIteration(const DumpReader& reader, std::optional<int64_t> number) {
  for (const DumpedIteration& iteration : reader.iterations()) {
    if (iteration.number == number.value_or(iteration.number)) return iteration;
  }
  Raise(absl::NotFoundError(
      absl::StrCat(reader.folder(), ": there is no iteration ", number.value_or(1))));
}

// Those with a file, in the order of the run.
std::vector<std::string> NamesIn(const DumpedIteration& iteration) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  const auto add = [&](const std::vector<DumpedTensor>& tensors) {
    for (const DumpedTensor& tensor : tensors) {
      for (const TensorName& known : tensor.names) {
        if (!tensor.file.empty() && seen.insert(known.name).second) names.push_back(known.name);
      }
    }
  };
  add(iteration.inputs);
  for (const DumpedKernel& kernel : iteration.kernels) add(kernel.tensors);
  return names;
}

}  // namespace

void BindDumps(nb::module_& module) {
  nb::class_<DumperHandle>(module, "Dumper", "A dump that is being written.")
      .def("__init__", InitDumper, "path"_a, nb::kw_only(), "net_name"_a = DumpConfig().net_name,
           "asynchronous"_a = false, "iterations"_a = nb::none(), "kernels"_a = nb::none(),
           "operands"_a = "both", "saved_data"_a = "tensor", "only_non_finite"_a = false,
           "onnx_layout"_a = true)
      .def_static(
          "from_config",
          [](const PathLike& path) {
            const std::string file = ToPath(path);
            return DumperHandle{OwnProcess(Call([&] { return Dumper::Open(file); }))};
          },
          "path"_a, "With the configuration in a JSON file.")
      .def(
          "flush", [](const DumperHandle& self) { Call([&] { return ToDumper(&self)->Flush(); }); },
          "Returns when all that has been dumped is written.")
      .def_prop_ro("first_non_finite",
                   [](const DumperHandle& self) { return ToDumper(&self)->first_non_finite(); });
  nb::class_<DumpReader>(module, "DumpReader", "Without an iteration, it reads the first.")
      .def(
          "__init__",
          [](DumpReader* self, const PathLike& path) {
            const std::string folder = ToPath(path);
            new (self) DumpReader(Call([&] { return DumpReader::Open(folder); }));
          },
          "path"_a)
      .def_prop_ro("iterations",
                   [](const DumpReader& self) {
                     Ints numbers;
                     for (const auto& each : self.iterations()) numbers.push_back(each.number);
                     return numbers;
                   })
      .def(
          "names",
          [](const DumpReader& self, std::optional<int64_t> iteration) {
            return NamesIn(FindIteration(self, iteration));
          },
          "iteration"_a = nb::none(), "The ONNX tensors that it holds, in the order of the run.")
      .def(
          "read",
          [](const DumpReader& self, const std::string& name, std::optional<int64_t> iteration) {
            const int64_t number = FindIteration(self, iteration).number;
            return ToArray(Call([&] { return self.Read(number, name); }));
          },
          "name"_a, "iteration"_a = nb::none(), "That ONNX tensor, in ONNX's layout.");
}

}  // namespace thimble::python
