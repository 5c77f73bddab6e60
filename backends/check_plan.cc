#include "backends/check_plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "backends/check_budget.h"
#include "backends/steering.h"
#include "ir/state.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr int64_t kWeightAlignment = 64;

// The others become views, copies, collectives and transfers, so no target is asked about them.
constexpr bool HasKernel(Op op) {
  return op != Op::kConstant && (op < Op::kReshape || op > Op::kUnfold) &&
         (op < Op::kAllReduce || op > Op::kResult);
}

template <typename T>
bool IsIndex(int index, const std::vector<T>& items) {
  return index >= 0 && index < std::ssize(items);
}

bool IsAdmitted(Access access, const Operand& operand) {
  if (access == Access::kStrided || ElementCount(operand.shape) == 0) return true;
  int64_t dense = 1;
  for (int axis = operand.rank() - 1; axis >= 0; --axis) {
    if (operand.shape[axis] != 1 && operand.strides[axis] != dense) return false;
    if (access == Access::kRows) break;
    dense *= operand.shape[axis];
  }
  return true;
}

// For each buffer that a weight is streamed into, which weight that is.
using StreamedWeights = std::map<int, int>;

StreamedWeights FindStreamedWeights(const Plan& plan) {
  StreamedWeights streamed;
  for (const Step& step : plan.steps) {
    if (step.kernel != kTransferKernel || step.inputs.size() != 1 || step.outputs.size() != 1 ||
        !IsIndex(step.inputs[0].buffer, plan.buffers) ||
        !IsIndex(step.outputs[0].buffer, plan.buffers)) {
      continue;
    }
    const Buffer& source = plan.buffers[step.inputs[0].buffer];
    if (source.kind == Buffer::Kind::kWeight &&
        source.bytes == plan.buffers[step.outputs[0].buffer].bytes) {
      streamed[step.outputs[0].buffer] = source.index;
    }
  }
  return streamed;
}

// Null unless the view is of a weight that the target has rearranged, in memory.
const PlanWeight* PackedWeight(const Plan& plan, const StreamedWeights& streamed,
                               const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  const auto found = streamed.find(view.buffer);
  if (buffer.is_slow || (buffer.kind != Buffer::Kind::kWeight && found == streamed.end())) {
    return nullptr;
  }
  const PlanWeight& weight = plan.weights[found != streamed.end() ? found->second : buffer.index];
  return weight.packing.format.empty() ? nullptr : &weight;
}

class PlanChecker {
 public:
  PlanChecker(const Plan& plan, const Target& target)
      : plan_(plan), target_(target), streamed_(FindStreamedWeights(plan)) {}

  absl::StatusOr<std::vector<StepRule>> Run() && {
    RETURN_IF_ERROR(CheckSignature());
    RETURN_IF_ERROR(CheckWeights());
    RETURN_IF_ERROR(CheckBuffers());
    std::vector<StepRule> rules;
    for (int i = 0; i < std::ssize(plan_.steps); ++i) {
      absl::StatusOr<StepRule> rule = CheckStep(i);
      if (!rule.ok()) return WithContext(rule.status(), absl::StrCat("step ", i));
      rules.push_back(*std::move(rule));
    }
    if (!in_flight_.empty()) return Invalid("nothing waits for an all_reduce or a transfer");
    RETURN_IF_ERROR(CheckSteering(plan_));
    RETURN_IF_ERROR(CheckBudget(plan_));
    for (const PlanWeight& weight : plan_.weights) {
      if (!weight.packing.format.empty() && !checked_packings_.contains(&weight)) {
        return Invalid("no kernel reads a weight that is packed as '", weight.packing.format, "'");
      }
    }
    for (const std::string& symbol : used_) {
      if (!symbols_.contains(symbol)) return Invalid("no input has the size '", symbol, "'");
    }
    return rules;
  }

 private:
  void Use(absl::Span<const Dim> dims) {
    for (const Dim& dim : dims) dim.CollectSymbols(used_);
  }

  absl::Status CheckSignature() {
    for (const auto* ports : {&plan_.signature.inputs, &plan_.signature.outputs}) {
      for (const TensorInfo& port : *ports) {
        RETURN_IF_ERROR(CheckShape(port.type.shape));
        Use(port.type.shape);
      }
    }
    for (const TensorInfo& input : plan_.signature.inputs) {
      for (const Dim& dim : input.type.shape) {
        if (const auto symbol = dim.symbol()) symbols_.emplace(*symbol);
      }
    }
    symbols_.insert(plan_.signature.run_symbols.begin(), plan_.signature.run_symbols.end());
    for (const Requirement& requirement : plan_.signature.requirements) {
      Use({requirement.a, requirement.b});
    }
    for (const auto& [symbol, bound] : plan_.bounds) {
      if (bound < 0 || bound > kMaxSymbolValue) {
        return Invalid("the bound of '", symbol, "' is out of range");
      }
      used_.insert(symbol);
    }
    return CheckStateLinks(plan_.signature);
  }

  absl::Status CheckWeights() const {
    int64_t end = 0;
    for (const PlanWeight& weight : plan_.weights) {
      if (weight.offset < end || weight.offset > plan_.weight_bytes ||
          weight.offset % kWeightAlignment != 0 || weight.bytes < 0 ||
          weight.bytes > plan_.weight_bytes - weight.offset) {
        return Invalid("a weight has an impossible place");
      }
      end = weight.offset + weight.bytes;
    }
    if (plan_.weight_bytes < end || plan_.weight_bytes - end >= kWeightAlignment) {
      return Invalid("the weights do not fill their block");
    }
    return absl::OkStatus();
  }

  absl::Status CheckBuffers() {
    const int64_t end = std::ssize(plan_.steps);
    std::vector<int> holders(plan_.signature.outputs.size());
    for (const StateLink& link : plan_.signature.state) {
      if (UpdateOf(plan_, link).kind == StateUpdate::Kind::kReplace) continue;
      state_inputs_.insert(link.input);
      ++holders[link.output];
    }
    for (const Buffer& buffer : plan_.buffers) {
      Use({buffer.bytes});
      bool valid = buffer.first_step >= 0 && buffer.first_step <= end && buffer.last_step >= 0 &&
                   buffer.last_step <= end;
      if (buffer.kind == Buffer::Kind::kInput) {
        valid = valid && IsIndex(buffer.index, plan_.signature.inputs);
      } else if (buffer.kind == Buffer::Kind::kWeight) {
        valid = valid && IsIndex(buffer.index, plan_.weights) &&
                buffer.bytes == plan_.weights[buffer.index].bytes;
      } else if (buffer.kind == Buffer::Kind::kOutput) {
        valid = valid && IsIndex(buffer.index, holders) && buffer.last_step == end;
        if (valid) ++holders[buffer.index];
      }
      if (buffer.is_slow && buffer.kind != Buffer::Kind::kTemporary) {
        valid = valid && plan_.budget && buffer.kind != Buffer::Kind::kOutput;
      }
      if (!valid) return Invalid("a buffer has an impossible index, size or lifetime");
    }
    if (std::ranges::count(holders, 1) != std::ssize(holders)) {
      return Invalid("expected one buffer for each output");
    }
    return absl::OkStatus();
  }

  absl::Status CheckView(const View& view, int step) {
    if (!IsIndex(view.buffer, plan_.buffers)) return Invalid("an operand has no buffer");
    const Buffer& buffer = plan_.buffers[view.buffer];
    if (step < buffer.first_step || step > buffer.last_step) {
      return Invalid("an operand's buffer is not live");
    }
    // The caller's memory is aligned for its own type only.
    if (buffer.kind == Buffer::Kind::kInput && !buffer.is_slow &&
        view.type.dtype != plan_.signature.inputs[buffer.index].type.dtype) {
      return Invalid("an input is read as another type");
    }
    if (view.strides.size() != view.type.shape.size()) {
      return Invalid("expected a stride for each axis");
    }
    for (const TensorName& name : view.names) {
      if (!IsPermutation(name.perm)) return Invalid("a name's axes are no permutation");
    }
    Use(view.type.shape);
    Use(view.strides);
    Use({view.offset});
    return CheckShape(view.type.shape);
  }

  absl::StatusOr<StepRule> CheckStep(int index) {
    const Step& step = plan_.steps[index];
    if (step.outputs.size() != 1) return Invalid("expected one result");
    const View& result = step.outputs[0];
    RETURN_IF_ERROR(CheckView(result, index));
    for (const View& input : step.inputs) RETURN_IF_ERROR(CheckView(input, index));
    const Buffer& written = plan_.buffers[result.buffer];
    if (written.kind == Buffer::Kind::kWeight ||
        (written.kind == Buffer::Kind::kInput && !state_inputs_.contains(written.index))) {
      return Invalid("it writes to an input or a weight");
    }
    Use({step.flops});
    for (const auto& [key, value] : step.attributes) {
      if (const Shape* dims = std::get_if<Shape>(&value)) Use(*dims);
    }

    if (IsControl(step)) return StepRule();
    if (step.kernel == kWaitKernel && in_flight_.erase(result.buffer) == 0) {
      return Invalid("it waits for nothing");
    }
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        if (in_flight_.contains(view.buffer)) return Invalid("it does not wait for its operands");
      }
    }
    const auto is_slow = [&](const View& view) { return plan_.buffers[view.buffer].is_slow; };
    if (is_slow(result) || std::ranges::any_of(step.inputs, is_slow)) {
      RETURN_IF_ERROR(CheckSlowStep(plan_, step));
      if (step.kernel == kTransferKernel) in_flight_.insert(result.buffer);
      return StepRule{.inputs = std::vector(step.inputs.size(), Access::kDense)};
    }
    if (step.kernel == kAllReduceKernel || step.kernel == kWaitKernel) {
      if (step.inputs.size() != 1 || step.inputs[0].buffer != result.buffer ||
          step.inputs[0].type != result.type || result.type.dtype == DType::kBool) {
        return Invalid("a collective works in place, on one tensor of numbers");
      }
      if (step.kernel == kAllReduceKernel) in_flight_.insert(result.buffer);
      return StepRule{.inputs = {Access::kDense}};
    }
    if (step.kernel == kCopyKernel) {
      if (step.inputs.size() != 1 || step.inputs[0].type != result.type) {
        return Invalid("a copy takes one operand of its result's type");
      }
      RETURN_IF_ERROR(CheckUse(step.inputs[0], {}, result));
      return StepRule{.inputs = {Access::kStrided}, .output = Access::kStrided};
    }
    ASSIGN_OR_RETURN(const KernelChoice choice, FindChoice(step));
    StepRule rule = {.op = ops_[step.kernel], .has_symbols = !symbols_.empty()};
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      RETURN_IF_ERROR(CheckUse(step.inputs[i], choice.inputs[i], result));
      const bool in_place = step.inputs[i].buffer == result.buffer;
      const OperandUse& use = choice.inputs[i];
      const Access access = use.packing.format.empty() ? use.access : Access::kStrided;
      rule.inputs.push_back(in_place ? Access::kDense : access);
    }
    return rule;
  }

  absl::Status CheckUse(const View& view, const OperandUse& use, const View& result) {
    if (view.buffer == result.buffer &&
        !(use.may_overwrite && view.offset == result.offset &&
          view.type.shape == result.type.shape &&
          BitWidth(view.type.dtype) == BitWidth(result.type.dtype))) {
      return Invalid("it overwrites an operand that it still reads");
    }
    const PlanWeight* weight = PackedWeight(plan_, streamed_, view);
    if (weight == nullptr && use.packing.format.empty()) return absl::OkStatus();
    const std::optional<Ints> shape = ToInts(view.type.shape);
    if (weight == nullptr || weight->packing != use.packing || !shape || view.offset != 0 ||
        weight->bytes != target_.PackedSize(use.packing, view.type.dtype, *shape)) {
      return Invalid("a weight is not packed as its kernel needs");
    }
    checked_packings_.insert(weight);
    return absl::OkStatus();
  }

  // A step does not name its op, so each is tried for the first step of each kernel.
  absl::StatusOr<KernelChoice> FindChoice(const Step& step) {
    if (const auto known = ops_.find(step.kernel); known != ops_.end()) {
      return ChoiceFor(known->second, step);
    }
    for (int i = 0; i < kOpCount; ++i) {
      const auto op = static_cast<Op>(i);
      if (!HasKernel(op)) continue;
      if (absl::StatusOr<KernelChoice> choice = ChoiceFor(op, step); choice.ok()) {
        ops_.emplace(step.kernel, op);
        return choice;
      }
    }
    return NoSuchKernel(step);
  }

  absl::StatusOr<KernelChoice> ChoiceFor(Op op, const Step& step) const {
    Graph graph;
    Node node = {.op = op, .attributes = step.attributes};
    for (const View& view : step.inputs) {
      node.inputs.push_back(graph.AddInput("", view.type));
      graph.value(node.inputs.back()).is_constant = PackedWeight(plan_, streamed_, view) != nullptr;
    }
    ASSIGN_OR_RETURN(const ValueId value, graph.AddNode(std::move(node)));
    if (graph.type(value) != step.outputs[0].type) return NoSuchKernel(step);
    ASSIGN_OR_RETURN(KernelChoice choice, target_.ChooseKernel(graph, graph.nodes().back()));
    if (choice.kernel != step.kernel) return NoSuchKernel(step);
    return choice;
  }

  absl::Status NoSuchKernel(const Step& step) const {
    return Invalid(target_.name(), " has no kernel '", step.kernel,
                   "' for these operands and attributes");
  }

  const Plan& plan_;
  const Target& target_;
  StreamedWeights streamed_;
  std::set<std::string> symbols_;
  std::set<std::string> used_;
  std::set<int> state_inputs_;
  std::set<int> in_flight_;        // What collectives and transfers write, until their wait.
  std::map<std::string, Op> ops_;  // By kernel.
  std::set<const PlanWeight*> checked_packings_;
};

}  // namespace

absl::StatusOr<std::vector<StepRule>> CheckPlan(const Plan& plan, const Target& target) {
  return PlanChecker(plan, target).Run();
}

absl::Status CheckRecipes(const Plan& plan) {
  absl::Status misfit = Invalid("a recipe does not give the weight that the plan reads");
  for (const PlanWeight& weight : plan.weights) {
    const Value& value = plan.recipes.value(weight.value);
    if (!value.is_constant ||
        (weight.packing.format.empty() &&
         ElementCount(value.type.shape) * ByteSize(value.type.dtype) != weight.bytes)) {
      return misfit;
    }
  }
  const StreamedWeights streamed = FindStreamedWeights(plan);
  for (const Step& step : plan.steps) {
    for (const View& view : step.inputs) {
      const PlanWeight* weight = PackedWeight(plan, streamed, view);
      if (weight != nullptr && plan.recipes.type(weight->value) != view.type) return misfit;
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPortBuffers(const Plan& plan, const DimValues& dims) {
  for (const Buffer& buffer : plan.buffers) {
    const bool is_input = buffer.kind == Buffer::Kind::kInput;
    if (!is_input && buffer.kind != Buffer::Kind::kOutput) continue;
    const auto& [name, type] =
        (is_input ? plan.signature.inputs : plan.signature.outputs)[buffer.index];
    const Shape& held = is_input ? HeldType(plan, buffer.index).shape : type.shape;
    const Dim count = ElementCount(Evaluate(held, dims));
    if (buffer.bytes.Substitute(dims) != count * ByteSize(type.dtype)) {
      return Invalid("the plan's buffer for '", name, "' is not of that tensor's size");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCall(const StepRule& rule, const KernelCall& call) {
  const Operand& result = call.outputs[0];
  if (!IsAdmitted(rule.output, result) ||
      !std::ranges::equal(rule.inputs, call.inputs, IsAdmitted)) {
    return Invalid("the kernel '", call.kernel, "' cannot follow the strides that the plan gives");
  }
  if (!rule.has_symbols) return absl::OkStatus();
  // With symbols, the op table refuses only what is wrong for every size.
  std::vector<TensorType> types;
  types.reserve(call.inputs.size());
  for (const Operand& input : call.inputs) types.push_back({input.dtype, ToShape(input.shape)});
  ASSIGN_OR_RETURN(const TensorType type, InferType(*rule.op, types, call.attributes));
  if (type.shape == ToShape(result.shape)) return absl::OkStatus();
  return Invalid("the kernel '", call.kernel, "' gives ", type, ", but the plan expects ",
                 ToString(result.shape));
}

}  // namespace thimble
