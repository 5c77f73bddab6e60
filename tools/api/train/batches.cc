#include "tools/api/train/batches.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "ir/status.h"

namespace thimble {
namespace {

// Whether the integer or bool type `dtype` has this value.
bool Holds(DType dtype, double value) {
  const int bits = dtype == DType::kBool ? 1 : BitWidth(dtype) - (IsSignedInteger(dtype) ? 1 : 0);
  const double end = std::ldexp(1.0, bits);
  return value == std::trunc(value) && value < end && value >= (IsSignedInteger(dtype) ? -end : 0);
}

// Images are the bulk of what is converted, so f32 has a loop that the compiler vectorises.
void ConvertToF32(const Tensor& from, Tensor& to) {
  VisitDType(from.dtype(), [&]<typename T>(std::type_identity<T>) {
    std::ranges::transform(from.values<T>(), to.values<float>().begin(),
                           [](T value) { return static_cast<float>(value); });
  });
}

Ints WithoutOnes(absl::Span<const int64_t> shape) {
  Ints sizes(shape.begin(), shape.end());
  std::erase(sizes, 1);
  return sizes;
}

absl::StatusOr<Tensor> Conform(const TrainingExecutableState& executable, const TensorType& type,
                               const Tensor& tensor) {
  RETURN_IF_ERROR(CheckExampleShape(executable, type, tensor.shape()));
  const Ints shape = executable.ShapeFor(type, tensor.shape().front());
  if (tensor.dtype() == type.dtype && tensor.shape() == shape) return tensor;
  ASSIGN_OR_RETURN(const Tensor converted, Convert(tensor, type.dtype));
  return converted.Reshaped(shape);
}

}  // namespace

absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype) {
  ASSIGN_OR_RETURN(Tensor from, tensor.ToPlain());
  if (from.dtype() == dtype) return from;
  ASSIGN_OR_RETURN(Tensor to, Tensor::Zeros(dtype, from.shape()));
  if (dtype == DType::kF32) {
    ConvertToF32(from, to);
    return to;
  }
  // Past this, a double may have rounded an integer on the way.
  constexpr double kMaxExact = 0x1p53;
  for (int64_t i = 0; i < from.size(); ++i) {
    const double value = from.GetAsDouble(i);
    if (!IsFloat(dtype) && !(Holds(dtype, value) && std::abs(value) < kMaxExact)) {
      return Invalid("is ", from.dtype(), " and holds ", value, ", which does not convert to ",
                     dtype);
    }
    to.SetFromDouble(i, value);
  }
  return to;
}

absl::Status CheckExampleShape(const TrainingExecutableState& executable, const TensorType& type,
                               const Ints& given) {
  if (given.empty()) return Invalid("is a scalar, but its first axis should count examples");
  const int64_t examples = executable.max_batch;
  const Ints expected = executable.ShapeFor(type, examples);
  const auto example = absl::MakeConstSpan(given).subspan(1);
  if (!expected.empty() && expected.front() == examples) {
    constexpr const char* kClassesHint =
        "; a label is the index of a class, and the classes lie on the output's last axis";
    const bool is_classes = executable.info.loss == StepInfo::Loss::kCrossEntropy &&
                            executable.labels && &type == &*executable.labels;
    const auto wanted = absl::MakeConstSpan(expected).subspan(1);
    if (WithoutOnes(example) == WithoutOnes(wanted)) return absl::OkStatus();
    return Invalid("each example is ", ToString(example), ", but the model needs ",
                   ToString(wanted), is_classes ? kClassesHint : "");
  }
  // The model has merged the batch with other axes, as one may before a loss.
  if (ElementCount(expected) == examples * ElementCount(example) &&
      (!executable.batch_symbol ||
       ElementCount(executable.ShapeFor(type, given.front())) == ElementCount(given))) {
    return absl::OkStatus();
  }
  return Invalid("each example is ", ToString(example), ", but the model needs ",
                 ToString(type.shape), " for a batch");
}

absl::StatusOr<ReadyLabels> PrepareLabels(const TrainingExecutableState& executable,
                                          const Tensor& labels,
                                          absl::Span<const int64_t> positions) {
  ReadyLabels ready;
  ASSIGN_OR_RETURN(ready.labels, Convert(labels, executable.labels->dtype));
  ready.terms = ready.labels.size();
  const StepInfo& info = executable.info;
  if (info.loss != StepInfo::Loss::kCrossEntropy) return ready;
  if (ready.labels.dtype() != DType::kI64) return Invalid("the step's classes are not i64");
  const auto classes = std::as_const(ready.labels).values<int64_t>();
  for (size_t i = 0; i < classes.size(); ++i) {
    if (classes[i] == info.ignore_index) {
      --ready.terms;
    } else if (classes[i] < 0 || classes[i] >= info.classes) {
      const int64_t place = static_cast<int64_t>(i) / (labels.size() / labels.shape().front());
      return Invalid("label ", classes[i], " of example ",
                     positions.empty() ? place : positions[place],
                     " is out of range: the model has ", info.classes, " classes, 0 to ",
                     info.classes - 1, ", and ", info.ignore_index, " is ignored");
    }
  }
  return ready;
}

absl::StatusOr<ReadyBatch> PrepareBatch(const TrainingExecutableState& executable,
                                        const Batch& batch) {
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, OrderInputs(executable.inputs, batch.inputs));
  ReadyBatch ready;
  const auto conform = [&](const TensorType& type, const Tensor& tensor) -> absl::StatusOr<Tensor> {
    if (tensor.rank() > 0) {
      const int64_t examples = tensor.shape().front();
      if (ready.examples != 0 && examples != ready.examples) {
        return Invalid("has ", examples, " examples, but input '", executable.inputs.front().name,
                       "' has ", ready.examples);
      }
      RETURN_IF_ERROR(executable.CheckBatchSize(examples));
      ready.examples = examples;
    }
    return Conform(executable, type, tensor);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, type] = executable.inputs[i];
    ASSIGN_OR_RETURN(ready.batch.inputs[name],
                     WithContext(conform(type, inputs[i]), absl::StrCat("input '", name, "'")));
  }
  ready.terms = ready.examples;
  if (executable.labels) {
    ASSIGN_OR_RETURN(ready.batch.labels,
                     WithContext(conform(*executable.labels, batch.labels), "the labels"));
    ASSIGN_OR_RETURN(const ReadyLabels labels, PrepareLabels(executable, batch.labels));
    ready.terms = labels.terms;
  }
  if (batch.is_filler) ready.examples = ready.terms = 0;
  return ready;
}

double LossScale(const TrainingExecutableState& executable, const ReadyBatch& batch,
                 int64_t all_terms) {
  if (batch.terms == 0) return 0;
  // A model's own loss is already a mean over its batch.
  return (executable.labels ? 1.0 : static_cast<double>(batch.terms)) /
         static_cast<double>(all_terms);
}

}  // namespace thimble
