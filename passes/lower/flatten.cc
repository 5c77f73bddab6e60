#include "passes/lower/flatten.h"

#include <algorithm>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "ir/status.h"

namespace thimble {
namespace {

void CollectRunSymbols(const Graph& graph, std::set<std::string>& symbols) {
  for (const auto& [symbol, binder] : graph.binders()) symbols.insert(symbol);
  for (const Node& node : graph.nodes()) {
    for (const std::string_view key : BodyKeys(node)) {
      CollectRunSymbols(node.attributes.GetBody(key), symbols);
    }
  }
}

// Tells most leaves apart.
std::string LeafKey(const Node& node) {
  if (node.op != Op::kConstant) return "";
  const Constant& leaf = node.attributes.GetConstant("value");
  if (!leaf.is_literal()) return leaf.name();
  const Tensor value = *leaf.Load();
  return {reinterpret_cast<const char*>(value.data()), static_cast<size_t>(value.byte_size())};
}

class Flattener {
 public:
  Flattener() : b_(flat_.graph) {}

  absl::StatusOr<FlatGraph> Run(const Graph& graph) && {
    flat_.signature = graph.signature();
    CollectRunSymbols(graph, run_symbols_);
    Values inputs;
    for (const Port& input : graph.inputs()) {
      inputs.push_back(b_.Input(input.name, graph.type(input.value)));
      flat_.graph.value(inputs.back()).names = graph.value(input.value).names;
      input_symbols_.merge(SymbolsOf(graph.shape(input.value)));
    }
    Values outputs = Inline(graph, inputs, /*is_body=*/false);
    for (const StateLink& link : graph.state) {
      const TensorType& type = flat_.signature.outputs[link.output].type;
      const bool is_late = !std::ranges::includes(input_symbols_, SymbolsOf(type.shape));
      // A copy keeps updates in place away from blocks, and from sizes that the run decides.
      ValueId& output = outputs[link.output];
      if (IsInVariable(output) == is_late) continue;
      const ValueId settled = Variable(type);
      Copy({output}, {settled});
      output = b_.Emit(Op::kReshape, {settled}, {{"shape", type.shape}});
    }
    for (size_t i = 0; i < outputs.size(); ++i) b_.Output(graph.outputs[i].name, outputs[i]);
    RETURN_IF_ERROR(b_.status());
    flat_.graph.state = graph.state;
    flat_.signature.run_symbols.assign(run_symbols_.begin(), run_symbols_.end());
    return std::move(flat_);
  }

 private:
  using Values = std::vector<ValueId>;

  bool IsInVariable(ValueId x) const {
    const Node* node = flat_.graph.producer(x);
    while (node != nullptr && IsView(node->op)) node = flat_.graph.producer(node->inputs[0]);
    return node != nullptr && node->op == Op::kResult;
  }

  void At(const Node& node) {
    origins_ = node.origins;
    b_.SetOrigins(node.origins);
  }

  Action& Add(std::string_view kernel, Attributes attributes = {}) {
    return flat_.actions.emplace_back(Action{
        flat_.graph.nodes().size(),
        {.kernel = std::string(kernel), .attributes = std::move(attributes), .origins = origins_}});
  }

  void Copy(Values sources, Values targets, std::optional<Dim> row = std::nullopt) {
    Action& action = Add(kCopyKernel);
    action.sources = std::move(sources);
    action.targets = std::move(targets);
    action.row = std::move(row);
  }

  void Bind(const Shape& symbols, const Shape& values) {
    if (!symbols.empty()) Add(kBindKernel, {{"symbols", symbols}, {"values", values}});
  }

  void Require(const Requirement& requirement) {
    Add(kRequireKernel,
        {{"sizes", Shape{requirement.a, requirement.b}}, {"source", requirement.source}});
  }

  ValueId Variable(const TensorType& type) {
    return b_.Emit(
        Op::kResult, {b_.DimScalar(0)},
        {{"index", int64_t{0}}, {"type", std::string(Name(type.dtype))}, {"shape", type.shape}});
  }

  Values Variables(absl::Span<const TensorType> types) {
    Values variables;
    for (const TensorType& type : types) variables.push_back(Variable(type));
    return variables;
  }

  // The sizes of `values` where those of `variables` are among `symbols`.
  Assignment Match(const Shape& symbols, const Values& variables, const Values& values) const {
    Assignment assignment;
    for (size_t i = 0; i < variables.size(); ++i) {
      const absl::Span<const Dim> actual = b_.shape(values[i]);
      MatchSymbols(symbols, absl::MakeSpan(b_.shape(variables[i])).last(actual.size()), actual,
                   assignment);
    }
    return assignment;
  }

  void CopyPlain(const Graph& graph, const Node& node, Values& mapped) {
    Values inputs;
    for (const ValueId input : node.inputs) inputs.push_back(mapped[Index(input)]);
    if (!graph.value(node.output()).is_constant) {
      flat_.graph.CopyNode(graph, node, mapped);
      // A part that is a variable exists before it is written.
      flat_.graph.node(flat_.graph.value(mapped[Index(node.output())]).producer)
          .attributes.Erase("eager");
      return;
    }
    Values& alike = recipes_[{node.op, std::move(inputs), LeafKey(node)}];
    const auto same = std::ranges::find_if(
        alike, [&](ValueId x) { return flat_.graph.producer(x)->attributes == node.attributes; });
    if (same != alike.end()) {
      mapped[Index(node.output())] = *same;
    } else {
      flat_.graph.CopyNode(graph, node, mapped);
      alike.push_back(mapped[Index(node.output())]);
    }
  }

  Values Inline(const Graph& graph, const Values& inputs, bool is_body = true) {
    flat_.graph.weights_read.insert(graph.weights_read.begin(), graph.weights_read.end());
    Values mapped(graph.value_count(), kNoValue);
    for (size_t i = 0; i < inputs.size(); ++i) mapped[Index(graph.inputs()[i].value)] = inputs[i];
    std::multimap<ValueId, const Requirement*> requirements;
    for (const Requirement& r : graph.requirements) requirements.emplace(LastBinder(graph, r), &r);
    const auto require_after = [&](ValueId binder) {
      for (auto [at, end] = requirements.equal_range(binder); at != end; ++at) Require(*at->second);
    };
    if (is_body) require_after(kNoValue);

    std::vector<bool> is_read(graph.value_count());
    for (const Port& output : graph.outputs) is_read[Index(output.value)] = true;
    for (const Node& node : graph.nodes()) {
      if (node.op == Op::kResult) continue;
      for (const ValueId input : node.inputs) is_read[Index(input)] = true;
    }
    std::map<ValueId, Values> results;
    for (const Node& node : graph.nodes()) {
      if (!IsControl(node.op)) {
        CopyPlain(graph, node, mapped);
        continue;
      }
      At(node);
      Values operands;
      for (const ValueId input : node.inputs) operands.push_back(mapped[Index(input)]);
      ValueId& value = mapped[Index(node.output())];
      const bool has_reader = is_read[Index(node.output())];
      if (node.op == Op::kResult) {
        value = results[node.inputs[0]][node.attributes.GetInt("index")];
        // A branch writes a result once, so that copy stands for it. A loop does not.
        if (graph.producer(node.inputs[0])->op == Op::kIf) {
          flat_.graph.value(value).names = graph.value(node.output()).names;
        }
        value = b_.Emit(Op::kReshape, {value}, {{"shape", graph.shape(node.output())}});
        flat_.graph.value(value).names = graph.value(node.output()).names;
      } else if (node.op == Op::kBind) {
        Add(kBindKernel, node.attributes).sources = operands;
        value = operands[0];
      } else if (node.op == Op::kIf) {
        results[node.output()] = InlineIf(node, operands);
        value = has_reader ? b_.Cast(operands[0], DType::kI64) : b_.DimScalar(0);
      } else {
        results[node.output()] = InlineWhile(node, operands);
        value = b_.DimScalar(has_reader ? node.attributes.GetDims("symbols")[0] : 0);
      }
      require_after(node.output());
    }
    Values outputs;
    for (const Port& output : graph.outputs) outputs.push_back(mapped[Index(output.value)]);
    return outputs;
  }

  Values InlineIf(const Node& node, const Values& operands) {
    Values results = Variables(ResultTypes(node));
    Add(kIfKernel).sources = {operands[0]};
    for (const auto& [key, closer] : {std::pair("then", kElseKernel), {"else", kEndKernel}}) {
      const Values outputs =
          Inline(node.attributes.GetBody(key), Values(operands.begin() + 1, operands.end()));
      At(node);
      const Assignment sizes = Match(node.attributes.GetDims("symbols"), results, outputs);
      Bind(sizes.symbols, sizes.values);
      Copy(outputs, results);
      Add(closer);
    }
    return results;
  }

  // For each of `symbols`, one that holds its next value while the old one is still needed.
  Shape NextSymbols(const Shape& symbols, const Values& variables) {
    Shape next;
    std::map<std::string, Dim, std::less<>> renamed;
    for (const Dim& symbol : symbols) {
      std::string name(symbol.symbol().value_or(""));
      const std::string old = name;
      while (input_symbols_.contains(name) || !run_symbols_.insert(name).second) name += '+';
      renamed[old] = next.emplace_back(Dim::Symbol(name));
    }
    for (const ValueId variable : variables) {
      const Dim count = ElementCount(b_.shape(variable));
      flat_.rooms[variable] = Max(count, count.Replace(renamed));
    }
    return next;
  }

  Values InlineWhile(const Node& node, Values operands) {
    const Shape& symbols = node.attributes.GetDims("symbols");
    const Dim& trip = symbols[0];
    const int64_t count = node.attributes.GetInt("carried");
    const bool is_conditional = node.attributes.GetFlag("conditional");
    Values results = Variables(ResultTypes(node));
    const Values carried(results.begin(), results.begin() + count);
    const Values stacks(results.begin() + count, results.end());
    for (const ValueId stack : stacks) {
      const Dim each = ElementCount(absl::MakeSpan(b_.shape(stack)).subspan(1));
      if (is_conditional) flat_.rooms[stack] = (trip + 1) * each;
    }

    const Assignment first = Match(symbols, carried, operands);
    const Shape next = NextSymbols(first.symbols, carried);
    Bind(symbols, Shape(symbols.size()));
    Bind(first.symbols, first.values);
    Bind(next, first.values);
    Copy({operands.begin(), operands.begin() + count}, carried);
    Attributes attributes = node.attributes;
    for (const char* key : {"body", "carried", "shapes"}) attributes.Erase(key);
    attributes.Set("symbols", Shape{trip});
    Action& opener = Add(kWhileKernel, std::move(attributes));
    if (is_conditional) opener.sources = {carried[0]};
    opener.targets = results;

    std::ranges::copy(carried, operands.begin());
    Values outputs = Inline(node.attributes.GetBody("body"), operands);
    At(node);
    const Values rows(outputs.begin() + count, outputs.end());
    const Assignment row_sizes = Match(symbols, stacks, rows);
    for (size_t i = 0; i < row_sizes.symbols.size(); ++i) {
      const Dim is_later = Min(trip, 1);
      Require({is_later * row_sizes.symbols[i], is_later * row_sizes.values[i],
               "every trip must give an output of one shape"});
    }
    Bind(row_sizes.symbols, row_sizes.values);
    Copy(rows, stacks, trip);
    outputs.resize(count);
    Bind(next, Match(symbols, carried, outputs).values);
    Copy(outputs, carried);
    Bind(first.symbols, next);
    Add(kEndKernel);
    return results;
  }

  FlatGraph flat_;
  Builder b_;
  std::vector<Origin> origins_;
  std::set<std::string> input_symbols_;
  std::set<std::string> run_symbols_;
  absl::flat_hash_map<std::tuple<Op, Values, std::string>, Values> recipes_;
};

}  // namespace

absl::StatusOr<FlatGraph> Flatten(const Graph& graph) { return Flattener().Run(graph); }

}  // namespace thimble
