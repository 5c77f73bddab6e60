// If, Loop and Scan.
#include <algorithm>
#include <array>
#include <utility>

#include "ir/onnx/bodies.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// `x`, which must hold one element of `dtype`, with rank 0.
ValueId OneElement(OnnxCall& c, ValueId x, DType dtype, std::string_view what) {
  if (x == kNoValue) return x;
  if (c.run.IsTensor(x) && c.b.dtype(x) == dtype &&
      !ProvablyDifferent(ElementCount(c.b.shape(x)), 1)) {
    return c.b.Reshape(x, {});
  }
  return c.b.Fail(Invalid(what, " must be one element of ", dtype));
}

OnnxResult IfOp(OnnxCall& c) {
  const ValueId condition = OneElement(c, c.In(0), DType::kBool, "the condition");
  return c.SetAll(BuildBranch(c.run, condition, [&](bool truth) {
    return c.Inline(truth ? "then_branch" : "else_branch", {});
  }));
}

// The loop with each sequence that it carries stacked instead, which needs no count of trips. That
// holds if each starts empty, and a trip only appends a tensor of one shape. If not, it gives
// `unlisted`.
absl::StatusOr<ValueList> StackAppends(RunTime& run, const LoopSpec& spec, TripFunction trip,
                                       const absl::Status& unlisted) {
  LoopSpec plain = spec;
  std::erase_if(plain.initial, [&](ValueId x) { return !run.IsTensor(x); });
  plain.stacked_count += spec.initial.size() - plain.initial.size();
  for (const ValueId x : spec.initial) {
    const SequenceValue* sequence = run.AsSequence(x);
    if (!run.IsTensor(x) &&
        (sequence == nullptr || !sequence->unlisted.ok() || !sequence->elements.empty())) {
      return unlisted;
    }
  }
  const RunTime::Mark start = run.Enter();
  const auto plain_trip = [&](const Dim& index, const ValueList& tensors) -> absl::StatusOr<Trip> {
    ValueList carried = spec.initial;
    auto next = tensors.begin();
    for (size_t i = 0; i < carried.size(); ++i) {
      carried[i] = run.IsTensor(carried[i])
                       ? *next++
                       : run.Sequence({.unlisted = unlisted, .appended_to = start.values + i});
    }
    ASSIGN_OR_RETURN(Trip result, trip(index, carried));
    for (size_t i = 0; const ValueId x : std::exchange(result.carried, {})) {
      const SequenceValue* sequence = run.AsSequence(x);
      if (run.IsTensor(carried[i])) {
        result.carried.push_back(x);
      } else if (sequence != nullptr && sequence->appended_to == start.values + i &&
                 sequence->elements.size() == 1 &&
                 std::ranges::none_of(run.b.shape(sequence->elements[0]),
                                      [&](const Dim& size) { return run.IsLocal(size, start); })) {
        result.stacked.push_back(sequence->elements[0]);
      } else {
        return unlisted;
      }
      ++i;
    }
    return result;
  };
  const absl::StatusOr<ValueList> built = BuildLoop(run, plain, plain_trip);
  if (!built.ok()) return unlisted;
  auto tensor = built->begin();
  auto stack = tensor + static_cast<int64_t>(plain.initial.size() + spec.stacked_count);
  ValueList results;
  for (const ValueId x : spec.initial) {
    results.push_back(run.IsTensor(x) ? *tensor++
                                      : run.Sequence({.unlisted = unlisted, .stack = *stack++}));
  }
  results.insert(results.end(), tensor, tensor + static_cast<int64_t>(spec.stacked_count));
  return results;
}

OnnxResult LoopOp(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const OnnxGraph* body, c.Body("body"));
  LoopSpec spec;
  if (c.Has(0)) spec.trips = OneElement(c, c.In(0), DType::kI64, "the count of trips");
  if (c.Has(1)) spec.condition = OneElement(c, c.In(1), DType::kBool, "the condition");
  for (size_t i = 2; i < c.inputs().size(); ++i) spec.initial.push_back(c.In(i));
  const int64_t carried = std::ssize(spec.initial);
  if (std::ssize(body->inputs) != carried + 2 || std::ssize(body->outputs) < carried + 1) {
    return Invalid("the body must have ", carried + 2, " inputs and at least ", carried + 1,
                   " outputs");
  }
  spec.stacked_count = body->outputs.size() - carried - 1;
  // Some files declare these two as vectors of one element.
  const auto as_declared = [&](size_t input, ValueId x) {
    return body->inputs[input].shape.value_or(Shape()).size() == 1 ? b.Reshape(x, {1}) : x;
  };
  const auto trip = [&](const Dim& index, ValueList inputs) -> absl::StatusOr<Trip> {
    inputs.insert(inputs.begin(),
                  {as_declared(0, b.DimScalar(index)), as_declared(1, b.Scalar(DType::kBool, 1))});
    ASSIGN_OR_RETURN(const ValueList outputs, c.Inline("body", inputs));
    const auto stacked = outputs.begin() + 1 + carried;
    return Trip{OneElement(c, outputs[0], DType::kBool, "the body's condition"),
                {outputs.begin() + 1, stacked},
                {stacked, outputs.end()}};
  };
  const absl::StatusOr<ValueList> results = BuildLoop(c.run, spec, trip);
  if (results.ok() || absl::IsInvalidArgument(results.status()) || !c.run.is_allowed ||
      std::ranges::all_of(spec.initial, [&](ValueId x) { return c.run.IsTensor(x); })) {
    return c.SetAll(results);
  }
  return c.SetAll(StackAppends(c.run, spec, trip, results.status()));
}

// Calls `step` with the states and with one position of the first axis of each of `scanned`.
absl::StatusOr<ValueList> ScanFirstAxis(
    OnnxCall& c, const ValueList& states, const ValueList& scanned, size_t stacked_count,
    absl::FunctionRef<absl::StatusOr<ValueList>(const ValueList&)> step) {
  Builder& b = c.b;
  RETURN_IF_ERROR(b.status());
  for (const ValueId x : scanned) {
    if (b.rank(x) == 0) return Invalid("cannot scan along an axis of ", b.type(x));
    b.RequireEqual(b.shape(x)[0], b.shape(scanned[0])[0]);
  }
  const LoopSpec spec = {b.DimScalar(b.shape(scanned[0])[0]), kNoValue, states, stacked_count};
  return BuildLoop(c.run, spec, [&](const Dim& index, ValueList inputs) -> absl::StatusOr<Trip> {
    for (const ValueId x : scanned) {
      inputs.push_back(b.Reshape(b.SliceAxis(x, 0, index, 1), SubShape(b.shape(x), 1)));
    }
    RETURN_IF_ERROR(b.status());
    ASSIGN_OR_RETURN(const ValueList outputs, step(inputs));
    const auto stacked = outputs.begin() + std::ssize(states);
    return Trip{kNoValue, {outputs.begin(), stacked}, {stacked, outputs.end()}};
  });
}

absl::StatusOr<Ints> OneForEach(OnnxCall& c, std::string_view attribute, size_t count) {
  Ints numbers = c.IntList(attribute, Ints(count));
  if (numbers.size() != count)
    return Invalid("attribute '", attribute, "' must hold ", count, " numbers");
  return numbers;
}

absl::StatusOr<ValueList> ScanOnce(OnnxCall& c, const ValueList& inputs, size_t output_count) {
  Builder& b = c.b;
  const int64_t count = c.Int("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs) || inputs.size() - count > output_count) {
    return Invalid("attribute 'num_scan_inputs' does not fit the inputs and the body");
  }
  const ValueList states(inputs.begin(), inputs.end() - count);
  ValueList scanned(inputs.end() - count, inputs.end());
  const size_t stacked = output_count - states.size();
  ASSIGN_OR_RETURN(const Ints axes, OneForEach(c, "scan_input_axes", count));
  ASSIGN_OR_RETURN(const Ints reversed,
                   OneForEach(c, c.opset < 9 ? "directions" : "scan_input_directions", count));
  ASSIGN_OR_RETURN(const Ints output_axes, OneForEach(c, "scan_output_axes", stacked));
  ASSIGN_OR_RETURN(const Ints prepended, OneForEach(c, "scan_output_directions", stacked));
  for (size_t i = 0; ValueId& x : scanned) {
    ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis(axes[i], b.rank(x)));
    x = b.Transpose(x, InversePermutation(FromFront(b.rank(x), axis)));
    if (reversed[i++] != 0 && b.ok()) x = Flip(b, x, 0);
  }
  ASSIGN_OR_RETURN(ValueList results,
                   ScanFirstAxis(c, states, scanned, stacked, [&](const ValueList& arguments) {
                     return c.Inline("body", arguments);
                   }));
  for (size_t i = 0; i < stacked; ++i) {
    ValueId& y = results[states.size() + i];
    ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis(output_axes[i], b.rank(y)));
    y = b.Transpose(prepended[i] != 0 ? Flip(b, y, 0) : y, FromFront(b.rank(y), axis));
  }
  return results;
}

OnnxResult ScanOp(OnnxCall& c) {
  ASSIGN_OR_RETURN(const OnnxGraph* body, c.Body("body"));
  const size_t outputs = body->outputs.size();
  const bool has_batch = c.opset < 9;
  ValueList inputs;
  for (size_t i = has_batch ? 1 : 0; i < c.inputs().size(); ++i) inputs.push_back(c.In(i));
  if (inputs.empty()) return Invalid("there is nothing to scan");
  if (!has_batch) return c.SetAll(ScanOnce(c, inputs, outputs));
  if (c.Has(0)) return Unsupported("the input 'sequence_lens' of opset 8 is not supported");
  return c.SetAll(ScanFirstAxis(c, {}, inputs, outputs, [&](const ValueList& example) {
    return ScanOnce(c, example, outputs);
  }));
}

OnnxResult LinearAttention(OnnxCall& c) { return c.UseStandardFunction(); }

constexpr auto kControlOps = std::to_array<OnnxLowering>({
    {"If", IfOp, 1, 1, "else_branch then_branch"},
    {"LinearAttention", LinearAttention, 3, 6,
     "chunk_size kv_num_heads q_num_heads scale update_rule"},
    {"Loop", LoopOp, 0, OnnxLowering::kAny, "body"},
    {"Scan", ScanOp, 0, OnnxLowering::kAny,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
});

}  // namespace

absl::Span<const OnnxLowering> ControlLowerings() { return kControlOps; }

}  // namespace thimble
