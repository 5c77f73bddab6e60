#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <numbers>
#include <utility>

#include "ir/status.h"
#include "thimble/trainer.h"
#include "tools/api/no_throw.h"
#include "tools/api/train/checkpoints.h"
#include "tools/api/train/feed.h"
#include "tools/api/train/trainer_state.h"

namespace thimble {
namespace {

using Clock = std::chrono::steady_clock;

// Keeps every product of counts far from overflow.
constexpr int64_t kMaxEpochs = 1 << 22;
constexpr int64_t kMaxSteps = int64_t{1} << 53;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int64_t BatchSize(const TrainerState& trainer, const DataOptions& options) {
  return options.batch != 0 ? options.batch : trainer.compiled().max_batch * trainer.group.size();
}

// Nothing if it was stopped.
absl::StatusOr<std::optional<Metrics>> ScoreAll(TrainerState& trainer,
                                                const BoundExamples& examples, int64_t batch,
                                                const std::function<bool()>& should_stop) {
  ASSIGN_OR_RETURN(const auto feed, Feed::Create(examples, {.batch = batch}, trainer.group));
  const int64_t batches = feed->UpdatesUntil({}, 1);
  feed->Start({}, batches);
  Scores scores;
  for (int64_t i = 0; i < batches; ++i) {
    const absl::StatusOr<FedBatch> fed = feed->Next();
    const absl::Status scored = fed.ok() ? trainer.Score(fed->batch, scores) : fed.status();
    ASSIGN_OR_RETURN(const bool stop, trainer.group.AgreeOn(scored, should_stop && should_stop()));
    if (stop) return std::nullopt;
  }
  return trainer.Total(scores);
}

// The leader's side of a run's checkpoints.
class Checkpointer {
 public:
  Checkpointer(const TrainerState& trainer, const CheckpointOptions& options)
      : trainer_(trainer),
        options_(options),
        is_active_(!options.folder.empty() && trainer.group.is_leader()) {}

  // Whether there is a checkpoint to resume from.
  absl::StatusOr<bool> Open() {
    if (!is_active_) return false;
    const std::string path = CheckpointPath(options_.folder);
    std::error_code error;
    const bool exists = std::filesystem::exists(path, error);
    if (exists && options_.existing == CheckpointOptions::Existing::kRefuse) {
      return absl::AlreadyExistsError(absl::StrCat(
          options_.folder, ": holds a checkpoint; resume it, restart over it, or name another ",
          "folder"));
    }
    RemoveLeftovers(path);
    RETURN_IF_ERROR(CreateCheckpoint(options_.folder).status());
    has_one_ = exists && options_.existing == CheckpointOptions::Existing::kResume;
    return has_one_;
  }

  // A finite loss shows that the weights before the step were good.
  absl::Status AfterStep(bool is_final) {
    if (!is_active_) return absl::OkStatus();
    const Clock::time_point start = Clock::now();
    if (draft_ != nullptr) {
      RETURN_IF_ERROR(std::exchange(draft_, nullptr)->Commit());
      cost_ += SecondsSince(start);
    }
    if (is_final || !IsDue()) return absl::OkStatus();
    has_one_ = true;
    last_ = Clock::now();
    ASSIGN_OR_RETURN(draft_, DraftCheckpoint(trainer_, options_.folder));
    cost_ = SecondsSince(last_);
    return absl::OkStatus();
  }

  absl::Status Finish() {
    if (!is_active_) return absl::OkStatus();
    return draft_ != nullptr ? draft_->Commit() : CommitCheckpoint(trainer_, options_.folder);
  }

 private:
  // The first comes at once, which finds a full disk early. After it, a kill loses a fifth of a
  // short run and five minutes of a long one, while writing takes at most a twentieth of the time.
  bool IsDue() const {
    if (options_.every_steps > 0) return trainer_.steps % options_.every_steps == 0;
    return !has_one_ || SecondsSince(last_) >=
                            std::max(std::clamp(SecondsSince(start_) / 5, 0.5, 300.0), 20 * cost_);
  }

  const TrainerState& trainer_;
  const CheckpointOptions& options_;
  const bool is_active_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_ = start_;
  double cost_ = 0;
  bool has_one_ = false;
  std::unique_ptr<AtomicFile> draft_;
};

class Loop {
 public:
  Loop(TrainerState& trainer, const FitOptions& options)
      : trainer_(trainer),
        group_(trainer.group),
        options_(options),
        batch_(BatchSize(trainer, options.data)),
        checkpointer_(trainer, options.checkpoint) {}

  absl::StatusOr<FitResult> Run(const Examples& examples) {
    RETURN_IF_ERROR(Start(examples));
    FitResult result;
    ASSIGN_OR_RETURN(result.was_stopped, Train());
    // The evaluation comes last, so that a kill during it loses nothing.
    RETURN_IF_ERROR(group_.Agree(checkpointer_.Finish()));
    if (result.was_stopped || !held_out_) return result;
    ASSIGN_OR_RETURN(result.evaluation, Evaluate());
    result.was_stopped = !result.evaluation;
    return result;
  }

 private:
  absl::Status CheckOptions() const {
    const auto& [rate, warmup_steps, decay, final_rate] = options_.schedule;
    if ((options_.steps > 0) == (options_.epochs > 0)) {
      return Invalid("expected a number of steps or a number of epochs, and not both");
    }
    if (std::min({options_.steps, options_.epochs, warmup_steps, options_.checkpoint.every_steps,
                  options_.evaluate_every_steps}) < 0) {
      return Invalid("a number of steps or epochs is negative");
    }
    if (options_.epochs > kMaxEpochs || options_.steps > kMaxSteps) {
      return Invalid("a run may have up to ", kMaxEpochs, " epochs or ", kMaxSteps, " steps");
    }
    RETURN_IF_ERROR(trainer_.CheckUpdate(final_rate, 1));
    return trainer_.CheckUpdate(rate, options_.accumulate);
  }

  absl::Status MakeFeed() {
    FeedOptions feed = {batch_, options_.accumulate, options_.drop_last};
    if (options_.shuffle) feed.shuffle_seed = trainer_.seed;
    ASSIGN_OR_RETURN(feed_, Feed::Create(*examples_, feed, group_));
    return absl::OkStatus();
  }

  absl::Status Bind(const Examples& examples) {
    RETURN_IF_ERROR(CheckOptions());
    const std::string& labels = options_.data.labels;
    ASSIGN_OR_RETURN(examples_, BoundExamples::Bind(trainer_.compiled(), examples, labels));
    RETURN_IF_ERROR(MakeFeed());
    if (!options_.held_out) return absl::OkStatus();
    ASSIGN_OR_RETURN(held_out_,
                     BoundExamples::Bind(trainer_.compiled(), *options_.held_out, labels));
    RETURN_IF_ERROR(Feed::Create(*held_out_, {.batch = batch_}, group_).status());
    return trainer_.PrepareEvaluation();
  }

  // A checkpoint's place means nothing in other data, or in another order.
  absl::Status CheckResumedPlace() const {
    const DataPlace& place = trainer_.place;
    const std::string path = CheckpointPath(options_.checkpoint.folder);
    if (place.examples != 0 && place.examples != examples_->count()) {
      return Invalid(path, ": is a checkpoint of a run over ", place.examples, " examples, but ",
                     examples_->name(), " has ", examples_->count());
    }
    if (place.examples != 0 && place.shuffled != options_.shuffle) {
      return Invalid(path, ": is a checkpoint of a run that ",
                     place.shuffled ? "shuffled, and this one does not"
                                    : "did not shuffle, and this one does");
    }
    return absl::OkStatus();
  }

  absl::Status Start(const Examples& examples) {
    RETURN_IF_ERROR(group_.Agree(Bind(examples)));
    const std::array<int64_t, 9> shared = {examples_->count(),
                                           batch_,
                                           options_.steps,
                                           options_.epochs,
                                           options_.shuffle,
                                           options_.drop_last,
                                           options_.accumulate,
                                           held_out_ ? held_out_->count() : 0,
                                           options_.evaluate_every_steps};
    RETURN_IF_ERROR(group_.CheckSame(std::vector<uint64_t>(shared.begin(), shared.end()),
                                     "its number of examples, or its options"));
    const absl::StatusOr<bool> found = checkpointer_.Open();
    ASSIGN_OR_RETURN(const bool resumes, group_.AgreeOn(found.status(), found.value_or(false)));
    if (resumes) {
      RETURN_IF_ERROR(RestoreCheckpoint(trainer_, options_.checkpoint.folder));
      RETURN_IF_ERROR(group_.Agree(CheckResumedPlace()));
      RETURN_IF_ERROR(MakeFeed());  // For the checkpoint's seed.
    }
    RETURN_IF_ERROR(group_.Agree(trainer_.CheckIntact()));
    DataPlace& place = trainer_.place;
    if (place.examples != examples_->count() || place.shuffled != options_.shuffle) {
      place = {.examples = examples_->count(), .shuffled = options_.shuffle};
    }
    steps_ = options_.steps > 0 ? std::max(options_.steps, trainer_.steps)
                                : trainer_.steps + feed_->UpdatesUntil(place, options_.epochs);
    feed_->Start(place, steps_ - trainer_.steps);
    return group_.Agree(options_.on_start ? options_.on_start(trainer_.steps, steps_)
                                          : absl::OkStatus());
  }

  bool ShouldStop() const { return options_.should_stop && options_.should_stop(); }

  // Whether it was stopped.
  absl::StatusOr<bool> Train() {
    while (trainer_.steps < steps_) {
      ASSIGN_OR_RETURN(const std::optional<Progress> progress, Update());
      if (!progress) return true;
      const bool is_final = trainer_.steps == steps_;
      absl::Status status = checkpointer_.AfterStep(is_final);
      if (status.ok() && options_.on_step) status = options_.on_step(*progress);
      RETURN_IF_ERROR(group_.Agree(status));

      const int64_t every = options_.evaluate_every_steps;
      const bool is_due = every > 0 ? trainer_.steps % every == 0 : trainer_.place.offset == 0;
      if (!held_out_ || !is_due || is_final) continue;
      ASSIGN_OR_RETURN(const std::optional<Metrics> metrics, Evaluate());
      if (!metrics) return true;
    }
    return false;
  }

  // Nothing if it was stopped before it began.
  absl::StatusOr<std::optional<Progress>> Update() {
    const Clock::time_point start = Clock::now();
    const double rate = options_.schedule.At(trainer_.steps + 1, steps_);
    for (bool is_first = true;; is_first = false) {
      const absl::StatusOr<FedBatch> fed = feed_->Next();
      ASSIGN_OR_RETURN(const bool stop, group_.AgreeOn(fed.status(), is_first && ShouldStop()));
      if (stop) return std::nullopt;
      ASSIGN_OR_RETURN(const std::optional<double> loss,
                       trainer_.Run(fed->batch, fed->all_terms, rate, fed->is_last));
      if (!loss) continue;
      trainer_.place.epoch = fed->epoch;
      trainer_.place.offset = fed->offset;
      return Progress{
          .step = trainer_.steps,
          .steps = steps_,
          .epochs = static_cast<double>(fed->epoch) +
                    static_cast<double>(fed->offset) / static_cast<double>(feed_->epoch_size()),
          .examples = fed->all_examples,
          .loss = *loss,
          .learning_rate = rate,
          .seconds = SecondsSince(start)};
    }
  }

  absl::StatusOr<std::optional<Metrics>> Evaluate() {
    ASSIGN_OR_RETURN(std::optional<Metrics> metrics,
                     ScoreAll(trainer_, *held_out_, batch_, options_.should_stop));
    const bool tells = metrics && options_.on_evaluation;
    RETURN_IF_ERROR(
        group_.Agree(tells ? options_.on_evaluation(trainer_.steps, *metrics) : absl::OkStatus()));
    return metrics;
  }

  TrainerState& trainer_;
  const Group& group_;
  const FitOptions& options_;
  const int64_t batch_;
  Checkpointer checkpointer_;
  std::optional<BoundExamples> examples_;
  std::optional<BoundExamples> held_out_;
  std::unique_ptr<Feed> feed_;
  int64_t steps_ = 0;
};

}  // namespace

double Schedule::At(int64_t step, int64_t steps) const {
  const auto share = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
  };
  if (step <= warmup_steps) return learning_rate * share(step, warmup_steps);
  if (decay == Decay::kNone) return learning_rate;
  const double angle = std::numbers::pi * share(step - 1 - warmup_steps, steps - warmup_steps);
  return final_rate + (learning_rate - final_rate) * (1 + std::cos(angle)) / 2;
}

absl::StatusOr<Metrics> Evaluate(Trainer& trainer, const Examples& examples,
                                 const DataOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Metrics> {
    TrainerState& state = TrainerState::Of(trainer);
    const auto bound = BoundExamples::Bind(state.compiled(), examples, options.labels);
    RETURN_IF_ERROR(state.group.Agree(bound.status()));
    const int64_t batch = BatchSize(state, options);
    RETURN_IF_ERROR(
        state.group.CheckSame({static_cast<uint64_t>(bound->count()), static_cast<uint64_t>(batch)},
                              "its number of examples, or its batch"));
    ASSIGN_OR_RETURN(const std::optional<Metrics> metrics, ScoreAll(state, *bound, batch, {}));
    return *metrics;
  });
}

absl::StatusOr<FitResult> Fit(Trainer& trainer, const Examples& examples,
                              const FitOptions& options) {
  return NoThrow([&] { return Loop(TrainerState::Of(trainer), options).Run(examples); });
}

}  // namespace thimble
