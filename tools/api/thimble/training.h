// Compiles an ONNX model into a training step, and saves what it has learnt. docs/training.md has
// a tour.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "thimble/compiler.h"  // IWYU pragma: export
#include "thimble/memory.h"    // IWYU pragma: export
#include "thimble/trainer.h"   // IWYU pragma: export

namespace thimble {

struct LossOptions {
  enum class Kind : uint8_t {
    kCrossEntropy,  // Of logits along the last axis, against a class for each of the other places.
    kMeanSquaredError,
    kModelOutput,  // The mean of the output itself.
  };

  Kind kind = Kind::kCrossEntropy;
  // Empty stands for the first output.
  std::string output;
  int64_t ignore_index = -100;
};

// PyTorch's SGD and AdamW, with their defaults.
struct OptimizerOptions {
  enum class Kind : uint8_t { kSgd, kAdamW };

  Kind kind = Kind::kSgd;
  double momentum = 0;
  bool nesterov = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  // By default 0 for SGD, and 0.01 for AdamW.
  std::optional<double> weight_decay;
  // The largest norm of all gradients together. 0 is no limit.
  double clip_norm = 0;
};

// A fresh last layer, in place of the one that gives the scored output.
struct HeadOptions {
  int64_t classes = 0;
  uint64_t seed = 0;
  // Whether it is trained alone, or with only what TrainingOptions::train_only adds.
  bool freeze_rest = false;
};

// For each input, its shape without the first axis.
using ExampleShapes = std::map<std::string, Ints, std::less<>>;

struct TrainingOptions {
  // The kind of device to compile for. Null stands for the CPU.
  std::shared_ptr<const Device> device;
  // The most examples that a batch will have in one process.
  int64_t max_batch = 0;
  // Needed for the inputs that leave more than their first size open.
  ExampleShapes example_shapes;
  LossOptions loss;
  OptimizerOptions optimizer;
  std::optional<HeadOptions> head;
  // Shell patterns over the names of weights. One is trained if it matches one of `train_only`, or
  // that is empty, and none of `freeze`. A pattern that matches no weight is an error.
  std::vector<std::string> train_only;
  std::vector<std::string> freeze;
  // Whether an update may be made from several batches, which costs a copy of the parameters.
  bool accumulates = false;
  // The size of the Communicator that it will run with.
  int processes = 1;
  // As in CompileOptions. The budget is for one trainer, with its state, evaluations and
  // checkpoints. What a communicator allocates is outside it.
  std::optional<MemoryBudget> memory_budget;
  std::string spill_dir;
  std::optional<SwapOptions> swap;
};

// The shapes that training `model` on `examples` needs.
absl::StatusOr<ExampleShapes> ExampleShapesOf(const Model& model, const Examples& examples);

// `model` must be an ONNX model. The error names an op that has no gradient, or the node that ties
// the model to another batch size.
absl::StatusOr<TrainingExecutable> CompileTraining(const Model& model,
                                                   const TrainingOptions& options);

// As PlanMemory, for the step that CompileTraining would give.
absl::StatusOr<MemoryPlan> PlanTrainingMemory(const Model& model, const TrainingOptions& options,
                                              int curve_points = 0);

// Compiles as CompileTraining does, and writes into `folder` all that TrainingExecutable::Load
// needs. Gives the files' paths. It needs no hardware.
absl::StatusOr<std::vector<std::string>> ExportTraining(const Model& model,
                                                        const std::string& folder,
                                                        const TrainingOptions& options);

// Writes the model that the trainer's executable was compiled from, in inference mode and with the
// present weights. The file appears whole or not at all.
absl::Status SaveOnnx(const Trainer& trainer, const std::string& path);

}  // namespace thimble
