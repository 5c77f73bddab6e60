#include "ir/onnx/run_time.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Stands in each name that NewSymbol makes.
constexpr char kRunSymbolMark = '#';
// Lists of sizes are put together in a few nodes.
constexpr int kMaxSizeNodes = 32;

bool IsShortList(const Shape& shape) {
  return IsStatic(shape) && ElementCount(shape).value() <= KnownValues::kSmall;
}

// Whether it only puts sizes together. Arithmetic on one number may start from a negative one.
bool PassesSizesOn(const Builder& b, const Node& node) {
  for (const ValueId input : node.inputs) {
    if (!IsShortList(b.shape(input)) || IsFloat(b.dtype(input))) return false;
  }
  if (node.op == Op::kReshape) return true;
  if (node.op == Op::kMap && node.attributes.GetProgram("program").code[0].op == ScalarOp::kCast) {
    return true;
  }
  return ElementCount(b.shape(node.output())) != 1 &&
         (node.op == Op::kMap || node.op == Op::kConcat || node.op == Op::kPad || IsView(node.op));
}

}  // namespace

bool IsRunSize(const Dim& size) {
  return std::ranges::any_of(SymbolsOf({size}), [](const std::string& name) {
    return absl::StrContains(name, kRunSymbolMark);
  });
}

RunTime::RunTime(Builder& builder, KnownValues& known, bool is_allowed)
    : b(builder), known(known), is_allowed(is_allowed) {
  for (const Port& input : b.graph().inputs()) {
    for (const std::string& symbol : SymbolsOf(b.shape(input.value))) symbols_[symbol] = 0;
  }
}

Dim RunTime::NewSymbol(std::string_view stem) {
  const size_t number = symbols_.size() + 1;
  std::string name = absl::StrCat(stem, std::string(1, kRunSymbolMark), number);
  while (!symbols_.try_emplace(name, number).second) name += kRunSymbolMark;
  return Dim::Symbol(name);
}

ValueId RunTime::Opaque(const TensorType& type) {
  return b.Emit(
      Op::kResult, {b.DimScalar(0)},
      {{"index", int64_t{0}}, {"type", std::string(Name(type.dtype))}, {"shape", type.shape}});
}

absl::StatusOr<Dim> RunTime::Size(ValueId count) {
  count = b.Reshape(b.Cast(count, DType::kI64), {});
  RETURN_IF_ERROR(b.status());
  if (!is_allowed || known.IsKnown(count)) {
    ASSIGN_OR_RETURN(const Shape size, known.Dims(count));
    return size[0];
  }
  Dim symbol = NewSymbol("n");
  b.Emit(Op::kBind, {count}, {{"symbols", Shape{symbol}}});
  return symbol;
}

absl::StatusOr<Shape> RunTime::Dims(ValueId x) {
  RETURN_IF_ERROR(b.status());
  if (!IsShortList(b.shape(x)) || !IsData(x)) return known.Dims(x);
  x = b.Cast(x, DType::kI64);
  const ValueId followed = OnSymbols(x, 0);
  return known.Dims(known.IsKnown(followed) ? followed : BindEach(x));
}

ValueId RunTime::OnSymbols(ValueId x, int depth) {
  if (!b.ok() || known.IsKnown(x)) return x;
  return Once("sizes", x, [&] {
    const Node* node = b.graph().producer(x);
    if (node == nullptr || depth == kMaxSizeNodes || !PassesSizesOn(b, *node)) return BindEach(x);
    ValueList inputs = node->inputs;
    for (ValueId& input : inputs) input = OnSymbols(input, depth + 1);
    return b.Emit(node->op, std::move(inputs), node->attributes);
  });
}

ValueId RunTime::BindEach(ValueId x) {
  const ValueId list = b.Reshape(x, {ElementCount(b.shape(x))});
  Shape sizes;
  for (int64_t i = 0; b.ok() && i < b.shape(list)[0].value(); ++i) {
    const absl::StatusOr<Dim> size = Size(b.SliceAxis(list, 0, i, 1));
    if (!size.ok()) return b.Fail(size.status());
    sizes.push_back(*size);
  }
  return b.ok() ? known.Emit(b.type(x), sizes) : kNoValue;
}

bool RunTime::CanCompute(ValueId x) {
  if (!is_allowed) return false;
  const Sources sources = Trace(x);
  return sources.has_data || sources.has_input || sources.has_branch;
}

RunTime::Sources RunTime::Trace(ValueId x) {
  const Graph& graph = b.graph();
  Sources sources;
  absl::flat_hash_set<ValueId> seen;
  ValueList pending = {x};
  while (b.ok() && !pending.empty() && !sources.has_data) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (graph.value(value).is_constant || !seen.insert(value).second) continue;
    sources.has_data = !IsShortList(b.shape(value)) && known.DependsOnInputs(value);
    const Node* node = graph.producer(value);
    if (node == nullptr) {
      sources.has_input = true;
    } else if (node->op == Op::kResult) {
      // Once its condition is known, a branch may give sizes that are.
      const Node* source = graph.producer(node->inputs[0]);
      sources.has_branch = true;
      sources.has_data = sources.has_data || source->op != Op::kIf;
      if (source->op == Op::kIf) pending.push_back(source->inputs[0]);
    } else {
      std::set<std::string> symbols;
      node->attributes.CollectSymbols(symbols);
      for (const std::string& symbol : symbols) {
        sources.has_data = sources.has_data || symbols_.at(symbol) > 0;
      }
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  return sources;
}

ValueId RunTime::Once(std::string_view what, ValueId x, absl::FunctionRef<ValueId()> make) {
  MemoKey key(what, x);
  if (const auto found = memos_.find(key); found != memos_.end()) return found->second;
  const ValueId made = make();
  memo_order_.push_back(key);
  return memos_[std::move(key)] = made;
}

RunTime::Mark RunTime::Enter() const {
  return {b.graph().value_count(), b.graph().requirements.size(), symbols_.size(),
          memo_order_.size(), known.Mark()};
}

std::vector<Requirement> RunTime::Leave(const Mark& mark) {
  for (; memo_order_.size() > mark.memos; memo_order_.pop_back()) memos_.erase(memo_order_.back());
  known.Forget(mark.known);
  std::vector<Requirement>& all = b.graph().requirements;
  std::vector<Requirement> own(all.begin() + static_cast<int64_t>(mark.requirements), all.end());
  all.resize(mark.requirements);
  return own;
}

bool RunTime::IsLocal(const Dim& size, const Mark& mark) const {
  return std::ranges::any_of(SymbolsOf({size}), [&](const std::string& symbol) {
    return symbols_.at(symbol) > mark.symbols;
  });
}

ValueId RunTime::Sequence(SequenceValue sequence) {
  if (!std::ranges::all_of(sequence.elements, [&](ValueId x) { return IsTensor(x); })) {
    return b.Fail(Unsupported("a sequence can hold only tensors"));
  }
  const ValueId x = None();
  if (b.ok()) containers_[x] = std::move(sequence);
  return x;
}

ValueId RunTime::None() {
  const ValueId x = Opaque({});
  if (b.ok()) containers_[x] = std::nullopt;
  return x;
}

const SequenceValue* RunTime::AsSequence(ValueId x) const {
  const auto found = containers_.find(x);
  if (found == containers_.end()) return nullptr;
  const std::optional<SequenceValue>& sequence = found->second;
  return sequence ? &*sequence : nullptr;
}

}  // namespace thimble
