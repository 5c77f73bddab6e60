// Brings the caller's tensors into the types that a training step takes.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "thimble/trainer.h"
#include "tools/api/train/executable.h"

namespace thimble {

// A batch that the step accepts as it is.
struct ReadyBatch {
  Batch batch;
  // These two are 0 for a filler.
  int64_t examples = 0;
  // What its loss is a mean over: labels that are not ignored, elements, or examples.
  int64_t terms = 0;
};

// The elements of `tensor` as `dtype`. Only a float type may round them.
absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype);

// Whether examples of the shape `given`, whose first axis counts them, can stand for `type`.
absl::Status CheckExampleShape(const TrainingExecutableState& executable, const TensorType& type,
                               const Ints& given);

// Converts and checks some examples' labels, and counts their terms. An error names the example by
// its entry in `positions`, or by its place if that is empty.
struct ReadyLabels {
  Tensor labels;
  int64_t terms = 0;
};
absl::StatusOr<ReadyLabels> PrepareLabels(const TrainingExecutableState& executable,
                                          const Tensor& labels,
                                          absl::Span<const int64_t> positions = {});

absl::StatusOr<ReadyBatch> PrepareBatch(const TrainingExecutableState& executable,
                                        const Batch& batch);

// The step's kLossScaleInput for `batch`, in a mean over `all_terms`.
double LossScale(const TrainingExecutableState& executable, const ReadyBatch& batch,
                 int64_t all_terms);

}  // namespace thimble
