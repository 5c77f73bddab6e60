#include "ir/onnx/call.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_join.h"
#include "ir/onnx/needs.h"
#include "ir/status.h"

namespace thimble {
namespace {

std::vector<double> ElementsAsDoubles(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.GetAsDouble(i);
  return values;
}

}  // namespace

OnnxCall::OnnxCall(RunTime& run, OnnxTensorStore& tensors, const OnnxNode& node, int64_t opset,
                   std::vector<ValueId> inputs, TrainingNotes* training, GraphInliner inliner)
    : b(run.b),
      known(run.known),
      run(run),
      opset(opset),
      training(training),
      tensors_(tensors),
      node_(node),
      inliner_(inliner),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size(), kNoValue) {}

ValueId OnnxCall::In(size_t input) {
  return Has(input) ? inputs_[input] : b.Fail(Invalid("input ", input, " is missing"));
}

absl::Status OnnxCall::About(size_t input, const absl::Status& status) const {
  if (!b.ok()) return b.status();
  return WithContextAndNeeds(status, absl::StrCat("tensor '", node_.inputs[input], "'"));
}

absl::StatusOr<ValueId> OnnxCall::Ranked(size_t input, int min_rank, int max_rank) {
  const ValueId x = In(input);
  if (b.ok() && b.rank(x) >= min_rank && b.rank(x) <= max_rank) return x;
  const std::string upper = max_rank == min_rank   ? ""
                            : max_rank == kMaxRank ? " or more"
                                                   : absl::StrCat(" to ", max_rank);
  return About(input, Invalid("expected rank ", min_rank, upper, ", but got ", b.type(x)));
}

ValueId OnnxCall::ScalarIn(size_t input) {
  const ValueId x = In(input);
  if (!ProvablyDifferent(ElementCount(b.shape(x)), 1)) return b.Reshape(x, {});
  return b.Fail(About(input, Invalid("expected one element, but got ", b.type(x))));
}

absl::StatusOr<Shape> OnnxCall::DimsIn(size_t input) {
  absl::StatusOr<Shape> dims = run.Dims(In(input));
  if (!dims.ok()) return About(input, dims.status());
  return dims;
}

absl::StatusOr<Ints> OnnxCall::IntsIn(size_t input) {
  ASSIGN_OR_RETURN(const Shape dims, DimsIn(input));
  return FixedSizes(dims);
}

absl::StatusOr<std::vector<double>> OnnxCall::FloatsIn(size_t input) {
  const absl::StatusOr<Tensor> tensor = known.Numbers(In(input));
  if (!tensor.ok()) return About(input, tensor.status());
  return ElementsAsDoubles(*tensor);
}

absl::StatusOr<Dim> OnnxCall::DimIn(size_t input) {
  ScalarIn(input);
  ASSIGN_OR_RETURN(const Shape dims, DimsIn(input));
  return dims[0];
}

absl::StatusOr<int64_t> OnnxCall::IntIn(size_t input) {
  ScalarIn(input);
  ASSIGN_OR_RETURN(const Ints numbers, IntsIn(input));
  return numbers[0];
}

absl::StatusOr<Dim> OnnxCall::KnownDimIn(size_t input) {
  const absl::StatusOr<Shape> dims = known.Dims(ScalarIn(input));
  if (!dims.ok()) return About(input, dims.status());
  return dims->front();
}

absl::StatusOr<double> OnnxCall::FloatIn(size_t input) {
  ScalarIn(input);
  ASSIGN_OR_RETURN(const std::vector<double> values, FloatsIn(input));
  return values[0];
}

absl::StatusOr<Shape> OnnxCall::DimsFrom(std::string_view attribute, size_t input) {
  if (!Has(input)) return ToShape(IntList(attribute, Ints()));
  if (HasAttribute(attribute))
    return Invalid("'", attribute, "' is both an attribute and an input");
  return ElementCount(b.shape(In(input))) == 0 ? Shape() : DimsIn(input);
}

absl::StatusOr<Ints> OnnxCall::IntsFrom(std::string_view attribute, size_t input) {
  ASSIGN_OR_RETURN(const Shape dims, DimsFrom(attribute, input));
  return FixedSizes(dims);
}

template <typename T>
T OnnxCall::Attribute(std::string_view name, std::string_view kind, std::optional<T> fallback) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) {
    if (!fallback) b.Fail(Invalid("attribute '", name, "' is missing"));
  } else if (const T* value = std::get_if<T>(&found->second)) {
    return *value;
  } else {
    b.Fail(Invalid("attribute '", name, "' must be ", kind));
  }
  return std::move(fallback).value_or(T());
}

int64_t OnnxCall::Int(std::string_view name, std::optional<int64_t> fallback) {
  return Attribute(name, "an integer", fallback);
}

double OnnxCall::Float(std::string_view name, std::optional<double> fallback) {
  return Attribute(name, "a float", fallback);
}

std::string OnnxCall::String(std::string_view name) {
  return Attribute<std::string>(name, "a string", std::nullopt);
}

std::string OnnxCall::Word(std::string_view name, std::initializer_list<std::string_view> words) {
  if (HasAttribute(name)) {
    std::string word = String(name);
    if (std::ranges::count(words, word) > 0) return word;
    b.Fail(Invalid("attribute '", name, "' is '", word, "'; expected one of ",
                   absl::StrJoin(words, ", ")));
  }
  return std::string(*words.begin());
}

Ints OnnxCall::IntList(std::string_view name, std::optional<Ints> fallback) {
  return Attribute(name, "a list of integers", std::move(fallback));
}

std::vector<double> OnnxCall::FloatList(std::string_view name) {
  return Attribute<std::vector<double>>(name, "a list of floats", std::nullopt);
}

absl::StatusOr<std::vector<double>> OnnxCall::Reals(std::string_view name) {
  auto found = node_.attributes.find(name);
  if (found == node_.attributes.end())
    found = node_.attributes.find(absl::StrCat(name, "_as_tensor"));
  if (found == node_.attributes.end()) return std::vector<double>();
  if (const auto* list = std::get_if<std::vector<double>>(&found->second)) return *list;
  ASSIGN_OR_RETURN(const Tensor tensor, TensorAttribute(found->first));
  return ElementsAsDoubles(tensor);
}

std::vector<std::string> OnnxCall::StringList(std::string_view name) {
  return Attribute(name, "a list of strings", std::optional(std::vector<std::string>()));
}

absl::StatusOr<Tensor> OnnxCall::TensorAttribute(std::string_view name) {
  const auto tensor = Attribute<std::shared_ptr<const OnnxTensor>>(name, "a tensor", std::nullopt);
  RETURN_IF_ERROR(b.status());
  return WithContext(tensors_.Load(*tensor), absl::StrCat("attribute '", name, "'"));
}

absl::StatusOr<DType> OnnxCall::Type(std::string_view name, std::optional<DType> fallback) {
  const int64_t number = Int(name, fallback ? std::optional<int64_t>(0) : std::nullopt);
  RETURN_IF_ERROR(b.status());
  return number == 0 && fallback ? *fallback : FromOnnxType(number);
}

absl::StatusOr<int64_t> OnnxCall::Axis(int rank, std::optional<int64_t> fallback) {
  return ResolveAxis(Int("axis", fallback), rank);
}

absl::StatusOr<const OnnxGraph*> OnnxCall::Body(std::string_view name) {
  const auto graph = Attribute<std::shared_ptr<const OnnxGraph>>(name, "a graph", std::nullopt);
  RETURN_IF_ERROR(b.status());
  return graph.get();
}

absl::StatusOr<ValueList> OnnxCall::Inline(std::string_view name, const ValueList& arguments) {
  ASSIGN_OR_RETURN(const OnnxGraph* graph, Body(name));
  if (graph->inputs.size() != arguments.size()) {
    return Invalid("the graph '", name, "' must have ", arguments.size(), " inputs");
  }
  return inliner_(*graph, arguments);
}

absl::StatusOr<ValueId> OnnxCall::SetAll(const absl::StatusOr<ValueList>& values) {
  RETURN_IF_ERROR(values.status());
  for (size_t i = 0; i < values->size(); ++i) Set(i, (*values)[i]);
  return outputs_[0];
}

void OnnxCall::Set(size_t output, ValueId value) {
  if (output < outputs_.size()) outputs_[output] = value;
}

ValueId OnnxCall::UseStandardFunction() {
  uses_standard_function_ = true;
  return kNoValue;
}

absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<Ints> ResolveAxes(Ints axes, int rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    ASSIGN_OR_RETURN(*axis, ResolveAxis(*axis, rank));
    if (std::find(axes.begin(), axis, *axis) != axis) return Invalid("axis ", *axis, " repeats");
  }
  return axes;
}

absl::StatusOr<Ints> FixedSizes(absl::Span<const Dim> sizes) {
  for (const Dim& size : sizes) {
    if (!size.is_static()) return NeedsFixedSize(size);
  }
  return Evaluate(sizes, {});
}

}  // namespace thimble
