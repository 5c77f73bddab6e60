#include "ir/onnx/bodies.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "ir/control.h"
#include "ir/onnx/call.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/import.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr int64_t kMaxUnrolledTrips = 4096;

// A body whose nodes still stand in the graph around it, where nothing uses them.
struct BodyDraft {
  RunTime::Mark mark;
  ValueList parameters;
  ValueList outputs;
  std::vector<Requirement> requirements;
};

absl::StatusOr<BodyDraft> DraftBody(
    RunTime& run, absl::FunctionRef<absl::StatusOr<ValueList>(ValueList& parameters)> build) {
  RETURN_IF_ERROR(run.b.status());
  BodyDraft draft = {run.Enter()};
  absl::StatusOr<ValueList> outputs = build(draft.parameters);
  draft.requirements = run.Leave(draft.mark);
  RETURN_IF_ERROR(run.b.TakeStatus());
  ASSIGN_OR_RETURN(draft.outputs, std::move(outputs));
  for (const ValueId output : draft.outputs) {
    if (output == kNoValue) return Invalid("an output of the body is missing");
    if (!run.IsTensor(output)) {
      return Unsupported("a sequence or an optional cannot depend on what the run decides");
    }
  }
  return draft;
}

// The nodes of the body, with the recipes of its constants. Adds the other values that it reads
// from outside to `captured`.
std::set<NodeId> NodesOfBody(const Graph& graph, const BodyDraft& draft,
                             std::set<ValueId>& captured) {
  const auto is_inside = [&](ValueId x) { return Index(x) >= draft.mark.values; };
  ValueList pending = draft.outputs;
  for (const Requirement& requirement : draft.requirements) {
    for (const std::string& symbol : SymbolsOf({requirement.a, requirement.b})) {
      const auto binder = graph.binders().find(symbol);
      if (binder != graph.binders().end() && is_inside(binder->second)) {
        pending.push_back(binder->second);
      }
    }
  }
  std::set<NodeId> nodes;
  while (!pending.empty()) {
    const ValueId x = pending.back();
    pending.pop_back();
    if (!is_inside(x) && !graph.value(x).is_constant) {
      captured.insert(x);
    } else if (!std::ranges::binary_search(draft.parameters, x) &&
               nodes.insert(graph.value(x).producer).second) {
      const Node& node = *graph.producer(x);
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      std::ranges::copy_if(graph.BindersOf(node), std::back_inserter(pending), is_inside);
    }
  }
  return nodes;
}

// Its inputs are the parameters, and then `captured`.
Subgraph CutOutBody(const Graph& graph, const BodyDraft& draft, const std::set<NodeId>& nodes,
                    const std::set<ValueId>& captured) {
  Graph body;
  body.requirements = draft.requirements;
  ValueList mapped(graph.value_count(), kNoValue);
  ValueList inputs = draft.parameters;
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  for (const ValueId x : inputs) {
    mapped[Index(x)] = body.AddInput(absl::StrCat("in", body.inputs().size()), graph.type(x));
    body.value(mapped[Index(x)]).names.clear();
  }
  for (const NodeId id : nodes) body.CopyNode(graph, graph.node(id), mapped);
  for (const ValueId x : draft.outputs) {
    body.outputs.push_back({absl::StrCat("out", body.outputs.size()), mapped[Index(x)]});
  }
  return Subgraph(std::move(body));
}

absl::StatusOr<ValueList> ResultsOf(Builder& b, ValueId control) {
  RETURN_IF_ERROR(b.status());
  ValueList results;
  for (const auto& [dtype, shape] : ResultTypes(*b.graph().producer(control))) {
    results.push_back(b.Emit(
        Op::kResult, {control},
        {{"index", std::ssize(results)}, {"type", std::string(Name(dtype))}, {"shape", shape}}));
  }
  return results;
}

absl::Status CheckSameKind(const TensorType& a, const TensorType& b) {
  if (a.dtype == b.dtype && a.rank() == b.rank()) return absl::OkStatus();
  return Unsupported("a value is ", a, " or ", b,
                     ", and the run cannot decide an element type or a rank");
}

absl::StatusOr<ValueList> KeepBothBranches(
    RunTime& run, ValueId condition, absl::FunctionRef<absl::StatusOr<ValueList>(bool)> branch) {
  Builder& b = run.b;
  ASSIGN_OR_RETURN(const BodyDraft yes, DraftBody(run, [&](ValueList&) { return branch(true); }));
  ASSIGN_OR_RETURN(const BodyDraft no, DraftBody(run, [&](ValueList&) { return branch(false); }));
  if (yes.outputs.size() != no.outputs.size()) {
    return Invalid("the branches have different numbers of outputs");
  }
  Shape symbols;
  Shape shapes;
  for (size_t i = 0; i < yes.outputs.size(); ++i) {
    const TensorType& one = b.type(yes.outputs[i]);
    const TensorType& other = b.type(no.outputs[i]);
    RETURN_IF_ERROR(CheckSameKind(one, other));
    for (int axis = 0; axis < one.rank(); ++axis) {
      const bool agree = one.shape[axis] == other.shape[axis];
      shapes.push_back(agree ? one.shape[axis] : symbols.emplace_back(run.NewSymbol("n")));
    }
  }
  std::set<ValueId> captured;
  const std::set<NodeId> yes_nodes = NodesOfBody(b.graph(), yes, captured);
  const std::set<NodeId> no_nodes = NodesOfBody(b.graph(), no, captured);
  ValueList operands = {condition};
  operands.insert(operands.end(), captured.begin(), captured.end());
  return ResultsOf(b, b.Emit(Op::kIf, std::move(operands),
                             {{"symbols", symbols},
                              {"shapes", shapes},
                              {"then", CutOutBody(b.graph(), yes, yes_nodes, captured)},
                              {"else", CutOutBody(b.graph(), no, no_nodes, captured)}}));
}

absl::StatusOr<bool> KnownTruth(RunTime& run, ValueId condition) {
  ASSIGN_OR_RETURN(const Tensor value, run.known.Numbers(condition));
  return value.GetAsDouble(0) != 0;
}

bool IsAlwaysTrue(RunTime& run, ValueId condition) {
  return run.known.IsKnown(condition) && KnownTruth(run, condition).value_or(false);
}

// Of the errors of the two ways to build something, the one that tells the caller most.
absl::Status BetterError(const absl::Status& at_run_time, const absl::Status& at_import) {
  return at_run_time.ok() || NeedsOf(at_import) ? at_import : at_run_time;
}

class LoopBuilder {
 public:
  LoopBuilder(RunTime& run, const LoopSpec& spec, TripFunction trip)
      : run_(run), b_(run.b), spec_(spec), trip_(trip) {}

  absl::StatusOr<ValueList> Repeat() {
    // Sizes start as they are. One that a trip changes becomes a symbol, and the body is built
    // anew.
    std::set<std::pair<size_t, int>> changing;
    while (true) {
      ASSIGN_OR_RETURN(BodyDraft draft, Draft(changing));
      const size_t known = changing.size();
      for (size_t i = 0; i < spec_.initial.size(); ++i) {
        const TensorType& before = b_.type(draft.parameters[i + 1]);
        const TensorType& after = b_.type(draft.outputs[i + 1]);
        RETURN_IF_ERROR(CheckSameKind(before, after));
        for (int axis = 0; axis < before.rank(); ++axis) {
          if (before.shape[axis] != after.shape[axis]) changing.emplace(i, axis);
        }
      }
      if (changing.size() == known) return Emit(std::move(draft));
    }
  }

  absl::StatusOr<ValueList> Unroll() {
    std::optional<int64_t> trips;
    if (spec_.trips != kNoValue) {
      ASSIGN_OR_RETURN(const Shape size, run_.known.Dims(spec_.trips));
      ASSIGN_OR_RETURN(const Ints number, FixedSizes(size));
      trips = number[0];
    }
    Trip last = {spec_.condition, spec_.initial};
    std::vector<ValueList> rows(spec_.stacked_count);
    int64_t index = 0;
    for (; !trips || index < *trips; ++index) {
      if (spec_.condition != kNoValue) {
        ASSIGN_OR_RETURN(const bool goes_on, KnownTruth(run_, last.condition));
        if (!goes_on) break;
      }
      if (index == kMaxUnrolledTrips) {
        return Unsupported("a loop that must be unrolled has more than ", index, " trips");
      }
      ASSIGN_OR_RETURN(last, RunTrip(index, last.carried));
      for (size_t i = 0; i < rows.size(); ++i) {
        if (!run_.IsTensor(last.stacked[i])) return Invalid("only tensors can be stacked");
        rows[i].push_back(b_.ExpandRank(last.stacked[i], b_.rank(last.stacked[i]) + 1));
      }
      RETURN_IF_ERROR(b_.status());
    }
    if (index == 0 && !rows.empty()) return NoTrips();
    for (ValueList& parts : rows) last.carried.push_back(b_.Concat(std::move(parts), 0));
    return last.carried;
  }

 private:
  absl::StatusOr<Trip> RunTrip(const Dim& index, const ValueList& carried) {
    run_.trips.push_back(index);
    absl::StatusOr<Trip> trip = trip_(index, carried);
    run_.trips.pop_back();
    return trip;
  }

  // The body still tells the types of what it would stack.
  absl::StatusOr<ValueList> NoTrips() {
    ASSIGN_OR_RETURN(const BodyDraft draft,
                     DraftBody(run_, [&](ValueList&) -> absl::StatusOr<ValueList> {
                       ASSIGN_OR_RETURN(const Trip trip, RunTrip(0, spec_.initial));
                       return trip.stacked;
                     }));
    ValueList results = spec_.initial;
    for (const ValueId row : draft.outputs) {
      Shape shape = {0};
      for (const Dim& size : b_.shape(row))
        shape.push_back(run_.IsLocal(size, draft.mark) ? 0 : size);
      results.push_back(b_.Broadcast(b_.ScalarLike(row, 0), shape));
    }
    return results;
  }

  // Its first parameter and its first output are the condition.
  absl::StatusOr<BodyDraft> Draft(const std::set<std::pair<size_t, int>>& changing) {
    return DraftBody(run_, [&](ValueList& parameters) -> absl::StatusOr<ValueList> {
      symbols_ = {run_.NewSymbol("trips")};
      first_sizes_ = {{std::string(symbols_[0].symbol().value_or("")), 0}};
      parameters = {run_.Opaque({DType::kBool})};
      for (size_t i = 0; i < spec_.initial.size(); ++i) {
        TensorType type = b_.type(spec_.initial[i]);
        for (int axis = 0; axis < type.rank(); ++axis) {
          if (!changing.contains({i, axis})) continue;
          const Dim& symbol = symbols_.emplace_back(run_.NewSymbol("n"));
          first_sizes_.emplace(symbol.symbol().value_or(""),
                               std::exchange(type.shape[axis], symbol));
        }
        parameters.push_back(run_.Opaque(type));
      }
      ASSIGN_OR_RETURN(const Trip trip,
                       RunTrip(symbols_[0], {parameters.begin() + 1, parameters.end()}));
      ValueList outputs = {spec_.condition != kNoValue ? trip.condition
                                                       : b_.Scalar(DType::kBool, 1)};
      outputs.insert(outputs.end(), trip.carried.begin(), trip.carried.end());
      outputs.insert(outputs.end(), trip.stacked.begin(), trip.stacked.end());
      return outputs;
    });
  }

  absl::StatusOr<Dim> MostTrips() {
    const absl::StatusOr<Dim> trips =
        run_.Size(run_.known.IsKnown(spec_.trips)
                      ? spec_.trips
                      : Clamp(b_, spec_.trips, b_.DimScalar(0), b_.DimScalar(kMaxSymbolValue)));
    return trips.ok() ? Max(*trips, 0) : trips;
  }

  absl::StatusOr<ValueList> Emit(BodyDraft draft) {
    for (const auto& [one, other, source] : draft.requirements) {
      if (ProvablyDifferent(one.Replace(first_sizes_), other.Replace(first_sizes_))) {
        return WithContext(
            Unsupported("the first trip needs other ops than the rest, since the sizes ", one,
                        " and ", other, " differ in it"),
            source);
      }
    }
    const bool is_conditional =
        spec_.condition != kNoValue &&
        !(IsAlwaysTrue(run_, spec_.condition) && IsAlwaysTrue(run_, draft.outputs[0]));
    Attributes attributes;
    Dim length = symbols_[0];
    if (spec_.trips != kNoValue) {
      ASSIGN_OR_RETURN(const Dim trips, MostTrips());
      attributes.Set("trips", Shape{trips});
      if (!is_conditional) length = trips;
    }
    ValueList operands = spec_.initial;
    if (is_conditional) {
      attributes.Set("conditional", int64_t{1});
      operands.insert(operands.begin(), spec_.condition);
    } else {
      draft.parameters.erase(draft.parameters.begin());
      draft.outputs.erase(draft.outputs.begin());
    }
    Shape shapes;
    for (const ValueId x : draft.parameters) shapes = JoinShapes({shapes, b_.shape(x)});
    for (size_t i = operands.size(); i < draft.outputs.size(); ++i) {
      shapes.push_back(length);
      for (const Dim& size : b_.shape(draft.outputs[i])) {
        const bool is_local = run_.IsLocal(size, draft.mark);
        shapes.push_back(is_local ? symbols_.emplace_back(run_.NewSymbol("n")) : size);
      }
    }
    std::set<ValueId> captured;
    const std::set<NodeId> nodes = NodesOfBody(b_.graph(), draft, captured);
    attributes.Set("body", CutOutBody(b_.graph(), draft, nodes, captured));
    attributes.Set("carried", std::ssize(operands));
    attributes.Set("symbols", symbols_);
    attributes.Set("shapes", shapes);
    operands.insert(operands.end(), captured.begin(), captured.end());
    ASSIGN_OR_RETURN(ValueList results, ResultsOf(b_, b_.Emit(Op::kWhile, std::move(operands),
                                                              std::move(attributes))));
    if (is_conditional) results.erase(results.begin());
    return results;
  }

  RunTime& run_;
  Builder& b_;
  const LoopSpec& spec_;
  TripFunction trip_;
  // Of the last draft: the count of trips, then the sizes that change, and what each starts as.
  Shape symbols_;
  std::map<std::string, Dim, std::less<>> first_sizes_;
};

}  // namespace

absl::StatusOr<ValueList> BuildBranch(RunTime& run, ValueId condition,
                                      absl::FunctionRef<absl::StatusOr<ValueList>(bool)> branch) {
  RETURN_IF_ERROR(run.b.status());
  if (run.known.IsKnown(condition)) {
    if (const absl::StatusOr<bool> truth = KnownTruth(run, condition); truth.ok())
      return branch(*truth);
  }
  absl::Status failure;
  if (run.is_allowed) {
    absl::StatusOr<ValueList> results = KeepBothBranches(run, condition, branch);
    if (results.ok()) return results;
    failure = results.status();
  }
  return BetterError(failure, KnownTruth(run, condition).status());
}

absl::StatusOr<ValueList> BuildLoop(RunTime& run, const LoopSpec& spec, TripFunction trip) {
  RETURN_IF_ERROR(run.b.status());
  if (spec.trips == kNoValue && spec.condition == kNoValue) return Invalid("the loop never ends");
  bool repeats = run.is_allowed &&
                 std::ranges::all_of(spec.initial, [&](ValueId x) { return run.IsTensor(x); });
  if (spec.trips != kNoValue && spec.condition == kNoValue && run.known.IsKnown(spec.trips)) {
    ASSIGN_OR_RETURN(const Shape trips, run.known.Dims(spec.trips));
    repeats = repeats && (!trips[0].is_static() || trips[0].value() > spec.unroll_up_to);
  }
  LoopBuilder loop(run, spec, trip);
  absl::Status failure;
  if (repeats) {
    absl::StatusOr<ValueList> results = loop.Repeat();
    if (results.ok() || NeedsOf(results.status()) || !run.b.ok()) return results;
    failure = results.status();
  }
  absl::StatusOr<ValueList> results = loop.Unroll();
  if (results.ok()) return results;
  return BetterError(failure, results.status());
}

}  // namespace thimble
