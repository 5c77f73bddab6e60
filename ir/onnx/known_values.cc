#include "ir/onnx/known_values.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/needs.h"
#include "ir/onnx/run_time.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Far more than any op's list of sizes, so that a model cannot make import fold a large tensor.
constexpr int64_t kMaxNumbers = 1 << 16;

constexpr std::string_view kLeftToRun =
    "must be known when the model is compiled, but depends on what the run decides";

// The position in an operand of shape `from` that element `index` of the shape `to` reads.
int64_t BroadcastIndex(const Shape& from, const Shape& to, int64_t index) {
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t axis = from.size(); axis-- > 0;) {
    position += index % to[axis].value() % from[axis].value() * stride;
    stride *= from[axis].value();
    index /= to[axis].value();
  }
  return position;
}

// Nothing if one is not a whole number.
std::optional<Shape> WholeNumbers(const std::vector<SymbolicNumber>& elements) {
  Shape numbers;
  for (const auto& [numerator, denominator] : elements) {
    numbers.push_back(FloorDiv(numerator, denominator));
    if (denominator != 1 && numbers.back() * denominator != numerator) return std::nullopt;
  }
  return numbers;
}

absl::StatusOr<Shape> WholeNumbers(const Tensor& tensor) {
  if (tensor.dtype() == DType::kI64) return ToShape(tensor.values<int64_t>());
  Shape numbers;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.GetAsDouble(i);
    if (value != std::floor(value) || std::abs(value) > 0x1p53) {
      return Invalid("expected whole numbers, but got ", value);
    }
    numbers.emplace_back(static_cast<int64_t>(value));
  }
  return numbers;
}

}  // namespace

absl::Status NeedsFixedSize(const Dim& size) {
  if (IsRunSize(size)) return Unsupported("needs a fixed size where the run decides one");
  std::set<std::string> symbols;
  size.CollectSymbols(symbols);
  return NeedsError({.input_shapes = true},
                    absl::StrCat("needs a fixed size where there is a symbolic one; fix '",
                                 absl::StrJoin(symbols, "', '"), "'"));
}

absl::StatusOr<Shape> KnownValues::Dims(ValueId x) {
  RETURN_IF_ERROR(builder_.status());
  if (SourceOf(x) == Source::kConstants) {
    ASSIGN_OR_RETURN(const Tensor tensor, Numbers(x));
    return WholeNumbers(tensor);
  }
  if (const std::optional<Elements>& elements = Find(x).elements) {
    if (std::optional<Shape> numbers = WholeNumbers(*elements)) return *std::move(numbers);
  }
  return Explain(x);
}

absl::StatusOr<Tensor> KnownValues::Numbers(ValueId x) {
  RETURN_IF_ERROR(builder_.status());
  const TensorType& type = builder_.type(x);
  if (SourceOf(x) == Source::kConstants) {
    if (ElementCount(type.shape).value() > kMaxNumbers) {
      return Invalid("expected at most ", kMaxNumbers, " numbers, but got ", type);
    }
    return Find(x).tensor;
  }
  const std::optional<Elements>& elements = Find(x).elements;
  if (!elements) return Explain(x);
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(type.dtype, Evaluate(type.shape, {})));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto& [numerator, denominator] = (*elements)[i];
    if (!numerator.is_static()) return NeedsFixedSize(numerator);
    if (denominator != 1) return Explain(x);
    if (type.dtype == DType::kI64) {
      tensor.values<int64_t>()[i] = numerator.value();
    } else {
      tensor.SetFromDouble(i, static_cast<double>(numerator.value()));
    }
  }
  return tensor;
}

bool KnownValues::IsKnown(ValueId x) {
  if (!builder_.ok() || DependsOnInputs(x)) return false;
  if (SourceOf(x) == Source::kConstants) return true;
  const std::optional<Elements>& elements = Find(x).elements;
  return elements && WholeNumbers(*elements);
}

void KnownValues::Forget(size_t mark) {
  for (; symbolic_.size() > mark; symbolic_.pop_back()) entries_.erase(symbolic_.back());
}

bool KnownValues::IsShapeArithmetic(ValueId x) {
  return builder_.ok() && SourceOf(x) == Source::kSymbols && IsSmall(x);
}

ValueId KnownValues::Simplify(ValueId x) {
  if (IsFloat(builder_.dtype(x)) || !IsShapeArithmetic(x)) return x;
  const std::optional<Elements>& elements = Find(x).elements;
  const std::optional<Shape> numbers = elements ? WholeNumbers(*elements) : std::nullopt;
  return numbers ? Emit(builder_.type(x), *numbers) : x;
}

ValueId KnownValues::Emit(const TensorType& type, const Shape& elements) {
  const std::optional<Ints> numbers = ToInts(elements);
  const ValueId wide =
      numbers ? builder_.Literal(Tensor::Of<int64_t>(Evaluate(type.shape, {}), *numbers))
              : builder_.Reshape(builder_.Dims(elements), type.shape);
  const ValueId result = builder_.Cast(wide, type.dtype);
  if (!numbers && builder_.ok()) {
    Elements known;
    known.reserve(elements.size());
    for (const Dim& element : elements) known.push_back({element});
    entries_[result].elements = std::move(known);
  }
  return result;
}

KnownValues::Source KnownValues::SourceOf(ValueId x) {
  const Graph& graph = builder_.graph();
  while (sources_.size() <= Index(x)) {
    const auto next = static_cast<ValueId>(sources_.size());
    Source source = Source::kInputs;
    if (const Node* node = graph.producer(next); node != nullptr && !IsControl(node->op)) {
      source = graph.value(next).is_constant ? Source::kConstants : Source::kSymbols;
      for (const ValueId input : node->inputs) source = std::max(source, sources_[Index(input)]);
    }
    sources_.push_back(source);
  }
  return sources_[Index(x)];
}

bool KnownValues::IsSmall(ValueId x) const {
  const Shape& shape = builder_.shape(x);
  return IsStatic(shape) && ElementCount(shape).value() <= kSmall;
}

bool KnownValues::FollowsInputs(ValueId x) {
  return SourceOf(x) != Source::kInputs && IsSmall(x) &&
         std::ranges::all_of(builder_.graph().producer(x)->inputs,
                             [&](ValueId input) { return IsSmall(input); });
}

const KnownValues::Entry& KnownValues::Find(ValueId x) {
  // A stack of our own, since a chain of arithmetic can be as long as the graph.
  std::vector<ValueId> pending = {x};
  while (!pending.empty()) {
    const ValueId top = pending.back();
    const size_t height = pending.size();
    if (!entries_.contains(top)) {
      if (FollowsInputs(top)) {
        for (const ValueId input : builder_.graph().producer(top)->inputs) {
          if (!entries_.contains(input)) pending.push_back(input);
        }
      }
      if (pending.size() > height) continue;
      entries_.emplace(top, Compute(top));
      if (SourceOf(top) == Source::kSymbols) symbolic_.push_back(top);
    }
    pending.pop_back();
  }
  return entries_.at(x);
}

KnownValues::Entry KnownValues::Compute(ValueId x) {
  if (SourceOf(x) != Source::kConstants) {
    if (!FollowsInputs(x)) return {};
    return {.elements = ComputeSymbolic(*builder_.graph().producer(x))};
  }
  Entry entry = {.tensor = ComputeConstant(x)};
  if (!entry.tensor.ok() || !IsSmall(x)) return entry;
  Elements elements;
  for (int64_t i = 0; i < entry.tensor->size(); ++i) {
    const std::optional<SymbolicNumber> number = ToSymbolic(*entry.tensor, i);
    if (!number) return entry;
    elements.push_back(*number);
  }
  entry.elements = std::move(elements);
  return entry;
}

absl::StatusOr<Tensor> KnownValues::ComputeConstant(ValueId x) {
  const Node& node = *builder_.graph().producer(x);
  if (node.inputs.empty() || !FollowsInputs(x)) return ReadConstant(builder_.graph(), x);
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), absl::StatusOr<Tensor>(entries_.at(input).tensor));
  }
  return WithContext(EvaluateOp(node.op, node.attributes, inputs), Describe(node.origins));
}

std::optional<KnownValues::Elements> KnownValues::ComputeSymbolic(const Node& node) {
  switch (node.op) {
    case Op::kDims: {
      Elements elements;
      for (const Dim& dim : node.attributes.GetDims("values")) elements.push_back({dim});
      return elements;
    }
    case Op::kMap:
      return ComputeMap(node);
    case Op::kReduce:
      return ComputeReduce(node);
    case Op::kReshape:
    case Op::kTranspose:
    case Op::kBroadcast:
    case Op::kSlice:
    case Op::kPad:
    case Op::kConcat:
    case Op::kGather:
    case Op::kScatter:
      return ComputeMove(node);
    default:
      return std::nullopt;
  }
}

std::optional<KnownValues::Elements> KnownValues::ComputeMap(const Node& node) {
  const Shape& shape = builder_.shape(node.output());
  Elements result;
  for (int64_t i = 0; i < ElementCount(shape).value(); ++i) {
    Elements registers;
    for (const ValueId input : node.inputs) {
      const std::optional<Elements>& elements = entries_.at(input).elements;
      if (!elements) return std::nullopt;
      registers.push_back((*elements)[BroadcastIndex(builder_.shape(input), shape, i)]);
    }
    for (const auto& [op, type, args] : node.attributes.GetProgram("program").code) {
      Elements operands(Arity(op));
      for (int k = 0; k < Arity(op); ++k) operands[k] = registers[args[k]];
      const std::optional<SymbolicNumber> number = ApplySymbolic(builder_, op, type, operands);
      if (!number) return std::nullopt;
      registers.push_back(*number);
    }
    result.push_back(registers.back());
  }
  return result;
}

std::optional<KnownValues::Elements> KnownValues::ComputeReduce(const Node& node) {
  const std::string& kind = node.attributes.GetString("kind");
  const std::optional<ScalarOp> op = kind == "sum"    ? ScalarOp::kAdd
                                     : kind == "prod" ? ScalarOp::kMul
                                                      : ParseScalarOp(kind);
  const std::optional<Elements>& elements = entries_.at(node.inputs[0]).elements;
  if (!op || !elements || elements->empty()) return std::nullopt;
  const auto& [dtype, shape] = builder_.type(node.output());
  Elements result;
  for (int64_t i = 0; i < std::ssize(*elements); ++i) {
    // In row-major order, each element of the result is first met after those before it.
    const int64_t at = BroadcastIndex(shape, builder_.shape(node.inputs[0]), i);
    if (at == std::ssize(result)) {
      result.push_back((*elements)[i]);
      continue;
    }
    const auto number = ApplySymbolic(builder_, *op, dtype, {result[at], (*elements)[i]});
    if (!number) return std::nullopt;
    result[at] = *number;
  }
  return result;
}

// Lets the evaluator move positions in a list of all the elements that the node reads.
std::optional<KnownValues::Elements> KnownValues::ComputeMove(const Node& node) {
  for (const auto& [key, attribute] : node.attributes) {
    const Shape* dims = std::get_if<Shape>(&attribute);
    if (dims != nullptr && !IsStatic(*dims)) return std::nullopt;
  }
  size_t first_index = node.op == Op::kGather ? 1 : node.inputs.size();
  if (node.op == Op::kScatter) {
    if (node.attributes.GetString("combine") != "replace") return std::nullopt;
    first_index = 2;
  }
  Elements pool;
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) {
    const std::optional<Elements>& elements = entries_.at(input).elements;
    if (!elements) return std::nullopt;
    Ints numbers;
    for (const SymbolicNumber& element : *elements) {
      if (inputs.size() < first_index) {
        numbers.push_back(std::ssize(pool));
        pool.push_back(element);
      } else if (element.numerator.is_static()) {
        numbers.push_back(element.numerator.value());
      } else {
        return std::nullopt;
      }
    }
    inputs.push_back(Tensor::Of<int64_t>(Evaluate(builder_.shape(input), {}), numbers));
  }
  const absl::StatusOr<Tensor> positions = EvaluateOp(node.op, node.attributes, inputs);
  if (!positions.ok()) {
    builder_.Fail(positions.status());
    return std::nullopt;
  }
  return Permute(pool, positions->values<int64_t>());
}

absl::Status KnownValues::Explain(ValueId x) {
  RETURN_IF_ERROR(builder_.status());
  if (SourceOf(x) == Source::kSymbols) {
    for (const NodeId id : Ancestors(builder_.graph(), {x})) {
      if (IsControl(builder_.graph().node(id).op)) return Unsupported(kLeftToRun);
    }
    return NeedsError({.input_shapes = true},
                      "is computed from symbolic sizes in a way that import cannot follow; fix the "
                      "sizes of the inputs");
  }
  const Graph& graph = builder_.graph();
  std::set<ValueId> read = {x};
  for (std::vector<ValueId> pending = {x}; !pending.empty();) {
    const Node* node = graph.producer(pending.back());
    pending.pop_back();
    if (node == nullptr) continue;
    // With its condition known, a branch may read nothing else.
    const size_t count = node->op == Op::kIf ? 1 : node->inputs.size();
    for (const ValueId input : absl::MakeSpan(node->inputs).first(count)) {
      if (read.insert(input).second) pending.push_back(input);
    }
  }
  ImportNeeds needs;
  for (const auto& [name, value] : graph.inputs()) {
    if (!read.contains(value)) continue;
    const Shape& shape = graph.shape(value);
    // Only a vector of unknown length can be a list of sizes or axes; anything larger is data.
    if (!IsSmall(value) && (IsStatic(shape) || shape.size() > 1)) {
      return Unsupported("must be known when the model is compiled, but depends on the elements ",
                         "of input '", name, "'");
    }
    needs.input_shapes = needs.input_shapes || !IsStatic(shape);
    needs.input_values.push_back(name);
  }
  if (needs.input_values.empty()) {
    const bool has_symbols = std::ranges::any_of(
        graph.inputs(), [&](const Port& input) { return !IsStatic(graph.shape(input.value)); });
    return has_symbols ? NeedsError({.input_shapes = true}, kLeftToRun) : Unsupported(kLeftToRun);
  }
  const std::string message =
      absl::StrCat("must be known when the model is compiled, but depends on the value of input '",
                   absl::StrJoin(needs.input_values, "', '"), "'");
  if (needs.input_shapes) needs.input_values.clear();
  return NeedsError(needs, message);
}

}  // namespace thimble
