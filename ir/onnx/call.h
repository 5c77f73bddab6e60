// What the lowering of one ONNX op sees of its node.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/builder.h"
#include "ir/onnx/known_values.h"
#include "ir/onnx/model.h"
#include "ir/onnx/run_time.h"
#include "ir/onnx/tensor_store.h"
#include "ir/onnx/training_notes.h"

namespace thimble {

// Adds the nodes of a graph that sees the names around the call, and gives its outputs.
using GraphInliner =
    absl::FunctionRef<absl::StatusOr<ValueList>(const OnnxGraph&, const ValueList& inputs)>;

// What cannot lead a lowering out of bounds fails through the builder's sticky error and returns a
// default. What a lowering may index with comes as a StatusOr.
class OnnxCall {
 public:
  // `node` holds no references to attributes, and `inputs` has kNoValue for those left out.
  OnnxCall(RunTime& run, OnnxTensorStore& tensors, const OnnxNode& node, int64_t opset,
           std::vector<ValueId> inputs, TrainingNotes* training, GraphInliner inliner);

  Builder& b;
  KnownValues& known;
  RunTime& run;
  const int64_t opset;
  TrainingNotes* const training;  // Null unless the model is imported for training.

  const std::vector<ValueId>& inputs() const { return inputs_; }
  bool Has(size_t input) const { return input < inputs_.size() && inputs_[input] != kNoValue; }
  ValueId In(size_t input);
  // Checks that the input is there, with a rank in this range.
  absl::StatusOr<ValueId> Ranked(size_t input, int min_rank, int max_rank = kMaxRank);
  // An input that holds one element, with rank 0.
  ValueId ScalarIn(size_t input);

  // The elements of an input, which must be known at import unless they may be symbols.
  absl::StatusOr<Shape> DimsIn(size_t input);
  absl::StatusOr<Ints> IntsIn(size_t input);
  absl::StatusOr<std::vector<double>> FloatsIn(size_t input);
  absl::StatusOr<Dim> DimIn(size_t input);
  // It never leaves the number to the run.
  absl::StatusOr<Dim> KnownDimIn(size_t input);
  absl::StatusOr<int64_t> IntIn(size_t input);
  absl::StatusOr<double> FloatIn(size_t input);
  // For a list that later opsets take as an input. Empty if it is given in neither way.
  absl::StatusOr<Shape> DimsFrom(std::string_view attribute, size_t input);
  absl::StatusOr<Ints> IntsFrom(std::string_view attribute, size_t input);

  // An attribute with no fallback is required.
  bool HasAttribute(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  double Float(std::string_view name, std::optional<double> fallback = std::nullopt);
  std::string String(std::string_view name);
  // One of `words`, of which the first is the default.
  std::string Word(std::string_view name, std::initializer_list<std::string_view> words);
  Ints IntList(std::string_view name, std::optional<Ints> fallback = std::nullopt);
  std::vector<double> FloatList(std::string_view name);
  // A list of floats, or a tensor of this name or with `_as_tensor` after it. Empty if absent.
  absl::StatusOr<std::vector<double>> Reals(std::string_view name);
  // Empty if absent.
  std::vector<std::string> StringList(std::string_view name);
  absl::StatusOr<Tensor> TensorAttribute(std::string_view name);
  // For an attribute that holds an element type's number. 0 stands for the fallback.
  absl::StatusOr<DType> Type(std::string_view name, std::optional<DType> fallback = std::nullopt);
  // The attribute `axis`, counted from the front.
  absl::StatusOr<int64_t> Axis(int rank, std::optional<int64_t> fallback = std::nullopt);

  absl::StatusOr<const OnnxGraph*> Body(std::string_view name);
  // Adds the nodes of that attribute's graph for these inputs, and gives its outputs.
  absl::StatusOr<ValueList> Inline(std::string_view name, const ValueList& arguments);

  size_t output_count() const { return outputs_.size(); }
  bool Wants(size_t output) const {
    return output < outputs_.size() && !node_.outputs[output].empty();
  }
  // The first output is what the lowering returns. One that the node lacks is dropped.
  void Set(size_t output, ValueId value);
  // Sets them all, and gives the first.
  absl::StatusOr<ValueId> SetAll(const absl::StatusOr<ValueList>& values);
  const std::vector<ValueId>& outputs() const { return outputs_; }

  // For a lowering to return: has the node replaced by the function that the standard gives for it.
  ValueId UseStandardFunction();
  bool uses_standard_function() const { return uses_standard_function_; }

 private:
  template <typename T>
  T Attribute(std::string_view name, std::string_view kind, std::optional<T> fallback);
  // Says which input `status` is about.
  absl::Status About(size_t input, const absl::Status& status) const;

  OnnxTensorStore& tensors_;
  const OnnxNode& node_;
  GraphInliner inliner_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  bool uses_standard_function_ = false;
};

// Counts negative axes from the back. The axes must be distinct.
absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int rank);
absl::StatusOr<Ints> ResolveAxes(Ints axes, int rank);
// The numbers, or the error that asks for fixed input shapes.
absl::StatusOr<Ints> FixedSizes(absl::Span<const Dim> sizes);

}  // namespace thimble
