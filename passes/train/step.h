// Turns a model into a training step: loss, gradients and updates, as ordinary nodes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/target.h"
#include "ir/training.h"

namespace thimble {

struct LossSpec {
  enum class Kind : uint8_t { kCrossEntropy, kMeanSquaredError, kModelOutput };

  Kind kind = Kind::kCrossEntropy;
  // The output that is scored, or whose mean is the loss. Empty stands for the first.
  std::string output;
  int64_t ignore_index = -100;
};

// As PyTorch's SGD and AdamW define them.
struct OptimizerSpec {
  enum class Kind : uint8_t { kSgd, kAdamW };

  Kind kind = Kind::kSgd;
  double momentum = 0;
  bool nesterov = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  // The largest norm of all gradients together, as clip_grad_norm_ holds it. 0 is no limit.
  double clip_norm = 0;
};

struct StepSpec {
  LossSpec loss;
  OptimizerSpec optimizer;
  // Shell patterns over weights' names. A weight is trained if it matches one of `only`, or that is
  // empty, and none of `frozen`. A pattern that matches no weight is an error.
  std::vector<std::string> only;
  std::vector<std::string> frozen;
  // Whether gradients add up over several batches before an update.
  bool accumulates = false;
  // With more than one, gradients are summed, and running statistics averaged, over the processes.
  int processes = 1;
};

struct TrainingStep {
  // Ready for Lower(). Its inputs and outputs are as ir/training.h names them; output 0 is the
  // loss, and each other output is linked to a state input.
  Graph graph;
  // What each parameter and statistic starts as, by the name of its input.
  std::map<std::string, Constant> initial;
};

// The error names an op that has no gradient, or says why nothing would be trained.
absl::StatusOr<TrainingStep> BuildTrainingStep(TrainableModel model, const StepSpec& spec,
                                               const Target& target);

// A graph, ready for Lower(), that scores `model` with the parameters and statistics that `step`
// keeps as state, which it takes as inputs of the same names and does not change. It gives
// kLossOutput, for this process alone, and for cross-entropy kCorrectOutput.
absl::StatusOr<Graph> BuildEvaluation(TrainableModel model, const Signature& step,
                                      const LossSpec& loss, const Target& target);

}  // namespace thimble
