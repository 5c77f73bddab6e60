#include "tools/cli/run.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <limits>

#include "exporter/paths.h"
#include "ir/io/atomic_file.h"
#include "ir/io/spill_file.h"
#include "ir/status.h"
#include "thimble/dump.h"
#include "thimble/npy.h"
#include "thimble/remote.h"
#include "tools/cli/process.h"

namespace thimble {
namespace {

using Outputs = std::vector<std::pair<std::string, Tensor>>;

class TimedRunner {
 public:
  TimedRunner(const RunRequest& request, Executable executable, Runner runner)
      : request_(request), executable_(std::move(executable)), runner_(std::move(runner)) {}

  // Runs once and then `repeat` times. The next call overwrites the results.
  absl::StatusOr<Outputs> Run(const TensorMap& named) {
    ASSIGN_OR_RETURN(const auto inputs, OrderInputs(executable_.inputs(), named));
    absl::Span<const Tensor> results;
    int turn = 0;
    double left_ms = 0;  // Of this turn.
    for (int run = 0; run <= request_.repeat; ++run) {
      if (run > 0 && left_ms <= 0) {
        if (turn++ == request_.turns) break;
        if (request_.turns > 1) std::raise(SIGSTOP);
        if (request_.turns > 1 || times_.size() == 1) RETURN_IF_ERROR(WarmUp(inputs));
        left_ms = request_.time_limit.value_or(std::numeric_limits<double>::infinity()) * 1e3 /
                  request_.turns;
      }
      // The first run is cold, so it counts only if it is the only one.
      if (times_.size() <= 1) runner_.SetProfiling(request_.profile);
      const double start = ProcessMilliseconds();
      ASSIGN_OR_RETURN(results, runner_.Run(inputs));
      times_.push_back(ProcessMilliseconds() - start);
      left_ms -= times_.back();
    }
    Outputs outputs;
    outputs.reserve(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      outputs.emplace_back(executable_.outputs()[i].name, results[i]);
    }
    return outputs;
  }

  void Report(RunReport& report) && {
    report.threads = runner_.threads();
    report.first_run_ms = times_.front();
    report.later_runs = std::ssize(times_) - 1;
    if (times_.size() > 1) times_.erase(times_.begin());
    if (request_.time_limit) report.samples_ms = times_;
    std::ranges::sort(times_);
    report.min_ms = times_.front();
    report.median_ms = (times_[(times_.size() - 1) / 2] + times_[times_.size() / 2]) / 2;
    if (request_.profile) report.profile = runner_.Profile();
    report.host_steps = runner_.host_steps();
    report.planned_bytes = runner_.planned_bytes();
  }

 private:
  absl::Status WarmUp(absl::Span<const Tensor> inputs) {
    const double end = ProcessMilliseconds() + request_.warmup * 1e3;
    while (ProcessMilliseconds() < end) RETURN_IF_ERROR(runner_.Run(inputs).status());
    return absl::OkStatus();
  }

  const RunRequest& request_;
  Executable executable_;
  Runner runner_;
  std::vector<double> times_;
};

// Copies the outputs of item `index` into `stacked`, which the first item creates.
absl::Status Stack(const Outputs& outputs, int64_t index, int64_t count, Outputs& stacked) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, tensor] = outputs[i];
    Ints shape = tensor.shape();
    shape.insert(shape.begin(), count);
    if (index == 0) {
      ASSIGN_OR_RETURN(Tensor all, Tensor::Zeros(tensor.dtype(), shape));
      stacked.emplace_back(name, std::move(all));
    }
    Tensor& all = stacked[i].second;
    if (all.shape() != shape) {
      return Invalid("cannot stack output '", name, "': it is ", ToString(tensor.shape()),
                     ", but was ", ToString(absl::MakeConstSpan(all.shape()).subspan(1)));
    }
    std::copy_n(tensor.data(), tensor.byte_size(), all.data() + index * tensor.byte_size());
  }
  return absl::OkStatus();
}

// `inputs` start out with the dataset's first item, and receive each later one.
absl::StatusOr<Outputs> RunItems(const RunRequest& request, DatasetReader& dataset,
                                 TensorMap inputs, TimedRunner& runner) {
  Outputs stacked;
  for (int64_t index = 0;; ++index) {
    const std::string context = absl::StrCat(*request.dataset, ": item ", index);
    ASSIGN_OR_RETURN(Outputs outputs, WithContext(runner.Run(inputs), context));
    if (request.output) {
      RETURN_IF_ERROR(WithContext(Stack(outputs, index, dataset.count(), stacked), context));
    }
    ASSIGN_OR_RETURN(std::optional<TensorMap> item, dataset.Next());
    if (!item) return request.output ? std::move(stacked) : std::move(outputs);
    for (auto& [name, tensor] : *item) inputs[name] = std::move(tensor);
  }
}

// Adds a bound for each dimension that differs between the items, and has none.
DimValues BoundVaryingDims(absl::Span<const ModelPort> ports, const DatasetReader& dataset,
                           DimValues max_dims) {
  for (const DatasetInput& input : dataset.inputs()) {
    const auto* port = std::ranges::find(ports, input.name, &ModelPort::name);
    if (port == ports.end() || !port->type || port->type->shape.size() != input.largest.size()) {
      continue;
    }
    for (size_t axis = 0; axis < input.largest.size(); ++axis) {
      const auto symbol = port->type->shape[axis].symbol();
      if (symbol && input.smallest[axis] != input.largest[axis]) {
        max_dims.emplace(*symbol, input.largest[axis]);
      }
    }
  }
  return max_dims;
}

// An export is not compiled again, so --dim and --max-dim can only be checked.
absl::Status CheckDims(const Executable& executable, const TensorMap& named,
                       const InputRequest& request) {
  ASSIGN_OR_RETURN(const auto inputs, OrderInputs(executable.inputs(), named));
  const Signature signature = {{executable.inputs().begin(), executable.inputs().end()}};
  ASSIGN_OR_RETURN(DimValues sizes, BindSymbols(signature, inputs));
  sizes.insert(executable.dims().begin(), executable.dims().end());
  for (const DimValues* given : {&request.dims, &request.max_dims}) {
    const bool is_bound = given == &request.max_dims;
    for (const auto& [name, value] : *given) {
      const auto size = sizes.find(name);
      if (size == sizes.end()) return Invalid("there is no dimension '", name, "'");
      if (is_bound ? size->second > value : size->second != value) {
        return Invalid("dimension '", name, "' is ", size->second, ", but ",
                       is_bound ? "--max-dim" : "--dim", " says ", value);
      }
    }
  }
  return absl::OkStatus();
}

std::string DescribeOpenCl(const std::shared_ptr<const Device>& device) {
  const absl::StatusOr<RemoteContext> context = RemoteContext::Of(device);
  return context.ok() ? context->description() : "";
}

}  // namespace

absl::StatusOr<MemoryBudget> BudgetOf(const RunRequest& request) {
  MemoryBudget budget = {request.memory_budget.value_or(0), request.threads, true};
  if (!request.dataset) return budget;
  ASSIGN_OR_RETURN(const DatasetReader dataset, DatasetReader::Open(*request.dataset));
  budget.input_sets += dataset.most_items_held();
  if (request.output) budget.output_sets = dataset.count();
  return budget;
}

absl::StatusOr<std::shared_ptr<Dumper>> OpenDumper(const std::optional<std::string>& config) {
  return config ? Dumper::Open(*config) : Dumper::FromEnvironment();
}

absl::Status CheckSpillDir(const std::optional<std::string>& folder) {
  if (!folder) return absl::OkStatus();
  RETURN_IF_ERROR(SpillFile::Create(*folder, 0).status());
  if (IsInMemory(*folder)) {
    std::fprintf(stderr, "warning: %s is in memory, so what is spilled there still takes memory\n",
                 folder->c_str());
  }
  return absl::OkStatus();
}

absl::StatusOr<FirstInputs> ReadFirstInputs(const RunRequest& request,
                                            absl::Span<const ModelPort> ports) {
  FirstInputs first = {.max_dims = request.inputs.max_dims};
  std::optional<TensorMap> item;
  if (request.dataset) {
    ASSIGN_OR_RETURN(first.dataset, DatasetReader::Open(*request.dataset));
    ASSIGN_OR_RETURN(item, first.dataset->Next());
    first.max_dims = BoundVaryingDims(ports, *first.dataset, std::move(first.max_dims));
  }
  ASSIGN_OR_RETURN(first.inputs, GatherInputs(ports, request.inputs, item.value_or(TensorMap())));
  return first;
}

absl::StatusOr<RunReport> RunOn(const std::shared_ptr<const Device>& device,
                                const RunRequest& request, absl::Span<const ModelPort> ports,
                                MakeExecutable make) {
  // Finds a path that cannot be written before the work, not after it.
  if (request.output) {
    RETURN_IF_ERROR(CheckOutputIsNoSource(
        *request.output,
        {request.model, request.weights, request.dataset, request.inputs.archive}));
    RETURN_IF_ERROR(AtomicFile::Create(*request.output).status());
  }
  RETURN_IF_ERROR(CheckSpillDir(request.spill_dir));
  ASSIGN_OR_RETURN(const auto dump, OpenDumper(request.dump));
  ASSIGN_OR_RETURN(FirstInputs first, ReadFirstInputs(request, ports));
  auto& [inputs, max_dims, dataset] = first;
  ASSIGN_OR_RETURN(const Executable executable, make(inputs, max_dims));
  ASSIGN_OR_RETURN(
      Runner runner,
      WithContext(Runner::Create(executable, {device, request.threads, dump}), request.model));

  RunReport report = {
      .device = request.device, .load_ms = ProcessMilliseconds(), .repeats = request.repeat};
  report.device_description = DescribeOpenCl(device);
  TimedRunner timed(request, executable, std::move(runner));
  if (dataset) {
    report.items = dataset->count();
    ASSIGN_OR_RETURN(report.outputs, RunItems(request, *dataset, std::move(inputs), timed));
  } else {
    ASSIGN_OR_RETURN(report.outputs, WithContext(timed.Run(inputs), request.model));
  }
  RETURN_IF_ERROR(dump->Flush());
  if (request.output) {
    RETURN_IF_ERROR(WriteNpz(*request.output, {report.outputs.begin(), report.outputs.end()}));
    report.outputs_saved = true;
  }
  std::move(timed).Report(report);
  report.peak_rss_bytes = PeakResidentBytes();
  return report;
}

absl::StatusOr<RunReport> RunExport(const RunRequest& request) {
  if (request.model.ends_with(".onnx") && !IsExport(request.model)) {
    return Invalid(request.model, ": an exported executable was expected; make one with ",
                   "`thimble compile`");
  }
  if (request.swap) return Invalid(request.model, ": is compiled, and so are its swaps");
  ASSIGN_OR_RETURN(const auto device, OpenDevice(request.device));
  LoadOptions options = {request.weights.value_or(""), request.verify, device};
  options.spill_dir = request.spill_dir.value_or("");
  if (request.memory_budget) {
    ASSIGN_OR_RETURN(options.memory_budget, BudgetOf(request));
  }
  ASSIGN_OR_RETURN(const Executable executable, Executable::Load(request.model, options));
  std::vector<ModelPort> ports;
  for (const auto& [name, type] : executable.inputs()) ports.push_back({name, type});
  // Inputs that are made up then reach the bounds, as they do with --max-dim.
  RunRequest bounded = request;
  bounded.inputs.default_dims = executable.max_dims();
  return RunOn(
      device, bounded, ports,
      [&](const TensorMap& inputs, const DimValues&) -> absl::StatusOr<Executable> {
        RETURN_IF_ERROR(WithContext(CheckDims(executable, inputs, request.inputs), request.model));
        return executable;
      });
}

}  // namespace thimble
