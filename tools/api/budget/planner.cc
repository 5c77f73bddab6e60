#include "tools/api/budget/planner.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "backends/arena.h"
#include "backends/cpu/cpu_target.h"
#include "ir/control.h"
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
// No finer split is tried for a plan that loses less than this.
constexpr double kNegligibleSlowdown = 1.01;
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
          .stolen_share = 0.1};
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
  RETURN_IF_ERROR(RefuseControl(graph, "a memory budget"));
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

absl::StatusOr<SizedPlan> BudgetPlanner::Size(Plan plan) const {
  const int64_t alignment = SlotAlignment(on_cpu_);
  ASSIGN_OR_RETURN(std::vector<Ints> scratch, ScratchOn(*device_, plan, budget_.threads));
  // Little else is live at the first step.
  for (size_t i = 0; !scratch.empty() && i < scratch[0].size(); ++i) {
    scratch[0][i] = std::max(scratch[0][i], least_arena_);
  }
  const int64_t block = std::max(device_->memory().max_block_bytes / alignment, int64_t{1});
  return SizedPlan{std::move(plan), std::move(scratch), alignment, block * alignment};
}

absl::StatusOr<std::shared_ptr<const BudgetPlanner::Rung>> BudgetPlanner::Make(
    int64_t limit, int64_t bytes) const {
  const Target& target = device_->target();
  Plan plan;
  int64_t compile_bytes = 0;
  {
    Graph graph = graph_;
    if (limit != kUnlimited)
      RETURN_IF_ERROR(SplitLargeSteps(graph, target, bounds_, limit).status());
    compile_bytes = CompileBytes(graph);
    if (compile_bytes > bytes) return nullptr;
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
  const int64_t overhead = RunOverhead(plan, budget_) + held_bytes_ - (on_cpu_ ? 0 : lent_bytes);
  int64_t packing = 0;
  for (size_t i = 0; on_cpu_ && i < plan.weights.size(); ++i) {
    packing = std::max(packing, PackingBytes(plan, plan.weights[i], target, kDefaultPackingBytes));
  }
  ASSIGN_OR_RETURN(SizedPlan sized, Size(std::move(plan)));
  ASSIGN_OR_RETURN(Fitter fitter, Fitter::Create(std::move(sized), machine_));
  Minimum minimum = fitter.minimum();
  minimum.bytes = std::max(compile_bytes, overhead + std::max(minimum.bytes, packing));
  // If the finest split leaves a tensor too large for the device, the device says so.
  if (limit != limits_.back() && fitter.largest_slot_bytes() > device_->memory().max_block_bytes) {
    minimum.bytes = kUnlimited;
  }
  return std::make_shared<const Rung>(
      Rung{std::move(fitter), compile_bytes, overhead, std::move(minimum)});
}

absl::StatusOr<std::shared_ptr<const BudgetPlanner::Rung>> BudgetPlanner::RungAt(size_t index,
                                                                                 int64_t bytes) {
  if (kept_.empty()) return Make(limits_[index], bytes);
  if (kept_[index] == nullptr) {
    ASSIGN_OR_RETURN(kept_[index], Make(limits_[index], bytes));
  }
  return kept_[index] != nullptr && kept_[index]->compile_bytes <= bytes ? kept_[index] : nullptr;
}

absl::StatusOr<Minimum> BudgetPlanner::Least() {
  Minimum least = {kUnlimited};
  for (size_t i = 0; i < limits_.size(); ++i) {
    ASSIGN_OR_RETURN(const auto rung, RungAt(i, least.bytes));
    if (rung == nullptr) break;
    if (rung->minimum.bytes < least.bytes) least = rung->minimum;
  }
  return least;
}

absl::StatusOr<BudgetPlanner::Choice> BudgetPlanner::Choose(int64_t bytes) {
  std::optional<Choice> best;
  int setbacks = 0;
  for (size_t i = 0; i < limits_.size(); ++i) {
    ASSIGN_OR_RETURN(const auto rung, RungAt(i, bytes));
    // Steps only grow in number from here on.
    if (rung == nullptr) break;
    if (rung->minimum.bytes > bytes || rung->minimum.bytes == kUnlimited) continue;
    const Fitter& fitter = rung->fitter;
    const int64_t room = bytes - rung->overhead;
    ASSIGN_OR_RETURN(Arrangement arrangement, fitter.Arrange(room));
    const bool is_roomy = fitter.fast_step_bytes() <= room / 3;
    if (best && arrangement.seconds >= best->arrangement.seconds) {
      // One split can be unlucky in its placement.
      if (is_roomy || ++setbacks == 2) break;
      continue;
    }
    const bool is_unhindered = arrangement.seconds <= fitter.free_seconds() * kNegligibleSlowdown;
    best = {rung, std::move(arrangement)};
    // Smaller steps help only while transfers lack the room to run ahead.
    if (is_unhindered || is_roomy) break;
  }
  if (best) return *std::move(best);
  ASSIGN_OR_RETURN(const Minimum least, Least());
  const std::string step = Describe(least.set_by);
  return absl::ResourceExhaustedError(absl::StrCat(
      "a memory budget of ", ExactBytes(bytes), " is below the minimum of ",
      ExactBytes(least.bytes), step.empty() ? "" : ", which is set by the step for ", step));
}

absl::StatusOr<Estimate> BudgetPlanner::EstimateFor(int64_t bytes) {
  ASSIGN_OR_RETURN(const Choice choice, Choose(bytes));
  return Estimate{choice.rung->overhead + choice.arrangement.bytes, choice.arrangement.seconds};
}

absl::StatusOr<FittedPlan> BudgetPlanner::Fit(int64_t bytes) {
  ASSIGN_OR_RETURN(const Choice choice, Choose(bytes));
  const auto& [rung, arrangement] = choice;
  FittedPlan fitted = {rung->fitter.Write(arrangement), rung->overhead,
                       arrangement.timeline.step_count() - std::ssize(rung->fitter.plan().steps),
                       arrangement.seconds};
  fitted.plan.budget->bytes = bytes;
  fitted.plan.budget->threads = budget_.threads;
  return fitted;
}

absl::StatusOr<BudgetPlanner> PlannerFor(Graph graph, const Device& device,
                                         const CompileOptions& options, LentInputs lent) {
  if (options.swap) RETURN_IF_ERROR(InsertSwaps(graph, *options.swap).status());
  DimValues bounds = RemainingBounds(graph.signature(), options.max_dims);
  return BudgetPlanner::Create(std::move(graph), device, std::move(bounds),
                               options.memory_budget.value_or(MemoryBudget()), std::move(lent));
}

}  // namespace thimble
