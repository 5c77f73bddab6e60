// Reads an ONNX model for training, and writes it back with new weights.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/training.h"

namespace thimble {

// A fresh last layer, in place of the one that gives the first output.
struct NewHead {
  int64_t classes = 0;
  uint64_t seed = 0;
};

// The size of the first axis of every input of a TrainableModel, unless the model names it itself.
inline constexpr std::string_view kBatchSymbol = "batch";

struct TrainingImportOptions {
  // The shape of one example of each input, which fixes every size but the first. That one becomes
  // a symbol, even if the file fixes it.
  std::map<std::string, Ints, std::less<>> example_shapes;
  // The only batch size that will be used, if there is just one. A model whose first axis cannot
  // become a symbol still imports if it takes this size.
  std::optional<int64_t> only_batch;
  std::optional<NewHead> head;
  // Whether BatchNormalization and Dropout act as in inference, whatever their `training_mode`.
  bool for_evaluation = false;
};

// If the batch cannot vary, the error names the node that prevents it.
absl::StatusOr<TrainableModel> ImportOnnxForTraining(
    const std::shared_ptr<const ByteSource>& source, const TrainingImportOptions& options);

// Gives the new value of a weight, by the name that it has in the TrainableModel.
using WeightReader = std::function<absl::StatusOr<Tensor>(const std::string& name)>;

// Writes the model of `source`, with `head` if there is one, in inference mode, and with new values
// for the weights of `changed`. It holds one weight at a time. The file appears whole or not at
// all, and may be the source itself.
absl::Status SaveTrainedOnnx(const std::shared_ptr<const ByteSource>& source,
                             const std::optional<NewHead>& head,
                             const std::set<std::string>& changed, const WeightReader& read,
                             const std::string& path);

}  // namespace thimble
