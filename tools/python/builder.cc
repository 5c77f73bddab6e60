// The graph builder, on numbered values. thimble/_builder.py gives it its face.

#include "thimble/builder.h"

#include "ir/status.h"
#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): these are nanobind's names.
template <>
struct type_caster<thimble::ValueId> {
  NB_TYPE_CASTER(thimble::ValueId, const_name("int"))

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::underlying_type_t<thimble::ValueId> number = 0;
    if (!try_cast(source, number)) return false;
    value = thimble::ValueId{number};
    return true;
  }
  static handle from_cpp(thimble::ValueId id, rv_policy, cleanup_list*) noexcept {
    return PyLong_FromLong(static_cast<std::underlying_type_t<thimble::ValueId>>(id));
  }
};

// A number, or an expression such as "2*batch + 1".
template <>
struct type_caster<thimble::Dim> {
  NB_TYPE_CASTER(thimble::Dim, const_name("int | str"))

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::string_view text;
    if (int64_t number = 0; !try_cast(source, text)) {
      if (!try_cast(source, number)) return false;
      value = number;
      return true;
    }
    const absl::StatusOr<thimble::Dim> size = thimble::Dim::Parse(text);
    value = size.value_or(0);
    return size.ok() && text.empty();
  }
  static handle from_cpp(const thimble::Dim& size, rv_policy, cleanup_list*) noexcept {
    if (size.is_static()) return PyLong_FromLongLong(size.value());
    return PyUnicode_FromString(size.ToString().c_str());
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail

namespace thimble::python {
namespace {

struct GraphHandle {
  Graph graph;

  // A call that fails leaves only nodes that nothing uses.
  ValueId Add(absl::FunctionRef<ValueId(Builder&)> add) {
    const size_t requirements = graph.requirements.size();
    Builder builder(graph);
    const ValueId value = add(builder);
    if (!builder.ok()) graph.requirements.resize(requirements);
    Ok(builder.status());
    return value;
  }
};

template <typename... Arguments>
auto Adding(ValueId (Builder::*method)(Arguments...)) {
  return [method](GraphHandle& self, Arguments... arguments) {
    return self.Add([&](Builder& builder) { return (builder.*method)(arguments...); });
  };
}

}  // namespace

void BindBuilder(nb::module_& module) {
  nb::class_<Window>(module, "Window").def(nb::init<Ints, Ints, Ints, Shape, Shape>());
  nb::class_<GraphHandle>(module, "Graph")
      .def(nb::init<>())
      .def("shape", [](GraphHandle& self, ValueId x) { return Builder(self.graph).shape(x); })
      .def("dtype",
           [](GraphHandle& self, ValueId x) {
             return nb::borrow<NumpyDType>(ToNumpyDType(Builder(self.graph).dtype(x)));
           })
      .def("input",
           [](GraphHandle& self, const std::string& name, const DTypeLike& dtype,
              const Shape& shape) {
             return self.Add([&](Builder& b) { return b.Input(name, {ToDType(dtype), shape}); });
           })
      .def("output",
           [](GraphHandle& self, const std::string& name, ValueId x) {
             Builder builder(self.graph);
             builder.Output(name, x);
             Ok(builder.status());
           })
      .def("constant",
           [](GraphHandle& self, const std::string& name, const Tensor& value) {
             return self.Add([&](Builder& b) { return b.Const(Constant::Weight(name, value)); });
           })
      .def("map",
           [](GraphHandle& self, std::string_view name, const std::vector<ValueId>& operands) {
             const std::optional<ScalarOp> op = ParseScalarOp(name);
             if (!op) Raise(Invalid("there is no elementwise function '", name, "'"));
             return self.Add([&](Builder& b) { return b.Map(*op, operands); });
           })
      .def("cast",
           [](GraphHandle& self, ValueId x, const DTypeLike& dtype) {
             return self.Add([&](Builder& b) { return b.Cast(x, ToDType(dtype)); });
           })
      .def("dims", Adding(&Builder::Dims))
      .def("iota", Adding(&Builder::Iota))
      .def("reshape", Adding(&Builder::Reshape))
      .def("transpose", Adding(&Builder::Transpose))
      .def("broadcast", Adding(&Builder::Broadcast))
      .def("slice", Adding(&Builder::SliceAxis))
      .def("pad", Adding(&Builder::Pad))
      .def("concat", Adding(&Builder::Concat))
      .def("gather", Adding(&Builder::Gather))
      .def("scatter", Adding(&Builder::Scatter))
      .def("reduce", Adding(&Builder::Reduce))
      .def("scan", Adding(&Builder::Scan))
      .def("sort", Adding(&Builder::Sort))
      .def("matmul", Adding(&Builder::MatMul))
      .def("conv", Adding(&Builder::Conv))
      .def("pool", Adding(&Builder::Pool))
      .def("softmax", Adding(&Builder::Softmax))
      .def("norm", Adding(&Builder::Norm))
      .def(
          "attention",
          [](GraphHandle& self, ValueId q, ValueId k, ValueId v, std::optional<ValueId> mask,
             double scale) {
            return self.Add(
                [&](Builder& b) { return b.Attention(q, k, v, mask.value_or(kNoValue), scale); });
          },
          "q"_a, "k"_a, "v"_a, "mask"_a.none(), "scale"_a)
      .def("build", [](const GraphHandle& self, const std::string& name) {
        return Ok(Model::FromGraph(self.graph, name));
      });
}

}  // namespace thimble::python
