#include "backends/steering.h"

#include <algorithm>
#include <set>
#include <utility>
#include <variant>

#include "backends/late_memory.h"
#include "ir/state.h"
#include "ir/status.h"

namespace thimble {
namespace {

using SymbolSet = std::set<std::string>;

SymbolSet RunSymbolsOf(const Plan& plan) {
  return {plan.signature.run_symbols.begin(), plan.signature.run_symbols.end()};
}

bool MentionsAny(absl::Span<const Dim> sizes, const SymbolSet& symbols) {
  return std::ranges::any_of(SymbolsOf(sizes),
                             [&](const std::string& name) { return symbols.contains(name); });
}

absl::StatusOr<std::vector<size_t>> MatchBlocks(const Plan& plan) {
  std::vector<size_t> partners(plan.steps.size());
  std::vector<size_t> open;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const std::string& kernel = plan.steps[i].kernel;
    if (kernel == kElseKernel || kernel == kEndKernel) {
      if (open.empty() ||
          (plan.steps[open.back()].kernel == kIfKernel) != (kernel == kElseKernel)) {
        return Invalid("step ", i, ": '", kernel, "' is out of place");
      }
      partners[i] = open.back();
      partners[open.back()] = i;
      open.pop_back();
    }
    if (kernel == kIfKernel || kernel == kElseKernel || kernel == kWhileKernel) open.push_back(i);
  }
  if (!open.empty()) return Invalid("a block has no end");
  return partners;
}

// How many sizes the attribute lists, or -1.
int64_t SizeCount(const Step& step, std::string_view key) {
  const Shape* sizes = std::get_if<Shape>(step.attributes.Find(key));
  return sizes != nullptr ? std::ssize(*sizes) : -1;
}

bool IsWellFormed(const Step& step, const SymbolSet& run) {
  const Attributes& attributes = step.attributes;
  const auto reads = [&](DType dtype) {
    return !step.inputs.empty() && step.inputs[0].type == TensorType{dtype};
  };
  if (ElementCount(step.outputs[0].type.shape) != 0) return false;
  if (step.kernel == kElseKernel || step.kernel == kEndKernel) return true;
  if (step.kernel == kIfKernel) return reads(DType::kBool);
  if (step.kernel == kRequireKernel) {
    return SizeCount(step, "sizes") == 2 &&
           std::get_if<std::string>(attributes.Find("source")) != nullptr;
  }
  const int64_t count = SizeCount(step, "symbols");
  if (count < 1 ||
      !std::ranges::all_of(
          attributes.GetDims("symbols"),
          [&](const Dim& symbol) { return symbol.symbol() && MentionsAny({symbol}, run); })) {
    return false;
  }
  if (step.kernel == kBindKernel) {
    return attributes.Has("values") ? SizeCount(step, "values") == count
                                    : count == 1 && reads(DType::kI64);
  }
  if (count != 1 || (attributes.Has("trips") && SizeCount(step, "trips") != 1)) return false;
  if (attributes.Has("conditional") &&
      std::get_if<int64_t>(attributes.Find("conditional")) == nullptr) {
    return false;
  }
  return attributes.GetFlag("conditional") ? reads(DType::kBool) : attributes.Has("trips");
}

absl::Status CheckComputedSize(int64_t value) {
  if (value >= 0 && value <= kMaxSymbolValue) return absl::OkStatus();
  return Invalid("the run computes ", value, " as a size, which must be from 0 to ",
                 kMaxSymbolValue);
}

int64_t& ValueOfSymbol(const Dim& symbol, DimValues& dims) {
  return dims.find(symbol.symbol().value_or(""))->second;
}

}  // namespace

bool IsSteered(const Plan& plan) {
  return !plan.signature.run_symbols.empty() ||
         std::ranges::any_of(plan.steps, [](const Step& step) { return IsControl(step); });
}

absl::Status CheckSteering(const Plan& plan) {
  if (!IsSteered(plan)) return absl::OkStatus();
  if (plan.budget || std::ranges::any_of(plan.buffers, &Buffer::is_slow) ||
      std::ranges::count(plan.steps, kAllReduceKernel, &Step::kernel) > 0) {
    return Invalid("a plan with control steps has no budget, slower tier or collective");
  }
  const SymbolSet run = RunSymbolsOf(plan);
  Shape given;
  for (const auto& [name, type] : plan.signature.inputs) {
    given.insert(given.end(), type.shape.begin(), type.shape.end());
  }
  for (const StateLink& link : plan.signature.state) {
    if (UpdateOf(plan, link).kind == StateUpdate::Kind::kReplace) continue;
    const Shape& shape = plan.signature.outputs[link.output].type.shape;
    given.insert(given.end(), shape.begin(), shape.end());
  }
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::kInput) given.push_back(buffer.bytes);
  }
  if (MentionsAny(given, run)) return Invalid("the run sets a size of the memory of an input");
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    if (IsControl(step) && !IsWellFormed(step, run)) {
      return Invalid("step ", i, ": '", step.kernel, "' has the wrong operands or attributes");
    }
  }
  return MatchBlocks(plan).status();
}

Steering::Steering(const Plan& plan)
    : plan_(&plan), steps_(plan.steps.size()), partners_(MatchBlocks(plan).value()) {
  const SymbolSet run = RunSymbolsOf(plan);
  const std::vector<bool> late_buffers = LateBuffers(plan);
  int depth = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = plan.steps[i];
    Facts& facts = steps_[i];
    SymbolSet symbols = SymbolsOf({step.flops});
    facts.steers = IsControl(step);
    if (!facts.steers) step.attributes.CollectSymbols(symbols);
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        symbols.merge(SymbolsOf(view.type.shape));
        symbols.merge(SymbolsOf(view.strides));
        facts.moves = facts.moves || late_buffers[view.buffer] || MentionsAny({view.offset}, run);
      }
    }
    for (const std::string& symbol : symbols) {
      if (run.contains(symbol)) facts.sizes[symbol] = 0;
    }
    depth += static_cast<int>(step.kernel == kIfKernel || step.kernel == kWhileKernel) -
             static_cast<int>(step.kernel == kEndKernel);
    facts.is_late = facts.steers || depth > 0 || facts.moves || !facts.sizes.empty();
  }
}

bool Steering::NoteSizes(size_t step, const DimValues& dims) {
  bool differ = false;
  for (auto& [symbol, value] : steps_[step].sizes) {
    const int64_t now = dims.at(symbol);
    differ = std::exchange(value, now) != now || differ;
  }
  return differ;
}

void Steering::Reset(DimValues& dims) const {
  for (const std::string& symbol : plan_->signature.run_symbols) dims[symbol] = 0;
}

absl::StatusOr<size_t> Steering::Steer(
    size_t step, DimValues& dims, absl::FunctionRef<absl::StatusOr<int64_t>(size_t)> read) const {
  const std::string& kernel = plan_->steps[step].kernel;
  const Attributes& attributes = plan_->steps[step].attributes;
  if (kernel == kRequireKernel) {
    const Shape& sizes = attributes.GetDims("sizes");
    if (sizes[0].Substitute(dims) == sizes[1].Substitute(dims)) return step + 1;
    return CheckRequirements({{sizes[0], sizes[1], attributes.GetString("source")}}, dims);
  }
  if (kernel == kBindKernel) {
    const Shape& symbols = attributes.GetDims("symbols");
    for (size_t i = 0; i < symbols.size(); ++i) {
      ASSIGN_OR_RETURN(const int64_t value,
                       attributes.Has("values")
                           ? attributes.GetDims("values")[i].Substitute(dims).value()
                           : read(step));
      RETURN_IF_ERROR(CheckComputedSize(value));
      ValueOfSymbol(symbols[i], dims) = value;
    }
    return step + 1;
  }
  if (kernel == kIfKernel) {
    ASSIGN_OR_RETURN(const int64_t condition, read(step));
    return (condition != 0 ? step : partners_[step]) + 1;
  }
  if (kernel == kElseKernel) return partners_[step] + 1;

  const size_t open = kernel == kWhileKernel ? step : partners_[step];
  if (plan_->steps[open].kernel != kWhileKernel) return step + 1;
  const Attributes& loop = plan_->steps[open].attributes;
  int64_t& trips = ValueOfSymbol(loop.GetDims("symbols")[0], dims);
  trips = open == step ? 0 : trips + 1;
  RETURN_IF_ERROR(CheckComputedSize(trips));
  int64_t goes_on =
      !loop.Has("trips") || trips < loop.GetDims("trips")[0].Substitute(dims).value() ? 1 : 0;
  if (goes_on != 0 && loop.GetFlag("conditional")) {
    ASSIGN_OR_RETURN(goes_on, read(open));
  }
  return (goes_on != 0 ? open : partners_[open]) + 1;
}

}  // namespace thimble
