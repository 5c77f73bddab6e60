#include "ir/control.h"

#include <algorithm>
#include <set>
#include <string>

#include "ir/op_types.h"
#include "ir/status.h"

namespace thimble {
namespace {

using TensorTypes = std::vector<TensorType>;

bool IsControlOp(const Node& node) { return IsControl(node.op); }

TensorTypes TypesOf(const Graph& graph, const std::vector<Port>& ports) {
  TensorTypes types;
  types.reserve(ports.size());
  for (const Port& port : ports) types.push_back(graph.type(port.value));
  return types;
}

// The body's outputs with the sizes that `shapes` lists. Those from `first_stacked` on gain an
// axis.
absl::StatusOr<TensorTypes> Results(const Graph& body, const Shape& shapes, size_t first_stacked) {
  TensorTypes types = TypesOf(body, body.outputs);
  auto next = shapes.begin();
  for (size_t i = 0; i < types.size(); ++i) {
    const int rank = types[i].rank() + (i >= first_stacked ? 1 : 0);
    if (shapes.end() - next < rank) return Invalid("'shapes' has too few sizes");
    types[i].shape.assign(next, next + rank);
    RETURN_IF_ERROR(CheckShape(types[i].shape));
    next += rank;
  }
  if (next != shapes.end()) return Invalid("'shapes' has too many sizes");
  return types;
}

absl::Status CheckSymbols(const Shape& symbols) {
  if (std::ranges::all_of(symbols, [](const Dim& dim) { return dim.symbol().has_value(); }) &&
      SymbolsOf(symbols).size() == symbols.size()) {
    return absl::OkStatus();
  }
  return Invalid("expected distinct symbols, but got ", ToString(symbols));
}

// Whether `actual` is `pattern`, with any size where that has one of `symbols` on its own. No other
// size of `pattern` may mention them.
absl::Status CheckMatch(const Shape& symbols, const TensorType& pattern, const TensorType& actual) {
  bool fits = pattern.dtype == actual.dtype && pattern.rank() == actual.rank();
  for (int axis = 0; fits && axis < pattern.rank(); ++axis) {
    const Dim& size = pattern.shape[axis];
    if (std::ranges::count(symbols, size) > 0) continue;
    fits = size == actual.shape[axis] &&
           std::ranges::none_of(SymbolsOf({size}), [&](const std::string& symbol) {
             return std::ranges::count(symbols, Dim::Symbol(symbol)) > 0;
           });
  }
  return fits ? absl::OkStatus() : Invalid("expected ", pattern, ", but got ", actual);
}

absl::Status CheckStandOnce(absl::Span<const Dim> symbols, const Shape& shapes) {
  for (const Dim& symbol : symbols) {
    if (std::ranges::count(shapes, symbol) != 1) {
      return Invalid("the symbol ", symbol, " must stand once in 'shapes'");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOneSize(const Attributes& attributes, std::string_view key) {
  if (!attributes.Has(key) || attributes.GetDims(key).size() == 1) return absl::OkStatus();
  return Invalid("'", key, "' must hold one size");
}

absl::Status CheckScalar(absl::Span<const TensorType> inputs, DType dtype) {
  if (!inputs.empty() && inputs[0] == TensorType{dtype}) return absl::OkStatus();
  return Invalid("the first input must be a scalar of ", dtype);
}

}  // namespace

absl::StatusOr<TensorType> InferBind(absl::Span<const TensorType> inputs,
                                     const Attributes& attributes) {
  RETURN_IF_ERROR(CheckScalar(inputs, DType::kI64));
  RETURN_IF_ERROR(CheckOneSize(attributes, "symbols"));
  RETURN_IF_ERROR(CheckSymbols(attributes.GetDims("symbols")));
  return inputs[0];
}

absl::StatusOr<TensorType> InferIf(absl::Span<const TensorType> inputs,
                                   const Attributes& attributes) {
  const Shape& symbols = attributes.GetDims("symbols");
  const Shape& shapes = attributes.GetDims("shapes");
  RETURN_IF_ERROR(CheckScalar(inputs, DType::kBool));
  RETURN_IF_ERROR(CheckSymbols(symbols));
  RETURN_IF_ERROR(CheckStandOnce(symbols, shapes));
  const Graph& first = attributes.GetBody("then");
  ASSIGN_OR_RETURN(const TensorTypes results, Results(first, shapes, first.outputs.size()));
  for (const std::string_view key : {"then", "else"}) {
    const Graph& body = attributes.GetBody(key);
    if (!std::ranges::equal(inputs.subspan(1), TypesOf(body, body.inputs()))) {
      return Invalid("the inputs of '", key, "' are not the operands");
    }
    if (body.outputs.size() != results.size()) {
      return Invalid("the branches have different numbers of outputs");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      RETURN_IF_ERROR(WithContext(CheckMatch(symbols, results[i], body.type(body.outputs[i].value)),
                                  absl::StrCat("output ", i, " of '", key, "'")));
    }
  }
  return TensorType{DType::kI64};
}

absl::StatusOr<TensorType> InferWhile(absl::Span<const TensorType> inputs,
                                      const Attributes& attributes) {
  const Shape& symbols = attributes.GetDims("symbols");
  const Shape& shapes = attributes.GetDims("shapes");
  const Graph& body = attributes.GetBody("body");
  const int64_t carried = attributes.GetInt("carried");
  const bool conditional = attributes.GetFlag("conditional");
  RETURN_IF_ERROR(CheckSymbols(symbols));
  RETURN_IF_ERROR(CheckOneSize(attributes, "trips"));
  if (symbols.empty()) return Invalid("expected a symbol that counts the trips");
  if (!conditional && !attributes.Has("trips")) return Invalid("the loop never ends");
  if (conditional) RETURN_IF_ERROR(CheckScalar(inputs, DType::kBool));
  if (body.inputs().size() != inputs.size()) return Invalid("expected an operand for each input");
  if (carried < (conditional ? 1 : 0) || carried > std::ssize(inputs) ||
      carried > std::ssize(body.outputs)) {
    return Invalid("'carried' is out of range");
  }
  RETURN_IF_ERROR(CheckStandOnce(absl::MakeSpan(symbols).subspan(1), shapes));
  ASSIGN_OR_RETURN(const TensorTypes results, Results(body, shapes, carried));
  const TensorTypes parameters = TypesOf(body, body.inputs());
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const bool fits = i < carried ? parameters[i] == results[i] &&
                                        std::ranges::count(results[i].shape, symbols[0]) == 0 &&
                                        CheckMatch(symbols, results[i], inputs[i]).ok()
                                  : parameters[i] == inputs[i];
    if (!fits) return Invalid("operand ", i, " does not fit the body's input ", parameters[i]);
  }
  const Dim length = conditional ? symbols[0] : attributes.GetDims("trips")[0];
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    TensorType each = results[i];
    if (i >= carried) {
      each.shape.erase(each.shape.begin());
      if (results[i].shape[0] != length || std::ranges::count(each.shape, symbols[0]) > 0) {
        return Invalid("result ", i, " must have the first size ", length, ", and no other");
      }
    }
    RETURN_IF_ERROR(WithContext(CheckMatch(symbols, each, body.type(body.outputs[i].value)),
                                absl::StrCat("output ", i, " of the body")));
  }
  return TensorType{DType::kI64};
}

absl::StatusOr<TensorType> InferResult(absl::Span<const TensorType> inputs,
                                       const Attributes& attributes) {
  RETURN_IF_ERROR(CheckScalar(inputs, DType::kI64));
  const std::optional<DType> dtype = ParseDType(attributes.GetString("type"));
  if (!dtype) return Invalid("there is no type '", attributes.GetString("type"), "'");
  return TensorType{*dtype, attributes.GetDims("shape")};
}

std::vector<TensorType> ResultTypes(const Node& node) {
  const bool is_loop = node.op == Op::kWhile;
  const Graph& body = node.attributes.GetBody(is_loop ? "body" : "then");
  return *Results(body, node.attributes.GetDims("shapes"),
                  is_loop ? node.attributes.GetInt("carried") : body.outputs.size());
}

void MatchSymbols(absl::Span<const Dim> symbols, absl::Span<const Dim> pattern,
                  absl::Span<const Dim> actual, Assignment& assignment) {
  for (size_t axis = 0; axis < pattern.size(); ++axis) {
    if (std::ranges::count(symbols, pattern[axis]) == 0) continue;
    assignment.symbols.push_back(pattern[axis]);
    assignment.values.push_back(actual[axis]);
  }
}

ValueId LastBinder(const Graph& graph, const Requirement& requirement) {
  ValueId last = kNoValue;
  if (graph.binders().empty()) return last;
  for (const std::string& symbol : SymbolsOf({requirement.a, requirement.b})) {
    if (const auto found = graph.binders().find(symbol); found != graph.binders().end()) {
      last = std::max(last, found->second);
    }
  }
  return last;
}

std::vector<std::string_view> BodyKeys(const Node& node) {
  if (node.op == Op::kIf) return {"then", "else"};
  if (node.op == Op::kWhile) return {"body"};
  return {};
}

bool HasControl(const Graph& graph) { return std::ranges::any_of(graph.nodes(), IsControlOp); }

absl::Status RefuseControl(const Graph& graph, std::string_view job) {
  for (const Node& node : graph.nodes()) {
    if (!IsControl(node.op)) continue;
    const std::string_view what = node.op == Op::kBind ? "a size that depends on data"
                                  : node.op == Op::kIf ? "a branch that is chosen during the run"
                                                       : "a loop";
    return WithContext(Unsupported(job, " does not support ", what), Describe(node.origins));
  }
  return absl::OkStatus();
}

}  // namespace thimble
