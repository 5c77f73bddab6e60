#include "passes/memory/split/choose.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/rounding.h"

namespace thimble::split {
namespace {

// This many small steps after a large one are split too, so that a bottleneck does not end a chain.
constexpr int kBridgedSteps = 2;

int64_t RoundDown(int64_t a, int64_t step) { return std::max(a / step * step, step); }
int64_t Scale(int64_t a, int64_t numerator, int64_t denominator) {
  return static_cast<int64_t>(__int128{a} * numerator / denominator);
}

// What the readers of a value want of it.
struct Wish {
  static constexpr int kNoReader = -2;
  static constexpr int kWhole = -1;

  int axis = kNoReader;    // Else the one along which all of them are cut.
  bool is_urgent = false;  // Whether one of them is worth splitting its producer for.

  void Add(int wanted) { axis = axis == kNoReader || axis == wanted ? wanted : kWhole; }
};

// The bytes that a step holds under a cut.
struct Load {
  int64_t whole = 0;          // However small the parts are.
  int64_t whole_weights = 0;  // What of that is constant.
  int64_t shared = 0;         // What is shared out among the parts.
};

// Nodes that pass parts to each other, or share a weight, and so are cut at matching places.
struct Chain {
  bool has_large_step = false;
  bool gains = false;
  int64_t steps = 0;
  int64_t least_extent = kMaxElements;
  // The largest fraction of its axis that a part of every node may be.
  int64_t numerator = 1;
  int64_t denominator = 1;

  int64_t parts() const { return DivideUp(denominator, numerator); }
  bool is_split() const { return has_large_step && gains && numerator < denominator; }
};

class Chooser {
 public:
  Chooser(const Footprint& footprint, const Target& target, int64_t limit)
      : footprint_(footprint),
        graph_(footprint.graph()),
        target_(target),
        limit_(limit),
        choices_(graph_.nodes().size()),
        is_unwanted_(graph_.value_count()),
        is_whole_(graph_.value_count()),
        distances_(graph_.value_count(), kBridgedSteps + 1),
        leaders_(graph_.nodes().size()) {}

  Choices Run(int64_t max_parts) && {
    for (const StateLink& link : graph_.state) {
      next_states_.insert(footprint_.owner(graph_.outputs[link.output].value));
    }
    for (const Node& node : graph_.nodes()) {
      MeasureDistance(node);
      NoteUnwanted(node);
    }
    // A reader chooses before it is known whether its operands will come in parts. It hopes so, and
    // chooses again if they do not.
    std::vector<Chain> chains = Attempt();
    if (NoteWholeOperands()) chains = Attempt();
    LimitParts(chains, max_parts);
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (const Chain& chain = chains[Leader(i)]; choices_[i] && chain.is_split()) {
        SizeParts(chain, *choices_[i]);
      } else {
        choices_[i].reset();
      }
    }
    return std::move(choices_);
  }

 private:
  std::vector<Chain> Attempt() {
    wishes_.assign(graph_.value_count(), {});
    for (const Port& output : graph_.outputs) wishes_[Index(output.value)].Add(Wish::kWhole);
    for (const Node& node : graph_.nodes()) {
      for (const ValueId x : node.after) wishes_[Index(x)].Add(Wish::kWhole);
    }
    for (size_t i = choices_.size(); i-- > 0;) ChooseCut(i);
    return FormChains();
  }

  // Returns whether a large step had hoped for parts of any.
  bool NoteWholeOperands() {
    bool found = false;
    for (size_t index = 0; index < choices_.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      if (!choices_[index] || !IsLarge(node)) continue;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const ValueId x = node.inputs[i];
        if (!choices_[index]->cut.reads[i] || IsConstant(x) || StaysApart(x)) continue;
        is_whole_[Index(footprint_.owner(x))] = true;
        found |= IsWorthCutting(node, x);
      }
    }
    return found;
  }

  bool IsConstant(ValueId x) const { return graph_.value(x).is_constant; }
  bool IsLarge(const Node& node) const { return footprint_.StepBytes(node) > limit_; }

  int64_t ActivationBytes(const Node& node) const {
    int64_t bytes = footprint_.HeldBytes(node.output());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!IsConstant(node.inputs[i])) bytes += footprint_.OperandBytes(node, i);
    }
    return bytes;
  }

  void MeasureDistance(const Node& node) {
    int& distance = distances_[Index(node.output())];
    for (const ValueId x : node.inputs) {
      distance = std::min(distance, distances_[Index(x)] + (IsView(node.op) ? 0 : 1));
    }
    if (IsLarge(node) && ActivationBytes(node) > limit_) distance = 0;
  }

  bool IsOutermost(ValueId x, int axis) const {
    return ElementCount(absl::MakeSpan(footprint_.shape(x)).first(axis)) == 1;
  }

  // The axis of the owner of `x` that an axis of `x` runs along.
  std::optional<int> OwnersAxis(ValueId x, int axis) const {
    for (; x != footprint_.owner(x); x = graph_.producer(x)->inputs[0]) {
      const std::optional<Cut> cut = CutAlong(footprint_, *graph_.producer(x), axis);
      if (!cut) return std::nullopt;
      axis = cut->reads[0]->axis.index;
    }
    return axis;
  }

  bool MayComeApart(ValueId x, int axis) const {
    const ValueId owner = footprint_.owner(x);
    if (is_whole_[Index(owner)] || graph_.producer(owner) == nullptr) return false;
    const std::optional<int> along = OwnersAxis(x, axis);
    return along && CutAlong(footprint_, *graph_.producer(owner), *along);
  }

  // Whether the largest tensor that the cut goes through falls into runs of memory. Most ops can be
  // cut like that, and so will the neighbours be.
  bool IsOutermost(const Node& node, const Cut& cut) const {
    const bool cuts_result = cut.kind == Cut::Kind::kResult;
    int64_t largest = cuts_result ? footprint_.bytes(node.output()) : 0;
    bool is_outermost = cuts_result && IsOutermost(node.output(), cut.axis.index);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId x = node.inputs[i];
      if (!cut.reads[i] || IsConstant(x) || footprint_.bytes(x) <= largest) continue;
      largest = footprint_.bytes(x);
      const std::optional<int> axis = OwnersAxis(x, cut.reads[i]->axis.index);
      is_outermost = axis && IsOutermost(footprint_.owner(x), *axis);
    }
    return is_outermost;
  }

  bool IsWished(const Node& node, const Cut& cut) const {
    return cut.kind == Cut::Kind::kResult && wishes_[Index(node.output())].axis == cut.axis.index;
  }

  // `comes_apart` says whether an operand that is not constant will arrive in parts.
  template <typename Predicate>
  Load LoadOf(const Node& node, const Cut& cut, Predicate comes_apart) const {
    Load load;
    const int64_t result = footprint_.bytes(node.output());
    (cut.kind == Cut::Kind::kReduction ? load.whole : load.shared) += result;
    if (!IsWished(node, cut)) load.whole += footprint_.HeldBytes(node.output());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId x = node.inputs[i];
      const int64_t held = footprint_.OperandBytes(node, i);
      const std::optional<Read>& read = cut.reads[i];
      if (!read) {
        load.whole += held;
        if (IsConstant(x)) load.whole_weights += held;
      } else if (IsConstant(x)) {
        load.shared += held;
      } else {
        // A part of a whole tensor may have to be copied, and so must one that has a halo.
        const bool is_apart = comes_apart(x, *read);
        if (!is_apart) load.whole += held;
        load.shared += is_apart ? held : footprint_.bytes(x);
        const int64_t halo = std::max<int64_t>(read->high - read->low, 0);
        load.whole += Scale(footprint_.bytes(x), halo, read->axis.extent);
        if (is_apart && halo > 0) load.shared += std::max<int64_t>(held - result, 0);
      }
    }
    return load;
  }

  // The least is best. A cut that leaves too many weights whole can be followed by another.
  auto Rank(const Node& node, const Cut& cut) const {
    const Load load = LoadOf(node, cut, [&](ValueId x, const Read& read) {
      return IsWorthCutting(node, x) && MayComeApart(x, read.axis.index);
    });
    const bool fits = load.whole <= limit_ - limit_ / 4;
    const bool can_fit = fits || load.whole - load.whole_weights <= limit_ / 2;
    return std::tuple(!fits, can_fit ? 0 : load.whole, !IsWished(node, cut),
                      !IsOutermost(node, cut), cut.kind == Cut::Kind::kReduction,
                      load.whole > limit_ / 2);
  }

  // Whether the operand is a large share of activations that crowd the step.
  bool Crowds(const Node& node, ValueId x) const {
    const auto operands = static_cast<int64_t>(std::min<size_t>(node.inputs.size(), 16));
    return !IsConstant(x) && footprint_.HeldBytes(x) > limit_ / (4 * operands) &&
           (node.op == Op::kConcat || ActivationBytes(node) > limit_ / 2);
  }

  bool IsUnwanted(ValueId x) const { return is_unwanted_[Index(footprint_.owner(x))]; }
  bool IsWorthCutting(const Node& node, ValueId x) const {
    return IsUnwanted(x) || Crowds(node, x);
  }

  void NoteUnwanted(const Node& node) {
    if (!IsLarge(node)) return;
    if (footprint_.HeldBytes(node.output()) > limit_ / 2) is_unwanted_[Index(node.output())] = true;
    if (ActivationBytes(node) <= limit_) return;
    for (const ValueId x : node.inputs) {
      if (Crowds(node, x)) is_unwanted_[Index(footprint_.owner(x))] = true;
    }
  }

  std::optional<Cut> BestCut(const Node& node) const {
    const Wish& wish = wishes_[Index(node.output())];
    // State that is written in parts would need a second copy, as later parts read the old one.
    if (IsConstant(node.output()) || next_states_.contains(node.output())) return std::nullopt;
    const bool would_force_join =
        !IsView(node.op) &&
        std::ranges::any_of(node.inputs, [&](ValueId x) { return IsUnwanted(x); });
    // Cutting the join of an earlier round would not make its result any smaller.
    if (!would_force_join && (!IsLarge(node) || node.attributes.GetFlag("eager"))) {
      const bool is_asked = wish.axis >= 0 && (wish.is_urgent || IsView(node.op));
      return is_asked ? CutAlong(footprint_, node, wish.axis) : std::nullopt;
    }
    std::vector<Cut> cuts = CutsOf(footprint_, node);
    const auto best =
        std::ranges::min_element(cuts, {}, [&](const Cut& cut) { return Rank(node, cut); });
    return best != cuts.end() ? std::optional(std::move(*best)) : std::nullopt;
  }

  // Every reader of the node has had its turn.
  void ChooseCut(size_t index) {
    const Node& node = graph_.nodes()[index];
    std::optional<Cut> cut = BestCut(node);
    if (!cut) {
      choices_[index].reset();
      for (const ValueId x : node.inputs) wishes_[Index(x)].Add(Wish::kWhole);
      return;
    }
    const bool is_view = IsView(node.op);
    const bool bridges = !is_view && IsOutermost(node, *cut);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId x = node.inputs[i];
      Wish& wish = wishes_[Index(x)];
      wish.Add(cut->reads[i] ? cut->reads[i]->axis.index : Wish::kWhole);
      wish.is_urgent |=
          is_view ? wishes_[Index(node.output())].is_urgent
                  : IsWorthCutting(node, x) || (bridges && distances_[Index(x)] <= kBridgedSteps);
    }
    const bool stays_apart = IsWished(node, *cut);
    choices_[index] = {*std::move(cut), stays_apart};
  }

  bool StaysApart(ValueId x) const {
    const NodeId producer = graph_.value(x).producer;
    return producer != kNoNode && choices_[Index(producer)] &&
           choices_[Index(producer)]->stays_apart;
  }

  size_t Leader(size_t index) {
    while (leaders_[index] != index) index = leaders_[index] = leaders_[leaders_[index]];
    return index;
  }

  // The parts of a packed weight should fill its panels.
  void AlignWithPacking(const Node& node, Cut& cut) const {
    const absl::StatusOr<KernelChoice> kernel = target_.ChooseKernel(graph_, node);
    for (size_t i = 0; kernel.ok() && i < kernel->inputs.size(); ++i) {
      const Packing& packing = kernel->inputs[i].packing;
      if (packing.format.empty() || !cut.reads[i]) continue;
      for (const auto [axis, step] :
           target_.CutsOf(packing, footprint_.shape(node.inputs[i])).cuts) {
        const int64_t both = std::lcm(cut.step, step);
        if (axis == cut.reads[i]->axis.index && both < cut.axis.extent) cut.step = both;
      }
    }
  }

  int64_t LargestPart(const Node& node, const Cut& cut) const {
    if (IsView(node.op)) return cut.axis.extent;
    const Load load = LoadOf(node, cut, [&](ValueId x, const Read&) { return StaysApart(x); });
    // With no room left, half of the limit is kept for what a later cut can make smaller.
    const int64_t room = load.whole < limit_ - limit_ / 16 ? limit_ - load.whole : limit_ / 2;
    if (load.shared <= room) return cut.axis.extent;
    return RoundDown(Scale(cut.axis.extent, room, load.shared), cut.step);
  }

  // Indexed by Leader().
  std::vector<Chain> FormChains() {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    std::vector<bool> gains(choices_.size());
    absl::flat_hash_map<ValueId, size_t> first_readers;
    for (size_t index = 0; index < choices_.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      std::optional<Choice>& choice = choices_[index];
      if (IsView(node.op) && !StaysApart(node.inputs[0])) choice.reset();
      if (!choice) continue;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const ValueId x = node.inputs[i];
        size_t other = index;
        if (StaysApart(x)) {
          other = Index(graph_.value(x).producer);
        } else if (!choice->cut.reads[i] || !IsConstant(x)) {
          continue;
        } else if (footprint_.bytes(x) > limit_ / 8) {
          other = first_readers.try_emplace(x, index).first->second;
        }
        if (other == index && footprint_.OperandBytes(node, i) <= limit_ / 8) continue;
        gains[index] = true;
        leaders_[Leader(index)] = Leader(other);
      }
      if (node.op == Op::kMatMul || node.op == Op::kConv) AlignWithPacking(node, choice->cut);
      choice->most = LargestPart(node, choice->cut);
    }

    std::vector<Chain> chains(choices_.size());
    for (size_t index = 0; index < choices_.size(); ++index) {
      if (!choices_[index]) continue;
      const int64_t most = choices_[index]->most;
      const int64_t extent = choices_[index]->cut.axis.extent;
      Chain& chain = chains[Leader(index)];
      chain.has_large_step |= IsLarge(graph_.nodes()[index]);
      chain.gains |= gains[index];
      ++chain.steps;
      chain.least_extent = std::min(chain.least_extent, extent);
      if (__int128{most} * chain.denominator < __int128{chain.numerator} * extent) {
        chain.numerator = most;
        chain.denominator = extent;
      }
    }
    return chains;
  }

  static void LimitParts(std::vector<Chain>& chains, int64_t max_parts) {
    const auto total = [&](int64_t cap) {
      int64_t sum = 0;
      for (const Chain& chain : chains) {
        if (chain.is_split()) sum += chain.steps * std::min(chain.parts(), cap);
      }
      return sum;
    };
    int64_t cap = std::max<int64_t>(max_parts, 1);
    while (cap > 1 && total(cap) > max_parts) cap = cap * 3 / 4;
    for (Chain& chain : chains) {
      if (chain.parts() <= cap) continue;
      chain.numerator = 1;
      chain.denominator = cap;
    }
  }

  // Parts are whole positions of the chain's shortest axis if they can be, so that they line up,
  // and as equal as their number allows.
  static void SizeParts(const Chain& chain, Choice& choice) {
    const int64_t extent = choice.cut.axis.extent;
    const int64_t step = choice.cut.step;
    const int64_t least = chain.least_extent;
    const int64_t allowed = Scale(extent, chain.numerator, chain.denominator);
    choice.most = DivideUp(std::max({choice.most, allowed, int64_t{1}}), step) * step;
    int64_t chunk = allowed;
    if (const int64_t fitting = Scale(least, chain.numerator, chain.denominator); fitting > 0) {
      chunk = Scale(extent, DivideUp(least, DivideUp(least, fitting)), least);
    }
    choice.chunk = std::min(DivideUp(std::max<int64_t>(chunk, 1), step) * step, choice.most);
  }

  const Footprint& footprint_;
  const Graph& graph_;
  const Target& target_;
  int64_t limit_;
  Choices choices_;
  std::vector<Wish> wishes_;
  absl::flat_hash_set<ValueId> next_states_;
  // The values that a large step cannot afford whole. Even their readers that fit are split.
  std::vector<bool> is_unwanted_;
  std::vector<bool> is_whole_;   // The values that the first attempt could not keep in parts.
  std::vector<int> distances_;   // For each value, the steps since one with large activations.
  std::vector<size_t> leaders_;  // The nodes of a chain, as a disjoint-set forest.
};

}  // namespace

Choices Choose(const Footprint& footprint, const Target& target, int64_t limit, int64_t max_parts) {
  return Chooser(footprint, target, limit).Run(max_parts);
}

}  // namespace thimble::split
