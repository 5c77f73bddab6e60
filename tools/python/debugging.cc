// Finding where a wrong number comes from.

#include "thimble/debug.h"
#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace thimble::python {

void BindDebugging(nb::module_& module) {
  nb::class_<Difference>(module, "Difference", "How far a tensor is from its reference.")
      .def_ro("absolute", &Difference::absolute)
      .def_ro("relative", &Difference::relative)
      .def_ro("cosine", &Difference::cosine)
      .def_ro("agrees", &Difference::agrees)
      .def_ro("mismatches", &Difference::mismatches)
      .def_ro("note", &Difference::note);
  nb::class_<ComparedTensor>(module, "ComparedTensor")
      .def_prop_ro("kind", [](const ComparedTensor& tensor) { return Name(tensor.kind); })
      .def_ro("name", &ComparedTensor::name)
      .def_ro("kernel", &ComparedTensor::kernel)
      .def_ro("nodes", &ComparedTensor::nodes)
      .def_ro("iteration", &ComparedTensor::iteration)
      .def_ro("difference", &ComparedTensor::difference);
  nb::class_<DiffReport>(module, "DiffReport", "It draws itself.")
      .def_ro("tensors", &DiffReport::tensors)
      .def_ro("only_in_a", &DiffReport::only_in_a)
      .def_ro("only_in_b", &DiffReport::only_in_b)
      .def_ro("first_divergence", &DiffReport::first_divergence)
      .def_ro("differing_weights", &DiffReport::differing_weights)
      .def("to_html", [](const DiffReport& report) { return Text(ToHtml(report)); })
      .def("_repr_html_", [](const DiffReport& report) { return InFrame(ToHtml(report)); });
  nb::class_<Fault>(module, "Fault")
      .def_prop_ro("cause", [](const Fault& fault) { return Name(fault.cause); })
      .def_ro("tensor", &Fault::tensor)
      .def_ro("pass_name", &Fault::pass)
      .def_prop_ro(
          "reproducer",
          [](const Fault& fault) {
            Ok(fault.reproducer_error);
            return Text(fault.reproducer);
          },
          "Its folder. Raises if it could not be written.");
  nb::class_<CheckReport>(module, "CheckReport")
      .def_ro("steps", &CheckReport::steps)
      .def_ro("tensors", &CheckReport::tensors)
      .def_ro("first_divergence", &CheckReport::first_divergence);

  module.def(
      "diff",
      [](const PathLike& a, const PathLike& b, std::optional<double> rtol,
         std::optional<double> atol) {
        const std::string actual = ToPath(a);
        const std::string reference = ToPath(b);
        return Call([&] { return Diff(actual, reference, {rtol, atol}); });
      },
      "a"_a, "b"_a, nb::kw_only(), "rtol"_a = nb::none(), "atol"_a = nb::none(),
      "Compares two dumps or .npz files by ONNX name. `b` is the reference.");
  module.def(
      "check",
      [](const ModelLike& model, const NamedArrays& feeds, const CompileOptions* options,
         int threads, std::optional<double> rtol, std::optional<double> atol,
         const std::optional<PathLike>& reproducer) {
        const Model opened = ToModel(model);
        const TensorMap inputs = ToTensorMap(feeds);
        const CheckOptions checking = {OrDefault(options), threads, Tolerance{rtol, atol},
                                       ToPathOrEmpty(reproducer)};
        return Call([&] { return Check(opened, inputs, checking); });
      },
      "model"_a, "feeds"_a, "options"_a = nb::none(), nb::kw_only(), "threads"_a = 0,
      "rtol"_a = nb::none(), "atol"_a = nb::none(), "reproducer"_a = nb::none(),
      "Runs once, and judges each step against the reference evaluator.");
}

}  // namespace thimble::python
