// Seeded random models and settings, for property tests of training.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.h"
#include "ir/training.h"
#include "passes/train/step.h"

namespace thimble {

// RandomGraph(seed), with a small weight added to each float input, and with one output: a scalar
// that every float result bears on. With `in_double`, every float is f64.
TrainableModel RandomModel(uint64_t seed, bool in_double);

// Any optimiser, with or without clipping, accumulation and other processes, for such a model.
StepSpec RandomStepSpec(uint64_t seed);

// BuildTrainingStep, with each weight frozen that rounding cuts off.
absl::StatusOr<TrainingStep> BuildRandomStep(const TrainableModel& model, StepSpec spec,
                                             const Target& target);

// For each input of `step`: random data, a state's initial value, or an ordinary setting.
std::vector<Tensor> FirstInputs(const TrainingStep& step, uint64_t seed);

}  // namespace thimble
