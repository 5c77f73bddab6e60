// Reads an ONNX model for training, and writes it back with new weights.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/onnx/import.h"
#include "ir/training.h"

namespace thimble {

// A fresh last layer, in place of the one that gives an output.
struct NewHead {
  int64_t classes = 0;
  uint64_t seed = 0;
  std::string output;  // Empty stands for the first.
};

// The size of the first axis of every input of a TrainableModel, unless that is `only_batch`.
inline constexpr std::string_view kBatchSymbol = "batch";

struct TrainingImportOptions {
  // The shape of one example of each input, which fixes every size but the first. That one becomes
  // a symbol, even if the file fixes it.
  std::map<std::string, Ints, std::less<>> example_shapes;
  // The only batch size that will be used, if there is just one. The graph then has no symbol, and
  // a model whose batch cannot vary still imports if it takes this size.
  std::optional<int64_t> only_batch;
  std::optional<NewHead> head;
  // Whether BatchNormalization and Dropout act as in inference, whatever their `training_mode`.
  bool for_evaluation = false;
  // Whether the first output is wanted as scores for cross-entropy. A Softmax that it comes from is
  // then skipped, and [batch, classes, 1, 1] loses its last axes.
  bool as_logits = false;
  // An output that changes places with the first.
  std::string scored;
};

// If the batch cannot vary, the error names the node that prevents it. The float weights of the
// result are just those that may be trained and saved, as docs/onnx.md lists them: other float
// constants are literals.
absl::StatusOr<TrainableModel> ImportOnnxForTraining(
    const std::shared_ptr<const ByteSource>& source, const TrainingImportOptions& options);

struct OnnxTrainingInfo {
  // The inputs as the file declares them, and the names of the outputs of a TrainableModel.
  std::vector<OnnxPortInfo> inputs;
  std::vector<std::string> outputs;
  // The names of the weights of the new head, if there is one.
  std::vector<std::string> head_weights;
  // The Sigmoid that the scored output comes from, which then holds no logits.
  std::optional<Origin> squashed_by;
};

// Lowers no ops, so it needs no shapes.
absl::StatusOr<OnnxTrainingInfo> ReadOnnxTrainingInfo(
    const std::shared_ptr<const ByteSource>& source, const std::optional<NewHead>& head,
    const std::string& scored = "");

// Gives the new value of a weight, by the name that it has in the TrainableModel.
using WeightReader = std::function<absl::StatusOr<Tensor>(const std::string& name)>;

// Writes the model of `source`, with `head` if there is one, in inference mode, and with new values
// for the weights of `changed`. It holds one weight at a time. The file appears whole or not at
// all, and may be the source itself. It holds its own weights unless it would pass
// `max_file_bytes`, which is Protobuf's limit: they then go to a file beside it, whose name no file
// had before.
absl::Status SaveTrainedOnnx(const std::shared_ptr<const ByteSource>& source,
                             const std::optional<NewHead>& head,
                             const std::set<std::string>& changed, const WeightReader& read,
                             const std::string& path,
                             int64_t max_file_bytes = std::numeric_limits<int32_t>::max());

}  // namespace thimble
