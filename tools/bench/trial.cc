#include "tools/bench/trial.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "ir/status.h"
#include "tools/bench/answers.h"
#include "tools/bench/digest.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

// One trial while it is being measured.
class Contender {
 public:
  Contender(BenchTrial& trial, BenchLauncher& launcher, const BenchWorkspace& workspace,
            std::string folder)
      : test_(trial.test),
        question_(trial.question),
        result_(trial.result),
        launcher_(launcher),
        workspace_(workspace),
        folder_(std::move(folder)) {}

  bool is_stopped() const { return child_ != nullptr; }
  bool WantsProcess() const {
    return result_.ok() && !result_.stored &&
           std::ssize(samples_) < (test_.batch_search ? 1 : test_.repeat);
  }

  // Continues its process, or starts one.
  void TakeTurn() {
    absl::Status status = test_.batch_search ? SearchBatch() : Advance(test_.batch);
    if (is_stopped()) return;
    if (status.ok()) status = KeepOutputs();
    Fail(status);
  }

  void Judge() {
    if (!result_.ok() || result_.outputs.empty()) return;
    const std::string file = workspace_ / result_.outputs;
    // A stored result has no job yet, and the reference evaluator may need its inputs.
    if (!job_) Fail(Prepare(test_.batch_search ? 1 : test_.batch));
    if (!job_) return;
    const absl::StatusOr<AnswerVerdict> verdict = JudgeAnswer(test_, job_->inputs, file);
    if (!verdict.ok()) return Fail(verdict.status());
    result_.checked_against = verdict->checked_against;
    result_.output_error = std::max(result_.output_error, verdict->error);
  }

  void Finish() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
    if (!result_.ok() && !result_.outputs.empty())
      fs::remove(workspace_ / result_.outputs, ignored);
    if (!result_.ok() || result_.stored) return;
    result_.measurement = SummarizeProcesses(samples_, result_.batch);
  }

 private:
  void Fail(const absl::Status& status) {
    if (status.ok()) return;
    result_.failure = status.message();
    result_.stored = false;
  }

  absl::Status Prepare(int64_t batch) {
    job_.reset();
    ASSIGN_OR_RETURN(job_, PrepareJob(test_, batch, folder_));
    return absl::OkStatus();
  }

  absl::Status Advance(int64_t batch) {
    if (!job_ || job_->batch != batch) {
      RETURN_IF_ERROR(Prepare(batch));
      if (test_.precompile) RETURN_IF_ERROR(launcher_.Precompile(test_, *job_));
    }
    std::unique_ptr<Child> child = std::move(child_);
    if (child == nullptr) {
      ASSIGN_OR_RETURN(ChildRequest request, launcher_.Measurement(test_, *job_));
      child = std::make_unique<Child>(std::move(request));
    }
    ASSIGN_OR_RETURN(const std::optional<ChildOutput> output, child->TakeTurn());
    if (!output) {
      child_ = std::move(child);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(ProcessSample sample, ReadSample(test_, *job_, *output));
    samples_.push_back(std::move(sample));
    return absl::OkStatus();
  }

  absl::Status RunProcess(int64_t batch) {
    do {
      RETURN_IF_ERROR(Advance(batch));
    } while (is_stopped());
    return absl::OkStatus();
  }

  // Doubles the batch until one fails, and then bisects.
  absl::Status SearchBatch() {
    // Finds a model whose batch is fixed, which would otherwise look like one that fits just once.
    if (test_.max_batch > 1) RETURN_IF_ERROR(Prepare(2));
    RETURN_IF_ERROR(WithContext(RunProcess(1), "even a batch of 1 fails"));
    int64_t good = 1;
    int64_t bad = 0;
    while (good + 1 != bad && good < test_.max_batch) {
      const int64_t batch = bad == 0 ? std::min(2 * good, test_.max_batch) : (good + bad) / 2;
      const absl::Status status = RunProcess(batch);
      BenchNote(absl::StrCat(test_.name, ": batch ", batch, ": ",
                             status.ok() ? "fits" : status.message()));
      (status.ok() ? good : bad) = batch;
    }
    // The batches that fit differ between frameworks, so the answers are compared at 1.
    const ProcessSample largest = samples_.back();
    RETURN_IF_ERROR(RunProcess(1));
    samples_ = {largest};
    result_.largest_batch = result_.batch = good;
    return absl::OkStatus();
  }

  // Moves the process's outputs beside all others that answer the same question.
  absl::Status KeepOutputs() {
    std::error_code error;
    if (!fs::exists(job_->outputs, error)) {
      if (!test_.command.empty() && test_.outputs.empty()) return absl::OkStatus();
      return Invalid("it wrote no outputs to check");
    }
    std::string inputs;
    if (!job_->inputs.empty()) {
      ASSIGN_OR_RETURN(inputs, DigestOfPath(job_->inputs));
    }
    const std::string folder = "outputs/" + DigestOfParts({question_, inputs});
    RETURN_IF_ERROR(MakeFolders(workspace_ / folder));
    result_.outputs = absl::StrCat(folder, "/", SafeFileName(test_.name), ".npz");
    fs::rename(job_->outputs, workspace_ / result_.outputs, error);
    return absl::ErrnoToStatus(error.value(), "cannot keep the outputs");
  }

  const BenchTest& test_;
  const std::string& question_;
  BenchResult& result_;
  BenchLauncher& launcher_;
  const BenchWorkspace& workspace_;
  std::string folder_;
  std::optional<BenchJob> job_;
  std::unique_ptr<Child> child_;  // Between its turns.
  std::vector<ProcessSample> samples_;
};

}  // namespace

void RunTrials(absl::Span<BenchTrial> trials, BenchLauncher& launcher,
               const BenchWorkspace& workspace) {
  std::vector<Contender> contenders;
  for (BenchTrial& trial : trials) {
    contenders.emplace_back(trial, launcher, workspace,
                            absl::StrCat(workspace.scratch(), "/", contenders.size()));
  }
  // Stored answers are judged even if nothing runs, since other tests may have answered meanwhile.
  for (size_t round = 0; round == 0 || std::ranges::any_of(contenders, &Contender::WantsProcess);
       ++round) {
    // Each round starts with another, so that none always follows the same one.
    const auto give_turns = [&](bool (Contender::*wants)() const) {
      for (size_t i = 0; i < contenders.size(); ++i) {
        Contender& contender = contenders[(round + i) % contenders.size()];
        if ((contender.*wants)()) contender.TakeTurn();
      }
    };
    give_turns(&Contender::WantsProcess);
    while (std::ranges::any_of(contenders, &Contender::is_stopped))
      give_turns(&Contender::is_stopped);
    for (Contender& contender : contenders) contender.Judge();
  }
  for (Contender& contender : contenders) contender.Finish();
}

}  // namespace thimble
