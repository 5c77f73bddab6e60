// Cuts examples into the batches of one process.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "exporter/checkpoint_file.h"
#include "thimble/trainer.h"
#include "tools/api/train/batches.h"
#include "tools/api/train/group.h"

namespace thimble {

// The arrays that a step reads. Errors name the file and the array.
class BoundExamples {
 public:
  // Checks the arrays' shapes, and up to 1 GiB of labels.
  static absl::StatusOr<BoundExamples> Bind(const TrainingExecutableState& executable,
                                            const Examples& examples, const std::string& labels);

  const std::string& name() const { return name_; }
  int64_t count() const { return count_; }
  const TrainingExecutableState& executable() const { return *executable_; }

  // Checks the labels of these examples, and counts the terms of their loss.
  absl::StatusOr<int64_t> CountTerms(absl::Span<const int64_t> positions) const;
  absl::StatusOr<ReadyBatch> Read(absl::Span<const int64_t> positions, bool is_filler) const;

 private:
  struct Column {
    std::string name;
    std::shared_ptr<const ExampleArray> array;
  };

  absl::StatusOr<Column> Find(const Examples& examples, const std::string& name,
                              const TensorType& type);
  absl::Status CheckLabels() const;
  std::string Context(const Column& column) const;

  const TrainingExecutableState* executable_ = nullptr;
  std::string name_;
  int64_t count_ = 0;
  std::vector<Column> inputs_;
  std::optional<Column> labels_;
};

struct FeedOptions {
  int64_t batch = 1;  // Over all processes.
  int64_t accumulate = 1;
  bool drop_last = false;
  std::optional<uint64_t> shuffle_seed;
};

// This process's share of one batch. If it has none, that is a filler.
struct FedBatch {
  ReadyBatch batch;
  // Of the update that it belongs to, over all processes.
  int64_t all_terms = 0;
  int64_t all_examples = 0;
  bool is_last = false;
  // Where the data stands after that update.
  int64_t epoch = 0;
  int64_t offset = 0;
};

// Goes round the examples without end. While the caller works on one batch, a thread reads the
// next.
class Feed {
 public:
  // Refuses batches that the step cannot take. `examples` must outlive the feed.
  static absl::StatusOr<std::unique_ptr<Feed>> Create(const BoundExamples& examples,
                                                      const FeedOptions& options,
                                                      const Group& group);

  // The updates that `epochs` whole epochs take, from `place` on.
  int64_t UpdatesUntil(const DataPlace& place, int64_t epochs) const;
  // The examples that an epoch uses.
  int64_t epoch_size() const { return epoch_size_; }

  // Starts reading, and stops by itself after so many updates.
  void Start(const DataPlace& place, int64_t updates);
  absl::StatusOr<FedBatch> Next();

 private:
  Feed(const BoundExamples& examples, const FeedOptions& options, const Group& group);

  // The part of a batch of this size that the process of `rank` takes.
  std::pair<int64_t, int64_t> ShareOf(int64_t examples, int rank) const;
  absl::Status CheckShares(int64_t examples) const;
  absl::Status StartUpdate();
  absl::StatusOr<FedBatch> Read();
  void ReadAhead();

  const BoundExamples& examples_;
  const FeedOptions options_;
  const int rank_;
  const int processes_;
  const int64_t epoch_size_;

  int64_t epoch_ = 0;
  int64_t offset_ = 0;
  int64_t updates_left_ = 0;
  // The examples of the update that is being read, and how many of them are done.
  Ints positions_;
  int64_t done_ = 0;
  int64_t terms_ = 0;
  std::future<absl::StatusOr<FedBatch>> ahead_;  // Goes first, since its thread uses the rest.
};

}  // namespace thimble
