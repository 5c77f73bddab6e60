#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/api/dump_graphs.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"
#include "tools/api/runner_state.h"
#include "tools/api/state_store.h"

namespace thimble {
namespace {

using RunnerUse = absl::FunctionRef<absl::Status(Runner&)>;

// An executable, with as many runners as threads have used it at once.
class RunnerPool {
 public:
  RunnerPool(Executable executable, RunnerOptions options)
      : executable_(std::move(executable)), options_(std::move(options)) {}

  const Executable& executable() const { return executable_; }

  bool has_fixed_sizes() const {
    return std::ranges::all_of(executable_.inputs(),
                               [](const TensorInfo& input) { return IsStatic(input.type.shape); });
  }

  bool Accepts(const ModelState& model, absl::Span<const Tensor> inputs) const {
    const ExecutableState& state = ExecutableState::Of(executable_);
    return std::ranges::equal(model.inputs, executable_.inputs(), {}, &ModelPort::name,
                              &TensorInfo::name) &&
           state.CheckFixedInputs(inputs).ok() &&
           BindSymbols(state.program->plan.signature, inputs).ok();
  }

  absl::Status Lend(RunnerUse use) {
    ASSIGN_OR_RETURN(Runner runner, Take());
    absl::Status status = use(runner);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(runner));
    return status;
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

// Outputs that are the caller's to keep. Unless some are state, the run writes straight into them.
absl::Status RunAndKeep(Runner& runner, absl::Span<const Tensor> inputs,
                        std::vector<Tensor>& outputs) {
  const Executable& executable = RunnerState::Of(runner).executable;
  if (!executable.state().empty()) {
    ASSIGN_OR_RETURN(const auto views, runner.Run(inputs));
    ASSIGN_OR_RETURN(outputs, CopyTensors(views));
    return absl::OkStatus();
  }
  outputs.clear();
  outputs.reserve(executable.outputs().size());
  for (const TensorInfo& output : executable.outputs()) {
    ASSIGN_OR_RETURN(outputs.emplace_back(), Tensor::Zeros(output.type.dtype, {0}));
  }
  return runner.Run(inputs, absl::MakeSpan(outputs));
}

}  // namespace

class Session::Cache {
 public:
  Cache(Model model, SessionOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  const Model& model() const { return model_; }
  int compilations() const { return compilations_; }

  const SessionOptions& options() const { return options_; }

  // Calls `use` with a runner that accepts `inputs`.
  absl::Status Lend(absl::Span<const Tensor> inputs, RunnerUse use) {
    return Lend(ModelState::Of(model_), inputs, use);
  }

  // `model` is the session's, perhaps spread.
  absl::Status Lend(const ModelState& model, absl::Span<const Tensor> inputs, RunnerUse use) {
    std::unique_lock turn(budget_mutex_, std::defer_lock);
    if (options_.compile.memory_budget) turn.lock();
    ASSIGN_OR_RETURN(auto pool, PoolFor(model, inputs, /*is_exact=*/false));
    absl::Status status = pool->Lend(use);
    // What import assumed of the sizes inside a body shows only in the run. With numbers it assumes
    // nothing of the inputs.
    const std::vector<Step>& steps = ExecutableState::Of(pool->executable()).program->plan.steps;
    if (!absl::IsFailedPrecondition(status) || pool->has_fixed_sizes() || !model.state.empty() ||
        std::ranges::count(steps, kRequireKernel, &Step::kernel) == 0) {
      return status;
    }
    ASSIGN_OR_RETURN(pool, PoolFor(model, inputs, /*is_exact=*/true));
    return pool->Lend(use);
  }

  absl::Status Prepare() {
    if (!std::ranges::all_of(model_.inputs(), [&](const auto& input) { return IsKnown(input); })) {
      return absl::OkStatus();
    }
    const std::scoped_lock compiling(budget_mutex_, compile_mutex_);
    if (compilations_ > 0) return absl::OkStatus();
    absl::StatusOr<Executable> executable = Compile(model_, options_.compile);
    if (!executable.ok()) {
      return NeedsOf(executable.status()) ? absl::OkStatus() : executable.status();
    }
    ++compilations_;
    Add(*std::move(executable));
    return absl::OkStatus();
  }

  std::unique_ptr<Cache> Share() {
    auto other = std::make_unique<Cache>(model_, options_);
    // An executable with a budget has one runner, and a thread that holds the lock may be gone.
    const std::unique_lock lock(pools_mutex_, std::try_to_lock);
    if (options_.compile.memory_budget || !lock) return other;
    for (auto pool = pools_.rbegin(); pool != pools_.rend(); ++pool) {
      other->Add((*pool)->executable());
    }
    return other;
  }

 private:
  // Whether enough is known of `input` to compile without seeing one.
  bool IsKnown(const ModelPort& input) const {
    if (input.is_sequence || input.is_optional) return false;
    const CompileOptions& options = options_.compile;
    if (!options.memory_budget) return true;
    return input.type && std::ranges::all_of(SymbolsOf(input.type->shape), [&](const auto& symbol) {
             return options.dims.contains(symbol) || options.max_dims.contains(symbol);
           });
  }

  absl::StatusOr<std::shared_ptr<RunnerPool>> PoolFor(const ModelState& model,
                                                      absl::Span<const Tensor> inputs,
                                                      bool is_exact) {
    if (auto pool = is_exact ? nullptr : FindAgain(model, inputs)) return pool;
    ASSIGN_OR_RETURN(DimValues sizes, model.Bind(inputs, options_.compile));
    if (auto pool = Find(model, inputs, is_exact)) return pool;

    const std::scoped_lock compiling(compile_mutex_);
    if (auto pool = Find(model, inputs, is_exact))
      return pool;  // Another thread has just compiled it.
    DimValues fixed = is_exact ? sizes : DimValues();
    if (options_.compile.memory_budget) {
      // The budget is for one executable, and needs a number for each size that has no bound.
      fixed = std::move(sizes);
      std::erase_if(fixed,
                    [&](const auto& dim) { return options_.compile.max_dims.contains(dim.first); });
      pools_.clear();
    }
    ASSIGN_OR_RETURN(Executable executable, Specialize(model, inputs, options_.compile, fixed));
    ++compilations_;
    return Add(std::move(executable));
  }

  std::shared_ptr<RunnerPool> Add(Executable executable) {
    auto pool = std::make_shared<RunnerPool>(
        std::move(executable),
        RunnerOptions{
            .device = options_.compile.device, .threads = options_.threads, .dump = options_.dump});
    const std::scoped_lock lock(pools_mutex_);
    pools_.push_front(pool);
    last_found_.reset();
    if (std::ssize(pools_) > options_.max_executables) pools_.pop_back();
    return pool;
  }

  std::shared_ptr<RunnerPool> Find(const ModelState& model, absl::Span<const Tensor> inputs,
                                   bool is_exact) {
    const std::scoped_lock lock(pools_mutex_);
    for (auto pool = pools_.begin(); pool != pools_.end(); ++pool) {
      if (!(*pool)->Accepts(model, inputs) || (is_exact && !(*pool)->has_fixed_sizes())) continue;
      pools_.splice(pools_.begin(), pools_, pool);
      last_found_.reset();
      if (&model == &ModelState::Of(model_)) {
        last_found_.emplace();
        for (const Tensor& input : inputs) last_found_->emplace_back(input.dtype(), input.shape());
      }
      return pools_.front();
    }
    return nullptr;
  }

  // Binding symbols takes longer than a small model, so inputs like the last are spared it.
  std::shared_ptr<RunnerPool> FindAgain(const ModelState& model, absl::Span<const Tensor> inputs) {
    const auto is_like = [](const Tensor& input, const std::pair<DType, Ints>& last) {
      return input.dtype() == last.first && input.shape() == last.second;
    };
    const std::scoped_lock lock(pools_mutex_);
    const bool fits =
        &model == &ModelState::Of(model_) && !pools_.empty() && last_found_ &&
        std::ranges::equal(inputs, *last_found_, is_like) &&
        ExecutableState::Of(pools_.front()->executable()).CheckFixedInputs(inputs).ok();
    return fits ? pools_.front() : nullptr;
  }

  const Model model_;
  const SessionOptions options_;
  std::mutex budget_mutex_;  // Under a budget, runs take turns.
  // Two locks, so that runs of what is compiled go on while one thread compiles.
  std::mutex compile_mutex_;
  std::mutex pools_mutex_;
  std::list<std::shared_ptr<RunnerPool>> pools_;  // The most recently used first.
  // The types of inputs that the first of them has accepted.
  std::optional<std::vector<std::pair<DType, Ints>>> last_found_;
  std::atomic<int> compilations_ = 0;
};

absl::StatusOr<Session> Session::Create(Model model, SessionOptions options) {
  return NoThrow([&]() -> absl::StatusOr<Session> {
    RETURN_IF_ERROR(ModelState::Of(model).CheckOptions(options.compile));
    RETURN_IF_ERROR(CheckThreadCount(options.threads));
    if (options.max_executables < 1) {
      return Invalid("max_executables must be at least 1, but got ", options.max_executables);
    }
    if (options.compile.threads == 0) options.compile.threads = options.threads;
    if (auto& budget = options.compile.memory_budget; budget && budget->threads == 0) {
      budget->threads = options.threads;
    }
    ASSIGN_OR_RETURN(options.compile.device, DeviceOrCpu(options.compile.device));
    ASSIGN_OR_RETURN(options.dump, DumpAsOneGraph(options.dump, *options.compile.device));
    return Session(std::make_unique<Cache>(std::move(model), std::move(options)));
  });
}

Session::Session(std::unique_ptr<Cache> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Model& Session::model() const { return state_->model(); }
absl::Status Session::FlushDump() const { return state_->options().dump->Flush(); }
int Session::compilations() const { return state_->compilations(); }
Session Session::Share() const { return Session(state_->Share()); }

absl::Status Session::Prepare() const {
  return NoThrow([&] { return state_->Prepare(); });
}

absl::StatusOr<std::vector<Tensor>> Session::Run(absl::Span<const Tensor> inputs) const {
  return NoThrow([&]() -> absl::StatusOr<std::vector<Tensor>> {
    std::vector<Tensor> outputs;
    RETURN_IF_ERROR(
        state_->Lend(inputs, [&](Runner& runner) { return RunAndKeep(runner, inputs, outputs); }));
    return outputs;
  });
}

absl::Status Session::Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  return NoThrow([&] {
    return state_->Lend(inputs, [&](Runner& runner) { return runner.Run(inputs, outputs); });
  });
}

absl::StatusOr<State> Session::CreateState() const {
  return NoThrow([&] {
    const CompileOptions& options = state_->options().compile;
    return StateStore::Create(options.device, ModelState::Of(model()).inputs, model().state(),
                              options.dims);
  });
}

absl::StatusOr<TensorMap> Session::Run(const TensorMap& inputs, State& state) const {
  return NoThrow([&]() -> absl::StatusOr<TensorMap> {
    const StateStore& store = StateStore::Of(state);
    RETURN_IF_ERROR(store.CheckLinks(model().state()));
    ASSIGN_OR_RETURN(const auto ordered, store.Order(inputs));
    ASSIGN_OR_RETURN(const auto all, store.Complete(ordered));
    TensorMap outputs;
    RETURN_IF_ERROR(state_->Lend(all, [&](Runner& runner) -> absl::Status {
      ASSIGN_OR_RETURN(outputs, runner.Run(inputs, state));
      return absl::OkStatus();
    }));
    return outputs;
  });
}

absl::StatusOr<TensorMap> Session::Run(const TensorMap& inputs) const {
  return NoThrow([&]() -> absl::StatusOr<TensorMap> {
    const std::optional<ModelState> spread = ModelState::Of(model()).Spread(inputs);
    const ModelState& taking = spread ? *spread : ModelState::Of(model());
    ASSIGN_OR_RETURN(const auto ordered, taking.Order(inputs));
    TensorMap outputs;
    RETURN_IF_ERROR(state_->Lend(taking, ordered, [&](Runner& runner) -> absl::Status {
      ASSIGN_OR_RETURN(outputs, runner.Run(inputs));
      return absl::OkStatus();
    }));
    return outputs;
  });
}

}  // namespace thimble
