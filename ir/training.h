// What the importer, the training passes and the trainer agree on.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace thimble {

// A model as training needs it: its weights are still constants, and no float weight has been read,
// folded or merged with another.
struct TrainableModel {
  // Its outputs are the model's, and then the next value of each of `updated_statistics`. If it
  // draws random numbers, its last input is kRandomKeyInput.
  Graph graph;
  // The weights that are a batch norm's mean or variance, and those of them that a step updates.
  std::set<std::string> statistics;
  std::vector<std::string> updated_statistics;
};

// A training step is an ordinary graph. Besides the model's own inputs it has those named here that
// it needs, so an exported one describes itself.

// i64[2]. The same key gives the same random numbers.
inline constexpr std::string_view kRandomKeyInput = "thimble/random_key";
// For cross-entropy, i64 in the first output's shape without its last axis. For MSE, that output's
// type.
inline constexpr std::string_view kLabelsInput = "thimble/labels";
// f32 scalar: what the sum of the loss's terms is multiplied by. For a mean, one over their number
// in all batches that make up one update, on all processes. A model's own loss is one term.
inline constexpr std::string_view kLossScaleInput = "thimble/loss_scale";
// f32 scalar.
inline constexpr std::string_view kLearningRateInput = "thimble/learning_rate";
// i64 scalar: the number of the update that this batch belongs to, from 1.
inline constexpr std::string_view kStepInput = "thimble/step";
// bool scalar, with accumulation: whether this batch is the last of its update.
inline constexpr std::string_view kApplyInput = "thimble/apply";

// f32 scalar: the scaled loss of this batch before the update, summed over all processes.
inline constexpr std::string_view kLossOutput = "thimble/loss";
// i64 scalar, when evaluating with cross-entropy: how many labels, of those not ignored, have the
// largest score.
inline constexpr std::string_view kCorrectOutput = "thimble/correct";

// State is an input named by one of these and a weight's name, which has that weight's type, or
// f32 for a 16-bit float. The first two start as the weight, and the others as zeros.
inline constexpr std::string_view kParameterPrefix = "thimble/parameter/";
inline constexpr std::string_view kStatisticPrefix = "thimble/statistic/";
inline constexpr std::string_view kFirstMomentPrefix = "thimble/first_moment/";
inline constexpr std::string_view kSecondMomentPrefix = "thimble/second_moment/";
inline constexpr std::string_view kAccumulatorPrefix = "thimble/accumulator/";

}  // namespace thimble
