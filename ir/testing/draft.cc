#include "ir/testing/draft.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"

namespace thimble::random_graph {
namespace {

// What a value of the pool stays within: the first two keep graphs quick, the others keep the
// absolute error of an f32 execution near 1e-6.
constexpr int kMaxPoolRank = 5;
constexpr int64_t kMaxPoolElements = 2048;
constexpr double kMaxMagnitude = 4;
constexpr int kMaxRoundings = 24;

bool Rounds(const ScalarInstruction& instruction) {
  using enum ScalarOp;
  constexpr std::array kExact = {kCast, kNeg,    kAbs,   kSign, kMin,
                                 kMax,  kSelect, kFloor, kCeil, kRound};
  return IsFloat(instruction.type) && std::ranges::count(kExact, instruction.op) == 0;
}

// Whether a node with a float result may round it.
bool Rounds(const Node& node) {
  const auto does_arithmetic = [&](std::string_view key) {
    const std::string& word = node.attributes.GetString(key);
    return word != "min" && word != "max" && word != "replace";
  };
  if (node.attributes.Has("epilogue")) return true;
  if (node.attributes.Has("kind")) return does_arithmetic("kind");
  if (node.op == Op::kScatter) return does_arithmetic("combine");
  if (node.op != Op::kMap)
    return node.op == Op::kFold || node.op == Op::kMatMul || IsComposite(node.op);
  return std::ranges::any_of(node.attributes.GetProgram("program").code,
                             [](const ScalarInstruction& step) { return Rounds(step); });
}

// Whether each sample has `count` distinct magnitudes above `floor`.
bool IsVaried(absl::Span<const Tensor> samples, size_t count, double floor) {
  return std::ranges::all_of(samples, [&](const Tensor& sample) {
    std::set<double> seen;
    for (int64_t i = 0; i < sample.size() && seen.size() < count; ++i) {
      const double magnitude = std::abs(sample.GetAsDouble(i));
      if (magnitude > floor && std::isfinite(magnitude)) seen.insert(magnitude);
    }
    return seen.size() == count;
  });
}

// Not finite if any element is not.
double Magnitude(absl::Span<const Tensor> samples) {
  double largest = 0;
  for (const Tensor& sample : samples) {
    for (int64_t i = 0; i < sample.size(); ++i) {
      const double magnitude = std::abs(sample.GetAsDouble(i));
      if (!std::isfinite(magnitude)) return magnitude;
      largest = std::max(largest, magnitude);
    }
  }
  return largest;
}

}  // namespace

Draft::Draft(Graph& graph, uint64_t seed) : Builder(graph), random(seed) {
  if (!random.OneIn(3)) return;
  Shape shape = RandomShape(random.Int(0, 2));
  symbols_.push_back(Dim::Symbol("n"));
  if (random.OneIn(2)) symbols_.push_back(Dim::Symbol("seq len"));
  shape.insert(shape.begin(), symbols_.begin(), symbols_.end());
  NewInput(DType::kF32, shape);
}

Dim Draft::Size() {
  if (!symbols_.empty() && random.OneIn(4)) return random.Pick(symbols_);
  return random.OneIn(50) ? 0 : random.Pick({1, 2, 2, 3, 3, 4, 5, 6, 7});
}

Shape Draft::RandomShape(int64_t rank) {
  Shape shape(rank);
  std::ranges::generate(shape, [&] { return Size(); });
  // Some rows are longer than a vector register, with and without a tail.
  if (rank > 0 && rank < 4 && random.OneIn(4)) shape.back() = random.Pick({16, 17, 35});
  return shape;
}

DimValues Draft::AllSymbolsAt(int64_t value) const {
  DimValues values;
  for (const Dim& symbol : symbols_) values.emplace(symbol.symbol().value_or(""), value);
  return values;
}

int64_t Draft::Least(const Dim& size) const {
  return size.Substitute(AllSymbolsAt(kSampleSizes.front())).value();
}

int64_t Draft::Greatest(const Dim& size) const {
  return size.Substitute(AllSymbolsAt(kSampleSizes.back())).value();
}

ValueId Draft::NewInput(DType dtype, const Shape& shape) {
  const ValueId x = Input(absl::StrCat("x", graph().inputs().size()), {dtype, shape});
  CHECK_OK(status());
  if (Greatest(ElementCount(shape)) <= kMaxPoolElements) pool_.push_back(x);
  return x;
}

ValueId Draft::NewConstant(DType dtype, const Ints& shape, double scale, double offset) {
  Tensor tensor = RandomTensor(dtype, shape, random.Bits());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.SetFromDouble(i, offset + scale * tensor.GetAsDouble(i));
  }
  if (random.OneIn(3)) return Literal(tensor);
  return Const(Constant::Weight(absl::StrCat("w", graph().value_count()), tensor));
}

ValueId Draft::Choose(Filter filter, DType dtype, const Shape& shape) {
  std::vector<ValueId> fitting = pool_;
  std::erase_if(fitting, [&](ValueId x) { return !filter(x); });
  if (fitting.empty() || random.OneIn(12)) return NewInput(dtype, shape);
  return random.OneIn(3) ? random.Pick(fitting) : fitting.back();
}

ValueId Draft::AnyValue(int min_rank) {
  using enum DType;
  const DType fresh = random.OneIn(4) ? random.Pick({kI64, kI32, kI16, kU8, kBool}) : kF32;
  return Choose([&](ValueId x) { return rank(x) >= min_rank; }, fresh,
                RandomShape(random.Int(min_rank, 4)));
}

ValueId Draft::Float(int min_rank) {
  return Choose([&](ValueId x) { return dtype(x) == DType::kF32 && rank(x) >= min_rank; },
                DType::kF32, RandomShape(random.Int(min_rank, 4)));
}

ValueId Draft::ExactFloat(int min_rank) {
  return Choose(
      [&](ValueId x) { return dtype(x) == DType::kF32 && rank(x) >= min_rank && IsExact(x); },
      DType::kF32, RandomShape(random.Int(min_rank, 3)));
}

ValueId Draft::OfType(DType dtype, const Shape& shape) {
  if (const auto sizes = ToInts(shape); sizes && random.OneIn(2)) return NewConstant(dtype, *sizes);
  return Choose([&](ValueId x) { return type(x) == TensorType{dtype, shape}; }, dtype, shape);
}

ValueId Draft::BroadcastingTo(DType dtype, Shape shape) {
  if (random.OneIn(2)) {
    shape.erase(shape.begin(), shape.begin() + random.Int(0, std::ssize(shape)));
    for (Dim& size : shape) size = random.OneIn(3) ? 1 : size;
  }
  return OfType(dtype, shape);
}

Draft::Facts Draft::Examine(ValueId x) {
  Facts facts;
  const Node* node = graph().producer(x);
  for (size_t i = 0; i < kSampleSizes.size(); ++i) {
    const DimValues dims = AllSymbolsAt(kSampleSizes[i]);
    if (node == nullptr) {
      facts.samples[i] = RandomTensor(dtype(x), Evaluate(shape(x), dims), random.Bits());
      continue;
    }
    std::vector<Tensor> inputs;
    inputs.reserve(node->inputs.size());
    for (const ValueId input : node->inputs) inputs.push_back(facts_[Index(input)].samples[i]);
    const absl::StatusOr<Tensor> sample =
        EvaluateOp(node->op, node->attributes.Substitute(dims), inputs);
    CHECK_OK(sample);
    facts.samples[i] = *sample;
  }
  if (node == nullptr) return facts;
  for (const ValueId input : node->inputs) facts_[Index(input)].is_read = true;
  if (!IsFloat(dtype(x))) return facts;
  for (const ValueId input : node->inputs) {
    facts.fragile = facts.fragile || facts_[Index(input)].fragile;
    facts.roundings = std::max(facts.roundings, facts_[Index(input)].roundings);
  }
  if (Rounds(*node)) ++facts.roundings;
  if (facts.roundings > 0 && !graph().value(x).is_constant && !IsVaried(facts.samples, 3, 0)) {
    facts.fragile = true;
  }
  return facts;
}

const Draft::Facts& Draft::FactsOf(ValueId x) {
  CHECK_OK(status());
  while (facts_.size() < graph().value_count()) {
    facts_.push_back(Examine(static_cast<ValueId>(facts_.size())));
  }
  return facts_[Index(x)];
}

bool Draft::IsExact(ValueId x) { return FactsOf(x).roundings == 0; }

void Draft::Keep(ValueId x) {
  const double magnitude = IsFloat(dtype(x)) ? Magnitude(FactsOf(x).samples) : 0;
  if (std::isfinite(magnitude) && magnitude > kMaxMagnitude) {
    x = Mul(x, ScalarLike(x, std::ldexp(1.0, -std::ilogb(magnitude))));
  }
  const bool suits = std::isfinite(magnitude) && FactsOf(x).roundings <= kMaxRoundings &&
                     rank(x) <= kMaxPoolRank &&
                     Greatest(ElementCount(shape(x))) <= kMaxPoolElements;
  std::vector<TensorName>& names = graph().value(x).names;
  if (names.empty()) names.push_back({absl::StrCat("t", Index(x))});
  if (suits) {
    pool_.push_back(x);
  } else {
    AddOutput(x);
  }
}

void Draft::AddOutput(ValueId x) {
  // AllClose measures against an output's largest element, so one that may be all near 0 gets a 1.
  if (const Facts& facts = FactsOf(x);
      facts.roundings > 0 && (facts.fragile || !IsVaried(facts.samples, 5, 0.125))) {
    x = Concat({Reshape(x, {ElementCount(shape(x))}), Reshape(ScalarLike(x, 1), {1})}, 0);
  }
  Output(absl::StrCat("y", graph().outputs.size()), x);
}

void Draft::Finish() {
  for (const ValueId x : pool_) {
    // Some stay unread, as dead code.
    if (FactsOf(x).is_read ? random.OneIn(10) : !random.OneIn(10)) AddOutput(x);
  }
  if (graph().outputs.empty()) AddOutput(pool_.back());
  if (random.OneIn(10)) Output("again", graph().outputs.front().value);
  CHECK_OK(status());
}

}  // namespace thimble::random_graph
