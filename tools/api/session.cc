#include <atomic>
#include <list>
#include <mutex>
#include <utility>

#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

// An executable, with as many runners as threads have used it at once.
class RunnerPool {
 public:
  RunnerPool(Executable executable, RunnerOptions options)
      : executable_(std::move(executable)), options_(std::move(options)) {}

  bool Accepts(absl::Span<const Tensor> inputs) const {
    const ExecutableState& state = ExecutableState::Of(executable_);
    return state.CheckFixedInputs(inputs).ok() &&
           BindSymbols(state.program->plan.signature, inputs).ok();
  }

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs) {
    ASSIGN_OR_RETURN(Runner runner, Take());
    const auto views = runner.Run(inputs);
    auto outputs = views.ok() ? CopyTensors(*views) : views.status();
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(runner));
    return outputs;
  }

 private:
  absl::StatusOr<Runner> Take() {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      Runner runner = std::move(idle_.back());
      idle_.pop_back();
      return runner;
    }
    return Runner::Create(executable_, options_);
  }

  const Executable executable_;
  const RunnerOptions options_;
  std::mutex mutex_;
  std::vector<Runner> idle_;
};

}  // namespace

class Session::State {
 public:
  State(Model model, SessionOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  const Model& model() const { return model_; }
  int compilations() const { return compilations_; }

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs) {
    std::unique_lock turn(budget_mutex_, std::defer_lock);
    if (options_.compile.memory_budget) turn.lock();
    ASSIGN_OR_RETURN(const auto pool, PoolFor(inputs));
    return pool->Run(inputs);
  }

 private:
  absl::StatusOr<std::shared_ptr<RunnerPool>> PoolFor(absl::Span<const Tensor> inputs) {
    const ModelState& model = ModelState::Of(model_);
    ASSIGN_OR_RETURN(DimValues sizes, model.Bind(inputs, options_.compile));
    if (auto pool = Find(inputs)) return pool;

    const std::scoped_lock compiling(compile_mutex_);
    if (auto pool = Find(inputs)) return pool;  // Another thread has just compiled it.
    DimValues fixed;
    if (options_.compile.memory_budget) {
      // The budget is for one executable, and needs a number for each size that has no bound.
      fixed = std::move(sizes);
      std::erase_if(fixed,
                    [&](const auto& dim) { return options_.compile.max_dims.contains(dim.first); });
      pools_.clear();
    }
    ASSIGN_OR_RETURN(Executable executable, Specialize(model, inputs, options_.compile, fixed));
    ++compilations_;
    auto pool = std::make_shared<RunnerPool>(
        std::move(executable),
        RunnerOptions{.device = options_.compile.device, .threads = options_.threads});
    const std::scoped_lock lock(pools_mutex_);
    pools_.push_front(pool);
    if (std::ssize(pools_) > options_.max_executables) pools_.pop_back();
    return pool;
  }

  std::shared_ptr<RunnerPool> Find(absl::Span<const Tensor> inputs) {
    const std::scoped_lock lock(pools_mutex_);
    for (auto pool = pools_.begin(); pool != pools_.end(); ++pool) {
      if (!(*pool)->Accepts(inputs)) continue;
      pools_.splice(pools_.begin(), pools_, pool);
      return pools_.front();
    }
    return nullptr;
  }

  const Model model_;
  const SessionOptions options_;
  std::mutex budget_mutex_;  // Under a budget, runs take turns.
  // Two locks, so that runs of what is compiled go on while one thread compiles.
  std::mutex compile_mutex_;
  std::mutex pools_mutex_;
  std::list<std::shared_ptr<RunnerPool>> pools_;  // The most recently used first.
  std::atomic<int> compilations_ = 0;
};

absl::StatusOr<Session> Session::Create(Model model, SessionOptions options) {
  return NoThrow([&]() -> absl::StatusOr<Session> {
    RETURN_IF_ERROR(ModelState::Of(model).CheckOptions(options.compile));
    RETURN_IF_ERROR(CheckThreadCount(options.threads));
    if (options.max_executables < 1) {
      return Invalid("max_executables must be at least 1, but got ", options.max_executables);
    }
    if (auto& budget = options.compile.memory_budget; budget && budget->threads == 0) {
      budget->threads = options.threads;
    }
    ASSIGN_OR_RETURN(options.compile.device, DeviceOrCpu(options.compile.device));
    return Session(std::make_unique<State>(std::move(model), std::move(options)));
  });
}

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Model& Session::model() const { return state_->model(); }
int Session::compilations() const { return state_->compilations(); }

absl::StatusOr<std::vector<Tensor>> Session::Run(absl::Span<const Tensor> inputs) const {
  return NoThrow([&] { return state_->Run(inputs); });
}

absl::StatusOr<TensorMap> Session::Run(const TensorMap& inputs) const {
  return NoThrow([&]() -> absl::StatusOr<TensorMap> {
    ASSIGN_OR_RETURN(const auto ordered, ModelState::Of(model()).Order(inputs));
    ASSIGN_OR_RETURN(auto outputs, Run(ordered));
    TensorMap named;
    for (size_t i = 0; i < outputs.size(); ++i) {
      named.emplace(model().outputs()[i].name, std::move(outputs[i]));
    }
    return named;
  });
}

}  // namespace thimble
