#include "tools/api/debug/check.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "backends/executor.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "passes/pipeline.h"
#include "tools/api/debug/difference.h"
#include "tools/api/debug/judge.h"
#include "tools/api/debug/reproducer.h"
#include "tools/api/debug/watcher.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

// One run of one graph, and what it shows.
class Inspection {
 public:
  // All must outlive it. The options must name a device.
  Inspection(const Problem& problem, const CheckOptions& options, const std::vector<Stage>& stages)
      : problem_(problem), options_(options), stages_(stages) {}

  absl::StatusOr<CheckReport> Run() {
    values_.inputs = problem_.inputs;
    ASSIGN_OR_RETURN(values_.dims, BindSymbols(problem_.graph.signature(), problem_.inputs));
    ASSIGN_OR_RETURN(const ExecutableState compiled, Compile());
    const Plan& plan = compiled.program->plan;
    ASSIGN_OR_RETURN(std::vector<StepRule> rules, CheckPlan(plan, target()));
    Watcher watcher(plan, std::move(rules), options_.tolerance);
    const absl::StatusOr<std::vector<Tensor>> outputs = Execute(compiled, watcher);
    values_.named = watcher.named();

    CheckReport report = {.steps = watcher.steps()};
    const absl::Status judged =
        JudgeTensors(watcher, outputs.value_or(std::vector<Tensor>()), report.tensors);
    const std::optional<FaultyStep>& step = watcher.first_fault();
    if (step && (!suspect_ || step->sightings <= suspect_->order)) {
      report.first_divergence = Fault{Fault::Cause::kKernel, step->row};
      faulty_step_ = step->problem;
    } else if (suspect_) {
      ASSIGN_OR_RETURN(report.first_divergence, Blame(*suspect_));
    } else {
      // After a fault, an error such as an index out of range is only its consequence.
      RETURN_IF_ERROR(outputs.status());
      RETURN_IF_ERROR(judged);
    }
    return report;
  }

  // Smaller graphs that may show the fault that Run has found, with the smallest first.
  std::vector<Problem> Candidates() const {
    std::vector<Problem> candidates;
    if (faulty_step_) candidates.push_back(*faulty_step_);
    if (!suspect_) return candidates;
    Cutter cutter(problem_.graph, values_);
    size_t size = 0;
    const auto add = [&](absl::StatusOr<Problem> cut) {
      if (!cut.ok()) return;
      const size_t before =
          std::exchange(size, cut->graph.nodes().size() + cut->graph.outputs.size());
      if (size != before) candidates.push_back(*std::move(cut));
    };
    add(cutter.Cut(suspect_->tensor));
    for (const int depth : {0, 1, 3, 9}) add(cutter.CutWithContext(suspect_->tensor, depth));
    return candidates;
  }

 private:
  // The first tensor that does not follow from those before it.
  struct Suspect {
    TensorRef tensor;
    ComparedTensor row;
    size_t order;
  };

  const Target& target() const { return options_.compile.device->target(); }

  absl::StatusOr<ExecutableState> Compile() const {
    CompileOptions options = options_.compile;
    options.max_dims.insert(values_.dims.begin(), values_.dims.end());
    Graph graph = problem_.graph;
    for (const Stage& stage : stages_) RETURN_IF_ERROR(stage.run(graph, target()));
    ASSIGN_OR_RETURN(Plan plan, LowerWithin(std::move(graph), *options.device, options));
    return PackPlan(std::move(plan), options.device, options.spill_dir);
  }

  absl::StatusOr<std::vector<Tensor>> Execute(const ExecutableState& compiled, Watcher& watcher) {
    int threads = ThreadsOrCores(options_.threads);
    const std::optional<Budget>& budget = compiled.program->plan.budget;
    if (budget && options_.threads == 0) threads = std::min(threads, budget->threads);
    ASSIGN_OR_RETURN(const auto executor,
                     Executor::Create(compiled.program, *options_.compile.device, threads));
    executor->SetObserver(&watcher);
    // A run writes over the inputs that are state.
    ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, CopyTensors(problem_.inputs));
    const absl::StatusOr<absl::Span<const Tensor>> outputs = executor->Run(inputs);
    values_.dims.insert(executor->dims().begin(), executor->dims().end());
    if (!outputs.ok()) return outputs.status();
    return CopyTensors(*outputs);
  }

  absl::Status JudgeTensors(const Watcher& watcher, absl::Span<const Tensor> outputs,
                            std::vector<ComparedTensor>& rows) {
    const Graph& graph = problem_.graph;
    Cutter cutter(graph, values_);
    const auto judge = [&](const TensorRef& tensor, Sighting seen, size_t order) -> absl::Status {
      ASSIGN_OR_RETURN(const Problem cut, cutter.Cut(tensor));
      ASSIGN_OR_RETURN(seen.row.difference, Judge(cut, seen.value, options_.tolerance));
      // A kernel that merely reads the tensor is not where to look.
      const Node* producer = graph.producer(cutter.Find(tensor));
      if (producer != nullptr &&
          (seen.row.nodes.empty() || seen.row.kind == ComparedTensor::Kind::kInput)) {
        seen.row = {.name = seen.row.name,
                    .type = seen.row.type,
                    .nodes = producer->origins,
                    .difference = seen.row.difference};
      }
      if (!seen.row.difference.agrees && !suspect_) suspect_ = Suspect{tensor, seen.row, order};
      rows.push_back(std::move(seen.row));
      return absl::OkStatus();
    };

    absl::flat_hash_set<ValueId> judged;
    const std::vector<Sighting>& sightings = watcher.sightings();
    for (size_t i = 0; i < sightings.size(); ++i) {
      const TensorRef tensor = {sightings[i].row.name};
      const ValueId value = cutter.Find(tensor);
      if (value == kNoValue || graph.producer(value) == nullptr || !judged.insert(value).second) {
        continue;
      }
      RETURN_IF_ERROR(judge(tensor, sightings[i], i));
    }
    // An output may have been overwritten since it was seen.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, value] = graph.outputs[i];
      const auto seen = values_.named.find(name);
      if (seen != values_.named.end() && seen->second == outputs[i] &&
          cutter.Find({name}) == value && judged.contains(value)) {
        continue;
      }
      RETURN_IF_ERROR(judge({name, /*is_output=*/true},
                            {{.name = name, .type = outputs[i].type()}, outputs[i]},
                            sightings.size()));
    }
    return absl::OkStatus();
  }

  // Evaluates just that tensor after each pass, always from the real values before it.
  absl::StatusOr<Fault> Blame(const Suspect& suspect) const {
    ASSIGN_OR_RETURN(const Problem original, Cutter(problem_.graph, values_).Cut(suspect.tensor));
    Graph graph = problem_.graph;
    Tensor agreed;
    for (int number = 1; number <= std::ssize(stages_); ++number) {
      const Stage& stage = stages_[number - 1];
      Fault fault = {Fault::Cause::kPass, suspect.row, stage.name, number};
      RETURN_IF_ERROR(stage.run(graph, target()));
      ASSIGN_OR_RETURN(const Problem cut, Cutter(graph, values_).Cut(suspect.tensor));
      const absl::StatusOr<std::vector<Tensor>> results = Evaluate(cut.graph, cut.inputs);
      if (absl::IsResourceExhausted(results.status())) return results.status();
      if (!results.ok()) return fault;
      if (number > 1 && results->front() == agreed) continue;
      ASSIGN_OR_RETURN(const Difference difference,
                       Judge(original, results->front(), options_.tolerance));
      if (!difference.agrees) return fault;
      agreed = results->front();
    }
    return Fault{Fault::Cause::kLowering, suspect.row};
  }

  const Problem& problem_;
  const CheckOptions& options_;
  const std::vector<Stage>& stages_;
  RunValues values_;
  std::optional<Suspect> suspect_;
  std::optional<Problem> faulty_step_;
};

bool AreSameFault(const Fault& a, const Fault& b) {
  return a.cause == b.cause && a.pass == b.pass &&
         (a.cause != Fault::Cause::kKernel || a.tensor.kernel == b.tensor.kernel);
}

// The first candidate that shows `fault` when it is checked by itself, or else the whole.
Problem Shrink(const Problem& whole, std::vector<Problem> candidates, const Fault& fault,
               const CheckOptions& options, const std::vector<Stage>& stages) {
  for (Problem& candidate : candidates) {
    const absl::StatusOr<CheckReport> report = Inspection(candidate, options, stages).Run();
    if (report.ok() && report->first_divergence && AreSameFault(*report->first_divergence, fault)) {
      return std::move(candidate);
    }
  }
  return whole;
}

}  // namespace

std::vector<Stage> DefaultStages() {
  std::vector<Stage> stages;
  for (const std::string& name : DefaultPipeline()) {
    stages.push_back({name, [name](Graph& graph, const Target& target) {
                        return RunPasses(graph, target, {name});
                      }});
  }
  return stages;
}

absl::StatusOr<CheckReport> CheckProblem(const Problem& problem, const CheckOptions& given,
                                         const std::vector<Stage>& stages) {
  RETURN_IF_ERROR(CheckThreadCount(given.threads));
  RETURN_IF_ERROR(CheckTolerance(given.tolerance));
  CheckOptions options = given;
  ASSIGN_OR_RETURN(options.compile.device, DeviceOrCpu(given.compile.device));
  Inspection inspection(problem, options, stages);
  ASSIGN_OR_RETURN(CheckReport report, inspection.Run());
  if (!report.first_divergence || options.reproducer.empty()) return report;

  Fault& fault = *report.first_divergence;
  Problem small = Shrink(problem, inspection.Candidates(), fault, options, stages);
  fault.reproducer_nodes = std::ranges::count_if(small.graph.nodes(), [&](const Node& node) {
    return !small.graph.value(node.output()).is_constant && !IsView(node.op);
  });
  const absl::StatusOr<std::string> folder = WriteReproducer(std::move(small), options.reproducer);
  fault.reproducer = folder.value_or("");
  fault.reproducer_error = folder.status();
  return report;
}

absl::StatusOr<CheckReport> Check(const Model& model, const TensorMap& inputs,
                                  const CheckOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<CheckReport> {
    const ModelState& state = ModelState::Of(model);
    ASSIGN_OR_RETURN(SpecialGraph special, ImportFor(state, inputs, options.compile));
    ASSIGN_OR_RETURN(const std::vector<Tensor> ordered,
                     OrderInputs(special.graph.signature().inputs, inputs));
    ASSIGN_OR_RETURN(std::vector<Tensor> plain, CopyTensors(ordered));
    return WithContext(
        CheckProblem({std::move(special.graph), std::move(plain)}, options, DefaultStages()),
        state.name);
  });
}

absl::StatusOr<CheckReport> CheckReproducer(const std::string& folder,
                                            const CheckOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<CheckReport> {
    ASSIGN_OR_RETURN(const Problem problem, ReadReproducer(folder));
    return WithContext(CheckProblem(problem, options, DefaultStages()), folder);
  });
}

std::string_view Name(Fault::Cause cause) {
  if (cause == Fault::Cause::kKernel) return "kernel";
  return cause == Fault::Cause::kPass ? "pass" : "lowering";
}

}  // namespace thimble
