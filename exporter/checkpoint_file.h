// The checkpoint file: the state of a training step, and how far its run has come.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/io/atomic_file.h"
#include "ir/signature.h"

namespace thimble {

// What running a training step, or resuming it, must know beyond its plan.
struct StepInfo {
  enum class Loss : uint8_t { kCrossEntropy, kMeanSquaredError, kModelOutput };

  Loss loss = Loss::kCrossEntropy;
  int64_t classes = 0;
  int64_t ignore_index = 0;
  // "sgd", "sgd with momentum" or "adamw", which says what the moments mean.
  std::string optimizer;
  int processes = 1;
  std::vector<TensorInfo> frozen;

  // Checksums that tell one model from another: of how many ops of each type it has, of the weights
  // that are no state, and of what the others start as.
  uint64_t ops = 0;
  uint64_t fixed_weights = 0;
  uint64_t initial_weights = 0;
};

// Where in its data a run stands.
struct DataPlace {
  int64_t epoch = 0;     // Those that are done.
  int64_t offset = 0;    // The examples of the next one that are done.
  int64_t examples = 0;  // In one epoch. 0 if the caller brings its own batches.
  bool shuffled = false;
};

struct CheckpointInfo {
  struct Entry {
    std::string name;  // Of an input of the step.
    DType dtype = DType::kF32;
    Ints shape;
    int64_t offset = 0;
    uint64_t checksum = 0;

    TensorType type() const { return {dtype, ToShape(shape)}; }
    int64_t bytes() const { return ByteSize(dtype, ElementCount(shape)); }
  };

  StepInfo step;
  int64_t updates = 0;
  uint64_t seed = 0;
  DataPlace place;
  // In an export: the executables of the step and of its evaluation.
  uint64_t step_id = 0;
  uint64_t evaluation_id = 0;
  std::vector<Entry> entries;
};

// One checksum for those of some named tensors, as StepInfo holds it.
uint64_t CombineChecksums(const std::map<std::string, uint64_t>& checksums);

// "cross-entropy", "mse" or "model".
std::string_view Name(StepInfo::Loss loss);

// Takes only the names of `info.entries`, and holds one of their plain tensors at a time. The
// caller commits the file.
absl::Status WriteCheckpoint(AtomicFile& file, const CheckpointInfo& info,
                             absl::FunctionRef<absl::StatusOr<Tensor>(const std::string&)> read);

class CheckpointFile {
 public:
  // Reads no tensor.
  static absl::StatusOr<CheckpointFile> Open(const std::string& path);

  const CheckpointInfo& info() const { return info_; }

  // Checks every tensor against its checksum.
  absl::Status Verify() const;
  // The tensor, to be read when it is needed.
  Constant Value(const CheckpointInfo::Entry& entry) const;

 private:
  std::shared_ptr<const ByteSource> file_;
  CheckpointInfo info_;
};

}  // namespace thimble
