// RNN, GRU and LSTM, as loops over the sequence.
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "ir/onnx/bodies.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Each step that is unrolled adds some tens of nodes, and saves a copy of the state.
constexpr int64_t kUnrolledSteps = 16;

// The inputs that the three ops share, and those that LSTM adds.
enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

// Both are [batch, hidden]. Only LSTM has a cell.
struct State {
  ValueId hidden;
  ValueId cell;
};

// The lengths as they are, by way of a gather that fails unless each is from 0 to `steps`.
ValueId CheckedLengths(Builder& b, ValueId lengths, const Dim& steps) {
  lengths = b.Cast(lengths, DType::kI64);
  const ValueId negative = b.Map(ScalarOp::kLess, {lengths, b.DimScalar(0)});
  return b.Gather(b.Iota(steps + 1), {b.Select(negative, b.DimScalar(steps + 1), lengths)}, 0);
}

// One direction of a layer.
struct Cell {
  OnnxCall& c;
  int64_t direction;
  Dim size;  // Of the hidden state.
  absl::Span<const std::string> activations;
  ValueId recurrence;  // [hidden, gates * hidden]
  ValueId bias;        // Of the recurrence, [gates * hidden].

  // This direction's part of an input whose first axis counts directions.
  ValueId Own(ValueId x) const {
    if (!c.b.ok()) return kNoValue;
    return c.b.Reshape(c.b.SliceAxis(x, 0, direction, 1), SubShape(c.b.shape(x), 1));
  }
  // Of a value whose last axis holds the gates side by side.
  ValueId Gates(ValueId x, int first, int count = 1) const {
    return c.b.SliceAxis(x, c.b.rank(x) - 1, size * first, size * count);
  }
  ValueId Recur(ValueId hidden, int first, int count) const {
    const ValueId product = c.b.MatMul(hidden, Gates(recurrence, first, count));
    return c.b.Add(product, Gates(bias, first, count));
  }
  ValueId Activate(int which, ValueId x) const {
    const std::string name = absl::AsciiStrToLower(activations[which]);
    if (name == "relu") return c.b.Map(ScalarOp::kMax, {x, c.b.ScalarLike(x, 0)});
    if (name == "tanh") return c.b.Map(ScalarOp::kTanh, {x});
    if (name == "sigmoid") return c.b.Map(ScalarOp::kSigmoid, {x});
    return c.b.Fail(Unsupported("the activation '", activations[which], "' is not supported"));
  }
  ValueId ClipAndActivate(int which, ValueId x) const {
    if (!c.HasAttribute("clip")) return Activate(which, x);
    const ValueId limit = NumberLike(c.b, x, c.Float("clip"));
    return Activate(which, Clamp(c.b, x, c.b.Map(ScalarOp::kNeg, {limit}), limit));
  }
};

// `input` is the step's input times W, with its bias.
using Step = State (*)(const Cell&, ValueId input, State);

State RnnStep(const Cell& cell, ValueId input, State state) {
  return {cell.ClipAndActivate(0, cell.c.b.Add(input, cell.Recur(state.hidden, 0, 1))), state.cell};
}

State GruStep(const Cell& cell, ValueId input, State state) {
  Builder& b = cell.c.b;
  const ValueId recurrent = cell.Recur(state.hidden, 0, 2);
  const ValueId gates = cell.ClipAndActivate(0, b.Add(cell.Gates(input, 0, 2), recurrent));
  const ValueId update = cell.Gates(gates, 0);
  const ValueId reset = cell.Gates(gates, 1);
  const ValueId past = cell.c.Flag("linear_before_reset")
                           ? b.Mul(reset, cell.Recur(state.hidden, 2, 1))
                           : cell.Recur(b.Mul(reset, state.hidden), 2, 1);
  const ValueId fresh = cell.ClipAndActivate(1, b.Add(cell.Gates(input, 2), past));
  return {b.Add(fresh, b.Mul(update, b.Sub(state.hidden, fresh))), state.cell};
}

State LstmStep(const Cell& cell, ValueId input, State state) {
  OnnxCall& c = cell.c;
  Builder& b = c.b;
  // In the order input, output, forget, cell.
  const ValueId sums = b.Add(input, cell.Recur(state.hidden, 0, 4));
  const auto gate = [&](int which, ValueId peeped) {
    const ValueId sum = cell.Gates(sums, which);
    if (!c.Has(kPeepholes)) return cell.ClipAndActivate(0, sum);
    const ValueId weights = cell.Gates(cell.Own(c.In(kPeepholes)), which);
    return cell.ClipAndActivate(0, b.Add(sum, b.Mul(weights, peeped)));
  };
  const ValueId write = gate(0, state.cell);
  const ValueId keep =
      c.Flag("input_forget") ? b.Sub(b.ScalarLike(write, 1), write) : gate(2, state.cell);
  const ValueId written = b.Mul(write, cell.ClipAndActivate(1, cell.Gates(sums, 3)));
  const ValueId next = b.Add(b.Mul(keep, state.cell), written);
  const ValueId show = gate(1, next);
  return {b.Mul(show, cell.Activate(2, next)), next};
}

// Runs one direction over `inputs`, which is [steps, batch, gates * hidden], from `state` on.
// Returns the hidden states as [steps, 1, batch, hidden].
OnnxResult RunDirection(const Cell& cell, Step step, ValueId inputs, bool reverse, State& state) {
  OnnxCall& c = cell.c;
  Builder& b = c.b;
  RETURN_IF_ERROR(b.status());
  const Shape& shape = b.shape(inputs);
  const ValueId lengths =
      c.Has(kLengths) ? b.Reshape(CheckedLengths(b, c.In(kLengths), shape[0]), {shape[1], 1})
                      : kNoValue;
  const auto trip = [&](const Dim& index, const ValueList& carried) -> absl::StatusOr<Trip> {
    const Dim t = reverse ? shape[0] - 1 - index : index;
    const State last = {carried[0], carried[1]};
    State next = step(cell, b.Reshape(b.SliceAxis(inputs, 0, t, 1), SubShape(shape, 1)), last);
    ValueId output = next.hidden;
    if (lengths != kNoValue) {
      const ValueId active = b.Map(ScalarOp::kLess, {b.DimScalar(t), lengths});
      output = b.Select(active, output, b.ScalarLike(output, 0));
      next = {b.Select(active, next.hidden, last.hidden), b.Select(active, next.cell, last.cell)};
    }
    return Trip{kNoValue, {next.hidden, next.cell}, {b.ExpandRank(output, 3)}};
  };
  ASSIGN_OR_RETURN(
      const ValueList results,
      BuildLoop(c.run,
                {b.DimScalar(shape[0]), kNoValue, {state.hidden, state.cell}, 1, kUnrolledSteps},
                trip));
  state = {results[0], results[1]};
  return reverse ? Flip(b, results[2], 0) : results[2];
}

OnnxResult Recurrent(OnnxCall& c, Step step, int gates, const std::vector<std::string>& defaults) {
  Builder& b = c.b;
  const auto swap = [&](ValueId x) { return c.Flag("layout") ? b.Transpose(x, {1, 0, 2}) : x; };
  ASSIGN_OR_RETURN(ValueId x, c.Ranked(kX, 3, 3));
  ASSIGN_OR_RETURN(ValueId r, c.Ranked(kR, 3, 3));
  x = swap(x);
  RETURN_IF_ERROR(b.status());
  const Shape& shape = b.shape(x);
  const std::string mode = c.Word("direction", {"forward", "reverse", "bidirectional"});
  const int directions = mode == "bidirectional" ? 2 : 1;
  const Dim size = c.HasAttribute("hidden_size") ? c.Int("hidden_size") : b.shape(r)[2];
  const Dim width = size * gates;
  const std::vector<std::string> named = c.StringList("activations");
  if (!named.empty() && named.size() < directions * defaults.size()) {
    return Invalid("expected ", directions * defaults.size(), " activations");
  }
  const auto given = [&](size_t input, const Shape& expected, bool swapped = false) {
    if (!c.Has(input)) return b.Broadcast(b.ScalarLike(x, 0), expected);
    return b.Conform(swapped ? swap(c.In(input)) : c.In(input), expected);
  };
  r = given(kR, {directions, width, size});
  const ValueId w = given(kW, {directions, width, shape[2]});
  const ValueId biases = given(kBias, {directions, 2 * width});
  const ValueId first_hidden = given(kInitialHidden, {directions, shape[1], size}, true);
  const ValueId first_cell = given(kInitialCell, {directions, shape[1], size}, true);
  if (c.Has(kPeepholes)) given(kPeepholes, {directions, 3 * size});

  std::vector<ValueId> outputs;
  std::vector<ValueId> last_hidden;
  std::vector<ValueId> last_cell;
  for (int d = 0; d < directions; ++d) {
    Cell cell = {c, d, size,
                 named.empty() ? absl::MakeSpan(defaults)
                               : absl::MakeSpan(named).subspan(d * defaults.size())};
    const ValueId bias = cell.Own(biases);
    cell.recurrence = b.Transpose(cell.Own(r), {1, 0});
    cell.bias = cell.Gates(bias, gates, gates);
    const ValueId product = b.MatMul(x, b.Transpose(cell.Own(w), {1, 0}));
    State state = {cell.Own(first_hidden), cell.Own(first_cell)};
    ASSIGN_OR_RETURN(outputs.emplace_back(),
                     RunDirection(cell, step, b.Add(product, cell.Gates(bias, 0, gates)),
                                  mode == "reverse" || d == 1, state));
    last_hidden.push_back(b.ExpandRank(state.hidden, 3));
    last_cell.push_back(b.ExpandRank(state.cell, 3));
  }
  c.Set(1, swap(b.Concat(std::move(last_hidden), 0)));
  if (step == LstmStep) c.Set(2, swap(b.Concat(std::move(last_cell), 0)));
  const ValueId y = b.Concat(std::move(outputs), 1);
  return c.Flag("layout") ? b.Transpose(y, {2, 0, 1, 3}) : y;
}

OnnxResult Rnn(OnnxCall& c) { return Recurrent(c, RnnStep, 1, {"Tanh"}); }
OnnxResult Gru(OnnxCall& c) { return Recurrent(c, GruStep, 3, {"Sigmoid", "Tanh"}); }
OnnxResult Lstm(OnnxCall& c) { return Recurrent(c, LstmStep, 4, {"Sigmoid", "Tanh", "Tanh"}); }

constexpr auto kRecurrentOps = std::to_array<OnnxLowering>({
    {"GRU", Gru, 3, 6, "activations clip direction hidden_size layout linear_before_reset",
     OnnxLowering::kWide},
    {"LSTM", Lstm, 3, 8, "activations clip direction hidden_size input_forget layout",
     OnnxLowering::kWide},
    {"RNN", Rnn, 3, 6, "activations clip direction hidden_size layout", OnnxLowering::kWide},
});

}  // namespace

absl::Span<const OnnxLowering> RecurrentLowerings() { return kRecurrentOps; }

}  // namespace thimble
