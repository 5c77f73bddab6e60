#include "tools/api/train/feed.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "exporter/container.h"
#include "exporter/dataset_file.h"
#include "ir/io/npz.h"
#include "ir/rounding.h"
#include "ir/status.h"
#include "tools/api/no_throw.h"
#include "tools/api/train/order.h"

namespace thimble {
namespace {

// Checking more would hold up the start of a run for many seconds. The rest is checked when used.
constexpr int64_t kMaxLabelsChecked = int64_t{1} << 27;
constexpr int64_t kLabelsAtOnce = 1 << 16;

}  // namespace

absl::StatusOr<Examples> OpenExamples(const std::string& path, const std::string& spill_dir) {
  return NoThrow([&]() -> absl::StatusOr<Examples> {
    if (!SniffKind(path)) return OpenNpzExamples(path, spill_dir);
    ASSIGN_OR_RETURN(const DatasetFile dataset, DatasetFile::Open(path));
    return dataset.ToExamples();
  });
}

std::string BoundExamples::Context(const Column& column) const {
  return absl::StrCat(name_, ": array '", column.name, "'");
}

absl::StatusOr<BoundExamples::Column> BoundExamples::Find(const Examples& examples,
                                                          const std::string& name,
                                                          const TensorType& type) {
  Column column = {name};
  ASSIGN_OR_RETURN(column.array, examples.Find(name));
  const Ints& shape = column.array->shape();
  if (inputs_.empty()) count_ = shape.front();
  if (shape.front() != count_) {
    return Invalid(name_, ": the arrays are of unequal length: '", inputs_.front().name, "' has ",
                   count_, " examples, but '", name, "' has ", shape.front());
  }
  if (count_ < 1) return Invalid(Context(column), ": has no examples");
  RETURN_IF_ERROR(WithContext(CheckExampleShape(*executable_, type, shape), Context(column)));
  return column;
}

absl::StatusOr<BoundExamples> BoundExamples::Bind(const TrainingExecutableState& executable,
                                                  const Examples& examples,
                                                  const std::string& labels) {
  BoundExamples bound;
  bound.executable_ = &executable;
  bound.name_ = examples.name;
  for (const auto& [name, type] : executable.inputs) {
    ASSIGN_OR_RETURN(Column column, bound.Find(examples, name, type));
    bound.inputs_.push_back(std::move(column));
  }
  if (executable.labels) {
    ASSIGN_OR_RETURN(bound.labels_, bound.Find(examples, labels, *executable.labels));
    RETURN_IF_ERROR(bound.CheckLabels());
  }
  return bound;
}

absl::Status BoundExamples::CheckLabels() const {
  const int64_t each = std::max<int64_t>(ElementCount(labels_->array->shape()) / count_, 1);
  const int64_t end = std::min(count_, kMaxLabelsChecked / each);
  Ints positions;
  for (int64_t first = 0; first < end; first += std::ssize(positions)) {
    positions.resize(std::min(DivideUp(kLabelsAtOnce, each), end - first));
    std::iota(positions.begin(), positions.end(), first);
    RETURN_IF_ERROR(CountTerms(positions).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> BoundExamples::CountTerms(absl::Span<const int64_t> positions) const {
  if (!labels_) return std::ssize(positions);
  if (executable_->info.loss == StepInfo::Loss::kMeanSquaredError) {
    return std::ssize(positions) * (ElementCount(labels_->array->shape()) / count_);
  }
  const std::string context = Context(*labels_);
  ASSIGN_OR_RETURN(const Tensor labels,
                   WithContext(GatherExamples(*labels_->array, positions), context));
  ASSIGN_OR_RETURN(const ReadyLabels ready,
                   WithContext(PrepareLabels(*executable_, labels, positions), context));
  return ready.terms;
}

absl::StatusOr<ReadyBatch> BoundExamples::Read(absl::Span<const int64_t> positions,
                                               bool is_filler) const {
  const auto read = [&](const Column& column) {
    return WithContext(GatherExamples(*column.array, positions), Context(column));
  };
  Batch batch = {.is_filler = is_filler};
  for (const Column& input : inputs_) {
    ASSIGN_OR_RETURN(batch.inputs[input.name], read(input));
  }
  if (labels_) {
    ASSIGN_OR_RETURN(batch.labels, read(*labels_));
  }
  return WithContext(PrepareBatch(*executable_, batch), name_);
}

Feed::Feed(const BoundExamples& examples, const FeedOptions& options, const Group& group)
    : examples_(examples),
      options_(options),
      rank_(group.rank()),
      processes_(group.size()),
      epoch_size_(examples.count() - (options.drop_last ? examples.count() % options.batch : 0)) {}

absl::StatusOr<std::unique_ptr<Feed>> Feed::Create(const BoundExamples& examples,
                                                   const FeedOptions& options, const Group& group) {
  FeedOptions bounded = options;
  if (options.batch < 1)
    return Invalid("a batch needs an example, but its size is ", options.batch);
  if (options.batch > examples.count()) {
    if (options.drop_last) {
      return Invalid(examples.name(), ": has only ", examples.count(),
                     " examples, so dropping the short last batch leaves none");
    }
    bounded.batch = examples.count();
  }
  bounded.accumulate = std::min(options.accumulate, DivideUp(examples.count(), bounded.batch));
  std::unique_ptr<Feed> feed(new Feed(examples, bounded, group));
  RETURN_IF_ERROR(feed->CheckShares(bounded.batch));
  if (const int64_t last = feed->epoch_size_ % bounded.batch; last != 0) {
    RETURN_IF_ERROR(
        WithContext(feed->CheckShares(last), absl::StrCat(examples.name(), ": its last batch")));
  }
  return feed;
}

std::pair<int64_t, int64_t> Feed::ShareOf(int64_t examples, int rank) const {
  const int64_t each = examples / processes_;
  const int64_t extra = examples % processes_;
  return {rank * each + std::min<int64_t>(rank, extra), each + (rank < extra ? 1 : 0)};
}

absl::Status Feed::CheckShares(int64_t examples) const {
  for (const int rank : {0, processes_ - 1}) {
    const int64_t share = std::max<int64_t>(ShareOf(examples, rank).second, 1);
    RETURN_IF_ERROR(examples_.executable().CheckBatchSize(share));
  }
  return absl::OkStatus();
}

int64_t Feed::UpdatesUntil(const DataPlace& place, int64_t epochs) const {
  if (place.epoch >= epochs) return 0;
  const int64_t size = options_.batch * options_.accumulate;
  return DivideUp(std::max<int64_t>(epoch_size_ - place.offset, 0), size) +
         (epochs - place.epoch - 1) * DivideUp(epoch_size_, size);
}

void Feed::Start(const DataPlace& place, int64_t updates) {
  // A run that is resumed with another batch size may stand among the examples that are dropped.
  const bool is_past = place.offset >= epoch_size_;
  epoch_ = place.epoch + (is_past ? 1 : 0);
  offset_ = is_past ? 0 : place.offset;
  updates_left_ = updates;
  ReadAhead();
}

void Feed::ReadAhead() {
  if (updates_left_ == 0 && done_ == std::ssize(positions_)) return;
  ahead_ = std::async(std::launch::async, [this] { return NoThrow([&] { return Read(); }); });
}

absl::StatusOr<FedBatch> Feed::Next() {
  ASSIGN_OR_RETURN(FedBatch batch, ahead_.get());
  ReadAhead();
  return batch;
}

// Every process counts the terms of the whole update, which spares them a sum.
absl::Status Feed::StartUpdate() {
  positions_.resize(std::min(options_.batch * options_.accumulate, epoch_size_ - offset_));
  std::iota(positions_.begin(), positions_.end(), offset_);
  if (options_.shuffle_seed) {
    const ShuffledOrder order(examples_.count(), *options_.shuffle_seed, epoch_);
    for (int64_t& position : positions_) position = order[position];
  }
  done_ = 0;
  --updates_left_;
  offset_ += std::ssize(positions_);
  if (offset_ == epoch_size_) {
    offset_ = 0;
    ++epoch_;
  }
  ASSIGN_OR_RETURN(terms_, examples_.CountTerms(positions_));
  return absl::OkStatus();
}

absl::StatusOr<FedBatch> Feed::Read() {
  if (done_ == std::ssize(positions_)) RETURN_IF_ERROR(StartUpdate());
  const auto all = absl::MakeConstSpan(positions_).subspan(done_, options_.batch);
  done_ += std::ssize(all);
  const auto [first, count] = ShareOf(std::ssize(all), rank_);
  // A real example is the only filler that is sure to give finite values.
  ASSIGN_OR_RETURN(
      ReadyBatch batch,
      examples_.Read(count > 0 ? all.subspan(first, count) : all.first(1), count == 0));
  return FedBatch{.batch = std::move(batch),
                  .all_terms = terms_,
                  .all_examples = std::ssize(positions_),
                  .is_last = done_ == std::ssize(positions_),
                  .epoch = epoch_,
                  .offset = offset_};
}

}  // namespace thimble
