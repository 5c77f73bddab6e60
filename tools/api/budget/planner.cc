#include "tools/api/budget/planner.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cpu/cpu_target.h"
#include "ir/io/byte_count.h"
#include "ir/status.h"
#include "passes/lower/lower.h"
#include "passes/lower/pack_weights.h"
#include "passes/memory/split/split.h"
#include "passes/memory/swap/swap.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/devices.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"

namespace thimble {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
// Steps smaller than this cost more in tables than they save.
constexpr int64_t kFinestCpuStep = 2 << 20;
// A device's budget holds no tables, but each step has its launch.
constexpr int64_t kFinestDeviceStep = 64 << 10;
constexpr int kMostDeviceHalvings = 5;
// The heap at the peak of planning, which holds a few plans at once: for each operand of a node
// that computes, and for each node of a recipe.
constexpr int64_t kPlanningBytesPerOperand = 12 << 10;
constexpr int64_t kPlanningBytesPerConstant = 3 << 10;

Machine MachineFor(bool on_cpu, int threads) {
  if (on_cpu) {
    return {.flops_per_second = 50e9 * threads, .stolen_share = 1.0 / threads};
  }
  return {.flops_per_second = 2e12,
          .memory_bytes_per_second = 200e9,
          .read_bytes_per_second = 8e9,
          .write_bytes_per_second = 8e9,
          .stolen_share = 1};
}

// Another instruction set, device or size may want a little more than this one.
int64_t WithSlack(int64_t scratch, int threads) {
  return scratch == 0 ? 0 : scratch + scratch / 8 + threads * (int64_t{16} << 10);
}

int64_t ComputingSteps(const Plan& plan) {
  return std::ranges::count_if(plan.steps, [](const Step& step) {
    return step.kernel != kTransferKernel && step.kernel != kWaitKernel;
  });
}

// Weights that the file does not hold as plain bytes, and what import has computed.
int64_t ConstantsInMemory(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    if (node.op != Op::kConstant) continue;
    const Constant& value = node.attributes.GetConstant("value");
    if (value.source() == nullptr) bytes += ByteSize(value.dtype(), ElementCount(value.shape()));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<BudgetPlanner> BudgetPlanner::Create(Graph graph, const Device& device,
                                                    DimValues bounds, const MemoryBudget& budget,
                                                    LentInputs lent) {
  RETURN_IF_ERROR(CheckBudgetFields(budget));
  RETURN_IF_ERROR(CheckBounded(graph.signature(), bounds));
  RETURN_IF_ERROR(WithContext(CheckRequirements(graph.requirements, bounds),
                              "a memory budget needs bounds that the model accepts together"));
  return BudgetPlanner(std::move(graph), device, std::move(bounds), budget, std::move(lent));
}

BudgetPlanner::BudgetPlanner(Graph graph, const Device& device, DimValues bounds,
                             const MemoryBudget& budget, LentInputs lent)
    : graph_(std::move(graph)),
      device_(&device),
      bounds_(std::move(bounds)),
      budget_(budget),
      lent_(std::move(lent)),
      on_cpu_(&device.target() == &CpuTarget()),
      limits_{kUnlimited} {
  budget_.threads = ThreadsOrCores(budget.threads);
  machine_ = MachineFor(on_cpu_, budget_.threads);
  if (on_cpu_) held_bytes_ = ConstantsInMemory(graph_);
  const int64_t largest = LargestStepBytes(graph_, bounds_);
  const int64_t finest =
      on_cpu_ ? kFinestCpuStep : std::max(kFinestDeviceStep, largest >> kMostDeviceHalvings);
  for (int64_t limit = finest; limit < largest; limit *= 2)
    limits_.insert(limits_.begin() + 1, limit);
}

int64_t BudgetPlanner::CompileBytes(const Graph& graph) const {
  if (!on_cpu_) return 0;
  int64_t bytes = held_bytes_;
  for (const Node& node : graph.nodes()) {
    const bool computes = !graph.value(node.output()).is_constant && !IsView(node.op);
    bytes += computes ? (std::ssize(node.inputs) + 1) * kPlanningBytesPerOperand
                      : kPlanningBytesPerConstant;
  }
  const Plan ports = {std::string(device_->target().name()), graph.signature(), bounds_};
  return bytes + ProcessBytes(ports, budget_);
}

absl::StatusOr<std::optional<BudgetPlanner::Rung>> BudgetPlanner::Make(int64_t limit,
                                                                       int64_t bytes) const {
  const Target& target = device_->target();
  Rung rung;
  Plan& plan = rung.sized.plan;
  int64_t compile_bytes = 0;
  {
    Graph graph = graph_;
    if (limit != kUnlimited)
      RETURN_IF_ERROR(SplitLargeSteps(graph, target, bounds_, limit).status());
    compile_bytes = CompileBytes(graph);
    if (compile_bytes > bytes) return std::nullopt;
    ASSIGN_OR_RETURN(plan, Lower(graph, target));
  }
  plan.bounds = bounds_;
  int64_t lent_bytes = 0;
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::kInput) continue;
    const auto lent = lent_.find(plan.signature.inputs[buffer.index].name);
    if (lent == lent_.end()) continue;
    lent_bytes += BufferBytes(plan, i);
    buffer.is_slow = lent->second && BufferBytes(plan, i) > 0;
  }
  ASSIGN_OR_RETURN(rung.sized.scratch, ScratchOn(*device_, plan, budget_.threads));
  for (int64_t& scratch : rung.sized.scratch)
    scratch = WithSlack(scratch, on_cpu_ ? budget_.threads : 0);
  // Little else is live at the first step.
  if (!plan.steps.empty()) rung.sized.scratch[0] = std::max(rung.sized.scratch[0], least_arena_);
  ASSIGN_OR_RETURN(rung.minimum, MinimumOf(rung.sized));
  rung.least_footprint = rung.minimum.bytes;
  rung.overhead = RunOverhead(plan, budget_) + held_bytes_ - (on_cpu_ ? 0 : lent_bytes);
  int64_t packing = 0;
  for (size_t i = 0; on_cpu_ && i < plan.weights.size(); ++i) {
    packing = std::max(packing, PackingBytes(plan, plan.weights[i], target, kDefaultPackingBytes));
  }
  rung.minimum.bytes =
      std::max(compile_bytes, rung.overhead + std::max(rung.least_footprint, packing));
  return rung;
}

absl::StatusOr<Minimum> BudgetPlanner::Least() const {
  Minimum least = {kUnlimited};
  for (const int64_t limit : limits_) {
    ASSIGN_OR_RETURN(const std::optional<Rung> rung, Make(limit, least.bytes));
    if (!rung) break;
    if (rung->minimum.bytes < least.bytes) least = rung->minimum;
  }
  return least;
}

absl::StatusOr<FittedPlan> BudgetPlanner::Fit(int64_t bytes) const {
  std::optional<FittedPlan> best;
  int setbacks = 0;
  for (const int64_t limit : limits_) {
    ASSIGN_OR_RETURN(const std::optional<Rung> rung, Make(limit, bytes));
    // Steps only grow in number from here on.
    if (!rung) break;
    if (rung->minimum.bytes > bytes) continue;
    const int64_t room = bytes - rung->overhead;
    ASSIGN_OR_RETURN(Plan plan, FitPlan(rung->sized, room, machine_));
    const double seconds = ForecastRun(plan, machine_).seconds();
    const bool is_roomy = 3 * rung->least_footprint <= room;
    if (best && seconds >= best->seconds) {
      // One split can be unlucky in its placement.
      if (is_roomy || ++setbacks == 2) break;
      continue;
    }
    const bool is_unchanged = plan.steps.size() == rung->sized.plan.steps.size();
    const int64_t recomputed = ComputingSteps(plan) - ComputingSteps(rung->sized.plan);
    best = {std::move(plan), rung->overhead, recomputed, seconds};
    // Smaller steps help only while transfers lack the room to run ahead.
    if (is_unchanged || is_roomy) break;
  }
  if (!best) {
    ASSIGN_OR_RETURN(const Minimum least, Least());
    const std::string step = Describe(least.set_by);
    return absl::ResourceExhaustedError(absl::StrCat(
        "a memory budget of ", ExactBytes(bytes), " is below the minimum of ",
        ExactBytes(least.bytes), step.empty() ? "" : ", which is set by the step for ", step));
  }
  best->plan.budget->bytes = bytes;
  best->plan.budget->threads = budget_.threads;
  return *std::move(best);
}

absl::StatusOr<BudgetPlanner> PlannerFor(Graph graph, const Device& device,
                                         const CompileOptions& options, LentInputs lent) {
  if (options.swap) RETURN_IF_ERROR(InsertSwaps(graph, *options.swap).status());
  DimValues bounds = RemainingBounds(graph.signature(), options.max_dims);
  return BudgetPlanner::Create(std::move(graph), device, std::move(bounds),
                               options.memory_budget.value_or(MemoryBudget()), std::move(lent));
}

}  // namespace thimble
