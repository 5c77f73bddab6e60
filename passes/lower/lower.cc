#include "passes/lower/lower.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/control.h"
#include "ir/status.h"
#include "passes/lower/blocks.h"
#include "passes/lower/buffers.h"
#include "passes/lower/flatten.h"
#include "passes/lower/state.h"
#include "passes/lower/views.h"
#include "passes/lower/waits.h"
#include "passes/views.h"

namespace thimble {
namespace {

constexpr int64_t kWeightAlignment = 64;

Dim BytesOf(const TensorType& type) { return ElementCount(type.shape) * ByteSize(type.dtype); }

std::vector<std::string> SourcesOf(const Graph& recipes, ValueId value) {
  std::vector<std::string> names;
  for (const NodeId id : Ancestors(recipes, {value})) {
    const Node& node = recipes.node(id);
    if (node.op != Op::kConstant) continue;
    const Constant& leaf = node.attributes.GetConstant("value");
    if (!leaf.is_literal()) names.push_back(leaf.name());
  }
  return names;
}

// A transpose that is no ONNX tensor itself, as one to channels last, stands for those of its
// operand.
std::vector<TensorName> NamesOf(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  if (producer == nullptr || !graph.value(value).names.empty()) return graph.value(value).names;
  const std::optional<Ints> perm = AsTranspose(graph, *producer);
  if (!perm) return {};
  std::vector<TensorName> names = graph.value(producer->inputs[0]).names;
  const Ints back = InversePermutation(*perm);
  for (TensorName& name : names) {
    name.perm = name.perm.empty() ? back : Permute(back, name.perm);
    if (std::ranges::is_sorted(name.perm)) name.perm.clear();
  }
  return names;
}

struct ConcatPart {
  const Node* concat;
  ValueId value;
  Dim start;
  bool is_first;
};

class Lowering {
 public:
  // `flat` is null, or else `graph` is its.
  Lowering(const Graph& graph, const Target& target, const FlatGraph* flat)
      : graph_(graph), target_(target), flat_(flat), views_(graph.value_count()) {}

  absl::StatusOr<Plan> Run() && {
    plan_.target = target_.name();
    plan_.signature = flat_ != nullptr ? flat_->signature : graph_.signature();
    for (int i = 0; i < std::ssize(graph_.inputs()); ++i) {
      const ValueId input = graph_.inputs()[i].value;
      Define(input, NewBuffer(graph_.type(input), Buffer::Kind::kInput, i));
    }
    // State is written as soon as it is known, so that what it is made from can die.
    std::multimap<ValueId, int> state_outputs;
    std::vector<bool> is_done(graph_.outputs.size());
    for (const Append& append : FindAppends(graph_)) {
      BeginAppend(append);
      is_done[append.link.output] = true;
    }
    for (const StateLink& link : graph_.state) {
      if (is_done[link.output]) continue;
      const ValueId next = graph_.outputs[link.output].value;
      state_outputs.emplace(next, link.output);
      is_done[link.output] = next == graph_.inputs()[link.input].value;
    }
    std::multimap<ValueId, ConcatPart> eager_parts;
    for (const Node& node : graph_.nodes()) {
      if (node.op != Op::kConcat) continue;
      for (const ConcatPart& part : PartsOf(node)) {
        if (IsCopiedAtOnce(part)) eager_parts.emplace(part.value, part);
      }
    }
    for (size_t position = 0; const Node& node : graph_.nodes()) {
      LowerActions(position++);
      if (graph_.value(node.output()).is_constant) continue;
      RETURN_IF_ERROR(WithContext(LowerNode(node), Describe(node.origins)));
      for (auto [at, end] = eager_parts.equal_range(node.output()); at != end; ++at) {
        CopyPart(at->second);
      }
      for (auto [at, end] = state_outputs.equal_range(node.output()); at != end; ++at) {
        LowerOutput(at->second);
        is_done[at->second] = true;
      }
    }
    LowerActions(graph_.nodes().size());
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      if (!is_done[i]) LowerOutput(i);
    }
    if (flat_ != nullptr) ExtendAcrossBlocks(plan_, may_overwrite_);
    UpdateStateInPlace(plan_, may_overwrite_);
    ReuseBuffers(plan_, may_overwrite_);
    AddWaits(plan_);
    SetLifetimes(plan_);
    ExtractRecipes();
    return std::move(plan_);
  }

 private:
  View NewBuffer(const TensorType& type, Buffer::Kind kind = Buffer::Kind::kTemporary,
                 int index = 0) {
    plan_.buffers.push_back({kind, index, BytesOf(type)});
    return DenseView(static_cast<int>(plan_.buffers.size()) - 1, type);
  }

  View Define(ValueId value, View view) {
    view.names = NamesOf(graph_, value);
    views_[Index(value)] = view;
    return view;
  }

  // The concat's result takes the input's buffer, in which its first part lies already.
  void BeginAppend(const Append& append) {
    const ValueId input = graph_.inputs()[append.link.input].value;
    const int buffer = views_[Index(input)].buffer;
    plan_.buffers[buffer].bytes = BytesOf(graph_.type(append.whole));
    Define(input, {buffer, graph_.type(input), append.input_strides});
    Define(append.whole, {buffer, graph_.type(append.whole), append.whole_strides});
    begun_concats_.insert(append.whole);
    appended_.insert(append.whole);
  }

  View Weight(ValueId value, const Packing& packing) {
    std::vector<View>& known = weight_views_[value];
    for (const View& view : known) {
      if (plan_.weights[plan_.buffers[view.buffer].index].packing == packing) return view;
    }
    const TensorType& type = graph_.type(value);
    View view = NewBuffer(type, Buffer::Kind::kWeight, static_cast<int>(plan_.weights.size()));
    view.names = NamesOf(graph_, value);
    Dim& bytes = plan_.buffers.back().bytes;
    if (!packing.format.empty())
      bytes = target_.PackedSize(packing, type.dtype, Evaluate(type.shape, {}));
    // Where codes share bytes, dense strides would reach past the buffer.
    if (bytes.value() < BytesOf(type).value()) std::ranges::fill(view.strides, Dim(0));
    plan_.weights.push_back({value, packing, plan_.weight_bytes, bytes.value()});
    plan_.weight_bytes += CeilDiv(bytes, kWeightAlignment).value() * kWeightAlignment;
    return known.emplace_back(std::move(view));
  }

  // A broadcast constant stays as small as its source if the reader can do with zero strides.
  View ConstantView(ValueId value, Access access) {
    const Node& producer = *graph_.producer(value);
    if (producer.op == Op::kBroadcast && access == Access::kStrided) {
      const View source = Weight(producer.inputs[0], {});
      if (std::optional<View> view = ApplyViewOp(producer, graph_.type(value), source))
        return *view;
    }
    return Weight(value, {});
  }

  // `value` in a form that `access` allows. A copy made for one reader serves the later ones too.
  View Read(ValueId value, Access access = Access::kStrided) {
    if (graph_.value(value).is_constant) return ConstantView(value, access);
    if (!Allows(access, views_[Index(value)])) {
      View strided = views_[Index(value)];
      if (!replaced_.empty()) replaced_.back().emplace_back(value, strided);
      const View dense = Define(value, NewBuffer(strided.type));
      AddCopy(graph_.producer(value), std::move(strided), dense);
    }
    return views_[Index(value)];
  }

  void AddCopy(const Node* node, View from, View to, bool may_overwrite = false) {
    if (ElementCount(to.type.shape) == 0) return;
    Step step = {.kernel = std::string(kCopyKernel),
                 .inputs = {std::move(from)},
                 .outputs = {std::move(to)}};
    if (node != nullptr) {
      step.origins = node->origins;
      step.role = node->role;
    }
    plan_.steps.push_back(std::move(step));
    may_overwrite_.push_back({may_overwrite});
  }

  absl::Status LowerNode(const Node& node) {
    if (IsView(node.op)) {
      LowerView(node);
    } else if (node.op == Op::kConcat) {
      LowerConcat(node);
    } else if (node.op == Op::kPad) {
      LowerPad(node);
    } else if (node.op == Op::kAllReduce) {
      LowerAllReduce(node);
    } else if (node.op == Op::kSwapOut || node.op == Op::kSwapIn) {
      LowerSwap(node);
    } else if (node.op == Op::kResult) {
      LowerVariable(node.output());
    } else {
      return LowerKernel(node);
    }
    return absl::OkStatus();
  }

  void LowerView(const Node& node) {
    for (const Access access : {Access::kStrided, Access::kDense}) {
      const View input = Read(node.inputs[0], access);
      if (std::optional<View> view = ApplyViewOp(node, graph_.type(node.output()), input)) {
        Define(node.output(), *std::move(view));
        return;
      }
    }
  }

  void LowerConcat(const Node& node) {
    for (const ConcatPart& part : PartsOf(node)) {
      if (!IsCopiedAtOnce(part)) CopyPart(part);
    }
  }

  std::vector<ConcatPart> PartsOf(const Node& concat) const {
    std::vector<ConcatPart> parts;
    Dim start = 0;
    for (const ValueId value : concat.inputs) {
      parts.push_back({&concat, value, start, parts.empty()});
      start = start + graph_.shape(value)[concat.attributes.GetInt("axis")];
    }
    return parts;
  }

  bool IsCopiedAtOnce(const ConcatPart& part) const {
    return part.concat->attributes.GetFlag("eager") && part.concat->after.empty() &&
           graph_.producer(part.value) != nullptr && !graph_.value(part.value).is_constant;
  }

  // The first copy makes the result's buffer.
  void CopyPart(const ConcatPart& part) {
    const ValueId whole = part.concat->output();
    if (begun_concats_.insert(whole).second) Define(whole, NewBuffer(graph_.type(whole)));
    if (part.is_first && appended_.contains(whole)) return;
    const int64_t axis = part.concat->attributes.GetInt("axis");
    View from = Read(part.value);
    if (from.buffer == views_[Index(whole)].buffer) {  // State that grows by some of itself.
      const View staged = NewBuffer(from.type);
      AddCopy(part.concat, std::exchange(from, staged), staged);
    }
    AddCopy(part.concat, std::move(from),
            Narrow(views_[Index(whole)], axis, part.start, graph_.shape(part.value)[axis]));
  }

  // Fills the two margins of each axis, and copies the data into what is left.
  void LowerPad(const Node& node) {
    View inside = Define(node.output(), NewBuffer(graph_.type(node.output())));
    const View fill = Read(node.inputs[1]);
    for (int axis = 0; axis < inside.type.rank(); ++axis) {
      const Dim& low = node.attributes.GetDims("low")[axis];
      const Dim& high = node.attributes.GetDims("high")[axis];
      const Dim& size = graph_.shape(node.inputs[0])[axis];
      for (const View& margin :
           {Narrow(inside, axis, 0, low), Narrow(inside, axis, low + size, high)}) {
        AddCopy(&node, {fill.buffer, margin.type, Shape(margin.type.rank()), fill.offset}, margin);
      }
      inside = Narrow(inside, axis, low, size);
    }
    AddCopy(&node, Read(node.inputs[0]), inside);
  }

  // It works in place, on a copy unless its operand dies here.
  void LowerAllReduce(const Node& node) {
    const View operand = Read(node.inputs[0]);
    const View result = Define(node.output(), NewBuffer(operand.type));
    AddCopy(&node, operand, result, /*may_overwrite=*/true);
    plan_.steps.push_back({.kernel = std::string(kAllReduceKernel),
                           .inputs = {result},
                           .outputs = {result},
                           .origins = node.origins,
                           .role = node.role});
    may_overwrite_.push_back({false});
  }

  void LowerSwap(const Node& node) {
    const View operand = Read(node.inputs[0], Access::kDense);
    const View result = Define(node.output(), NewBuffer(operand.type));
    plan_.buffers.back().is_slow = node.op == Op::kSwapOut;
    plan_.steps.push_back({.kernel = std::string(kTransferKernel),
                           .inputs = {operand},
                           .outputs = {result},
                           .origins = node.origins,
                           .role = node.role});
    may_overwrite_.push_back({false});
  }

  void LowerVariable(ValueId variable) {
    const View view = Define(variable, NewBuffer(graph_.type(variable)));
    if (const auto room = flat_->rooms.find(variable); room != flat_->rooms.end()) {
      plan_.buffers.back().bytes = room->second * ByteSize(view.type.dtype);
    }
  }

  void LowerActions(size_t position) {
    if (flat_ == nullptr) return;
    for (const Action& action :
         std::ranges::equal_range(flat_->actions, position, {}, &Action::position)) {
      action.step.kernel == kCopyKernel ? LowerAssignment(action) : LowerControl(action);
    }
  }

  void LowerControl(const Action& action) {
    Step step = action.step;
    for (const ValueId source : action.sources) step.inputs.push_back(Read(source));
    for (const ValueId target : action.targets) {
      step.inputs.push_back(EmptyView(views_[Index(target)].buffer, graph_.type(target).dtype));
    }
    step.outputs = {NewBuffer({DType::kU8, {0}})};
    // A copy that was made in a block may not have been made at all.
    if (step.kernel == kElseKernel || step.kernel == kEndKernel) {
      for (auto& [value, view] : replaced_.back() | std::views::reverse) {
        views_[Index(value)] = std::move(view);
      }
      replaced_.pop_back();
    }
    if (step.kernel == kIfKernel || step.kernel == kElseKernel || step.kernel == kWhileKernel) {
      replaced_.emplace_back();
    }
    may_overwrite_.emplace_back(step.inputs.size(), false);
    plan_.steps.push_back(std::move(step));
  }

  void LowerAssignment(const Action& action) {
    const Node source = {.origins = action.step.origins};
    std::vector<std::pair<View, View>> copies;
    absl::flat_hash_set<int> written;
    for (size_t i = 0; i < action.targets.size(); ++i) {
      if (action.sources[i] == action.targets[i]) continue;
      const View from = Read(action.sources[i]);
      const View& variable = views_[Index(action.targets[i])];
      View to = DenseView(variable.buffer, from.type);
      to.offset = action.row.value_or(0) * ElementCount(from.type.shape);
      to.names = variable.names;
      written.insert(to.buffer);
      copies.emplace_back(from, std::move(to));
    }
    for (auto& [from, to] : copies) {
      if (!written.contains(from.buffer)) continue;
      const View staged = NewBuffer(from.type);
      AddCopy(&source, std::exchange(from, staged), staged);
    }
    for (auto& [from, to] : copies) AddCopy(&source, std::move(from), std::move(to));
  }

  absl::Status LowerKernel(const Node& node) {
    ASSIGN_OR_RETURN(const KernelChoice choice, target_.ChooseKernel(graph_, node));
    Step step = {.kernel = choice.kernel,
                 .attributes = node.attributes,
                 .origins = node.origins,
                 .role = node.role,
                 .flops = FlopCount(graph_, node)};
    std::vector<bool> may_overwrite;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const OperandUse& use = choice.inputs[i];
      step.inputs.push_back(use.packing.format.empty() ? Read(node.inputs[i], use.access)
                                                       : Weight(node.inputs[i], use.packing));
      may_overwrite.push_back(use.may_overwrite);
    }
    step.outputs = {Define(node.output(), NewBuffer(graph_.type(node.output())))};
    plan_.steps.push_back(std::move(step));
    may_overwrite_.push_back(std::move(may_overwrite));
    return absl::OkStatus();
  }

  // An output that fills a temporary buffer takes it over. Any other is copied.
  void LowerOutput(int index) {
    const ValueId value = graph_.outputs[index].value;
    const View view = Read(value);
    Buffer& buffer = plan_.buffers[view.buffer];
    if (buffer.kind == Buffer::Kind::kTemporary && view.offset == 0 &&
        Allows(Access::kDense, view) && buffer.bytes == BytesOf(view.type)) {
      buffer.kind = Buffer::Kind::kOutput;
      buffer.index = index;
      return;
    }
    View copy = NewBuffer(view.type, Buffer::Kind::kOutput, index);
    copy.names = view.names;
    AddCopy(graph_.producer(value), view, std::move(copy));
  }

  void ExtractRecipes() {
    std::vector<ValueId> roots;
    roots.reserve(plan_.weights.size());
    for (const PlanWeight& weight : plan_.weights) roots.push_back(weight.value);
    std::vector<ValueId> mapped(graph_.value_count(), kNoValue);
    for (const NodeId id : Ancestors(graph_, roots))
      plan_.recipes.CopyNode(graph_, graph_.node(id), mapped);
    for (PlanWeight& weight : plan_.weights) {
      weight.value = mapped[Index(weight.value)];
      weight.sources = SourcesOf(plan_.recipes, weight.value);
      plan_.recipes.outputs.push_back(
          {absl::StrCat("w", plan_.recipes.outputs.size()), weight.value});
    }
    plan_.recipes.weights_read = graph_.weights_read;
  }

  const Graph& graph_;
  const Target& target_;
  const FlatGraph* flat_;
  Plan plan_;
  // For each open block, the views that were replaced by copies in it.
  std::vector<std::vector<std::pair<ValueId, View>>> replaced_;
  std::vector<View> views_;  // Of each value that is not constant.
  absl::flat_hash_map<ValueId, std::vector<View>> weight_views_;
  absl::flat_hash_set<ValueId> begun_concats_;
  absl::flat_hash_set<ValueId> appended_;  // The concats that are state.
  Overwrites may_overwrite_;
};

}  // namespace

absl::StatusOr<Plan> Lower(const Graph& graph, const Target& target) {
  if (!HasControl(graph)) return Lowering(graph, target, nullptr).Run();
  ASSIGN_OR_RETURN(const FlatGraph flat, Flatten(graph));
  return Lowering(flat.graph, target, &flat).Run();
}

}  // namespace thimble
