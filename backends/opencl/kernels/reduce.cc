// The kernels that combine elements along axes: reductions, products that are not of f32, and scan.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backends/opencl/kernels/launch_builder.h"
#include "backends/opencl/kernels/planner.h"

namespace thimble::opencl {
namespace {

// The terms that one item sums. The upper bound limits rounding errors; below the lower one, a
// further launch costs more than idle compute units do.
constexpr int64_t kMostTerms = 1024;
constexpr int64_t kLeastTerms = 16;
// Several groups on each compute unit hide the latency of memory.
constexpr int64_t kGroupsPerUnit = 4;
// Bounds the scratch.
constexpr int64_t kMostPartialResults = 1 << 22;
// The steps in which a team scans one segment.
constexpr int64_t kScanSteps = 64;

ScalarOp CombinerOf(std::string_view kind) {
  if (kind == "min") return ScalarOp::kMin;
  if (kind == "max") return ScalarOp::kMax;
  return kind == "prod" ? ScalarOp::kMul : ScalarOp::kAdd;
}

// How many positions of `kept` in a row lie side by side in every stream.
int64_t Neighbours(const Layout& kept) {
  const Layout::Axis& inner = kept.inner();
  const auto is_near = [](int64_t stride) { return std::abs(stride) <= 1; };
  return std::ranges::all_of(inner.strides, is_near) ? inner.size : 1;
}

struct Reduction {
  ScalarProgram program;
  std::vector<Array> operands;
  std::vector<Layout::Axis> kept, reduced;  // With a stream for each operand.
  ScalarOp combiner = ScalarOp::kAdd;
  int64_t divisor = 1;
};

// Into how many parts to cut each result's terms, where `groups` would do the work uncut.
int64_t ChooseShares(const Planner& planner, const Team& team, int64_t terms, int64_t groups) {
  const int64_t per_member = DivideUp(terms, team.size);
  const int64_t to_fill_device =
      planner.is_last_resort()
          ? 1
          : std::min(planner.device().compute_units * kGroupsPerUnit / groups,
                     per_member / (planner.device().is_cpu ? kMostTerms / 4 : kLeastTerms));
  const int64_t most = kMostPartialResults / ElementCount(planner.result().shape);
  return std::max<int64_t>(
      std::min(std::max(DivideUp(per_member, kMostTerms), to_fill_device), most), 1);
}

// For the last resort, takes as much scratch as any device would for any smaller sizes. There are
// `lines` of `length` elements, and each pass leaves one of every `fan`, but no more than `most`.
void ReserveForAnySize(Planner& planner, int64_t lines, int64_t length, int64_t fan, int64_t most) {
  int64_t bytes = 0;
  while (planner.is_last_resort() && (length = DivideUp(length, fan)) > 1) {
    bytes += RoundUp(ByteSize(planner.result().dtype, std::min(lines * length, most)), 64);
  }
  planner.launches.scratch_bytes = std::max(planner.launches.scratch_bytes, bytes);
}

void AddPasses(Planner& planner, const Reduction& reduction) {
  const int streams = static_cast<int>(reduction.operands.size());
  const DType dtype = planner.result().dtype;
  Layout kept(streams, reduction.kept);
  Layout reduced(streams, reduction.reduced);
  const int64_t results = kept.count();
  const bool across = Neighbours(kept) > 1;
  Layout& vectors = across ? kept : reduced;
  const int width =
      dtype == DType::kF32 ? planner.ChooseWidth(vectors, {}, results * reduced.count()) : 1;

  LaunchBuilder launch(planner, "reduce", width);
  launch.DefineCombination(reduction.combiner, dtype);
  launch.Define("DIVIDED(total, n)", IsFloat(dtype) ? "((total) / (ELEMENT)(n))" : "(total)");
  if (width > 1 && !across) {
    launch.Define("FOLDS_LANES");
    launch.DefineFunction("combine_lanes", ScalarProgram::Of(reduction.combiner, dtype),
                          {dtype, dtype}, 1);
  }
  launch.AddFormula(reduction.program, reduction.operands, vectors);
  vectors = vectors.InVectors(width);

  const Team team = planner.ChooseTeam(reduced.count(), across ? kept.inner().size : 1);
  const int64_t groups = team.GroupsFor(kept.count());
  const int64_t shares = ChooseShares(planner, team, reduced.count(), groups);
  const Array totals = shares == 1 ? planner.result() : planner.Scratch(dtype, {shares, results});
  launch.Add(totals);
  launch.Add(kept);
  launch.Add(reduced);
  launch.Add(team);
  launch.AddUint(groups);
  launch.AddUint(DivideUp(reduced.count(), shares));
  launch.AddUint(shares == 1 ? reduction.divisor : 1);
  launch.RunGroups(groups * shares);
  if (shares == 1) return;
  AddPasses(planner, {.program = ScalarProgram::Of(ScalarOp::kCast, dtype),
                      .operands = {totals},
                      .kept = {{results, {1}}},
                      .reduced = {{shares, {results}}},
                      .combiner = reduction.combiner,
                      .divisor = reduction.divisor});
}

void AddReduction(Planner& planner, const Reduction& reduction) {
  AddPasses(planner, reduction);
  int64_t terms = 1;
  for (const Layout::Axis& axis : reduction.reduced) terms *= axis.size;
  ReserveForAnySize(planner, ElementCount(planner.result().shape), terms, kMostTerms,
                    kMostPartialResults);
}

// Of the call's inputs, over its `axes`.
Reduction ReductionOf(const Planner& planner, ScalarProgram program) {
  const std::string& kind = planner.attributes().GetString("kind");
  const absl::Span<const Array> inputs = planner.inputs();
  Reduction reduction = {std::move(program), {inputs.begin(), inputs.end()}};
  reduction.combiner = CombinerOf(kind);
  const std::vector<Layout::Axis> axes = AxesOf(BroadcastShape(inputs), inputs);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const bool is_reduced = std::ranges::count(planner.attributes().GetInts("axes"), i) > 0;
    (is_reduced ? reduction.reduced : reduction.kept).push_back(axes[i]);
    if (is_reduced && kind == "mean") reduction.divisor *= axes[i].size;
  }
  return reduction;
}

// `x` and `result` are dense, [outer, length, inner], and may be one.
void AddScan(Planner& planner, ScalarOp combiner, const Array& x, const Array& result,
             const Ints& shape) {
  const int64_t outer = shape[0], length = shape[1], inner = shape[2];
  const Team team = planner.ChooseTeam(length, inner);
  const int64_t segment = std::min(length, team.size * kScanSteps);
  const int64_t count = DivideUp(length, segment);
  const Layout segments(3, {{outer, {length * inner, count * inner}},
                            {count, {segment * inner, inner, segment}},
                            {inner, {1, 1}}});
  // With one segment to a line, the kernel never touches them.
  const Array totals = count == 1 ? result : planner.Scratch(x.dtype, {outer, count, inner});
  const auto add_pass = [&](bool only_totals) {
    LaunchBuilder launch(planner, "scan");
    launch.DefineCombination(combiner, x.dtype);
    for (const Array& array : {x, result, totals}) launch.Add(array);
    launch.Add(segments);
    launch.Add(team);
    for (const int64_t n : {length, segment, inner, int64_t{only_totals}}) launch.AddUint(n);
    launch.RunGroups(team.GroupsFor(segments.count()));
  };
  if (count > 1) {
    add_pass(/*only_totals=*/true);
    AddScan(planner, combiner, totals, totals, totals.shape);
  }
  add_pass(/*only_totals=*/false);
}

}  // namespace

void PlanReduce(Planner& planner) {
  AddReduction(planner,
               ReductionOf(planner, ScalarProgram::Of(ScalarOp::kCast, planner.result().dtype)));
}

void PlanMapReduce(Planner& planner) {
  AddReduction(planner, ReductionOf(planner, planner.attributes().GetProgram("program")));
}

void PlanTypedMatMul(Planner& planner) {
  const Array& a = planner.inputs()[0];
  Array b = planner.inputs()[1];
  const Array& result = planner.result();
  b.shape.insert(b.shape.begin(), a.rank() - b.rank(), 1);
  b.strides.insert(b.strides.begin(), a.strides.size() - b.strides.size(), 0);
  const int rows = a.rank() - 2, columns = a.rank() - 1;
  Reduction reduction = {ScalarProgram::Of(ScalarOp::kMul, result.dtype), {a, b}};
  reduction.kept = AxesOf(result.shape, reduction.operands);
  reduction.reduced = {
      {a.shape[columns], {reduction.kept[columns].strides[0], reduction.kept[rows].strides[1]}}};
  reduction.kept[columns].strides[0] = reduction.kept[rows].strides[1] = 0;
  AddReduction(planner, reduction);
}

void PlanArgReduce(Planner& planner) {
  const Array& x = planner.inputs()[0];
  const Reduction reduction = ReductionOf(planner, {});
  const Layout lines(1, reduction.kept);
  const Layout::Axis& along = reduction.reduced[0];
  const Team team = planner.ChooseTeam(along.size, Neighbours(lines));
  LaunchBuilder launch(planner, "arg_reduce");
  launch.DefineElement(x.dtype);
  launch.Define("BEATS", planner.attributes().GetString("kind") == "argmax" ? ">" : "<");
  launch.Add(x);
  launch.Add(planner.result());
  launch.Add(lines);
  launch.Add(team);
  launch.AddUint(along.size);
  launch.AddUint(along.strides[0]);
  launch.RunGroups(team.GroupsFor(lines.count()));
}

void PlanScan(Planner& planner) {
  const absl::Span<const int64_t> shape = planner.result().shape;
  const int64_t axis = planner.attributes().GetInt("axis");
  AddScan(planner, CombinerOf(planner.attributes().GetString("kind")), planner.inputs()[0],
          planner.result(),
          {ElementCount(shape.first(axis)), shape[axis], ElementCount(shape.subspan(axis + 1))});
  const int64_t count = ElementCount(shape);
  ReserveForAnySize(planner, count / shape[axis], shape[axis], kScanSteps, count);
}

}  // namespace thimble::opencl
