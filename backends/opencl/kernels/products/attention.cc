#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/opencl/kernels/products/gemm.h"
#include "backends/opencl/kernels/products/steps.h"
#include "backends/opencl/kernels/products/tiling.h"

namespace thimble::opencl::products {
namespace {

// The struct of that name in scores.cl.
Argument Scoring(const Attributes& attributes) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  float hide_at_most = kNan;
  if (attributes.Has("hide_at_most")) {
    const double exact = attributes.GetFloat("hide_at_most");
    hide_at_most = static_cast<float>(exact);
    if (hide_at_most > exact) hide_at_most = std::nextafter(hide_at_most, -HUGE_VALF);
  }
  return ByValue(std::array{static_cast<float>(attributes.GetFloat("scale")), hide_at_most,
                            attributes.GetFlag("zero_nans") ? 0.0f : kNan});
}

struct Attention {
  explicit Attention(const KernelCall& call)
      : batch(call.inputs[0].shape[0]),
        queries(call.inputs[0].shape[1]),
        heads(call.inputs[0].shape[2]),
        depth(call.inputs[0].shape[3]),
        keys(call.inputs[1].shape[1]),
        groups(call.inputs[1].shape[2]),
        columns(call.inputs[2].shape[3]),
        has_mask(call.inputs.size() > 3),
        q(BroadcastStrides(call.inputs[0])),
        k(BroadcastStrides(call.inputs[1])),
        v(BroadcastStrides(call.inputs[2])),
        mask(has_mask ? BroadcastStrides(call.inputs[3]) : Ints(4)),
        mask_memory(OperandAt(has_mask ? 3 : 0)),
        scoring(Scoring(call.attributes)),
        result(Result::Of(call)) {}

  // Over all heads of all batches. Each of `steps` is those of a batch, a group and a head.
  std::vector<Axis> EachHead(const std::vector<std::array<int64_t, 3>>& steps) const {
    std::vector<Axis> axes = {{batch}, {groups}, {heads / groups}};
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      for (size_t i = 0; i < steps.size(); ++i) axes[axis].step[i] = steps[i][axis];
    }
    return axes;
  }
  std::array<int64_t, 3> ByHead(int64_t batch_stride, int64_t stride) const {
    return {batch_stride, heads / groups * stride, stride};
  }
  static std::array<int64_t, 3> ByGroup(const Ints& strides) { return {strides[0], strides[2], 0}; }

  int64_t batch, queries, heads, depth, keys, groups, columns;
  bool has_mask;
  Ints q, k, v, mask;  // Strides.
  MemoryArgument mask_memory;
  Argument scoring;
  Result result;
};

void AddTiled(Planner planner, const Attention& a) {
  const Tiling tiling = ChooseTiling(planner, [](const Tiling& t) {
    return t.rows() * (t.Pitch(std::max(t.depth, t.columns())) + t.items_across) +
           t.depth * t.Pitch(t.columns());
  });
  const int64_t share_rows = EvenShare(a.queries, tiling.rows(), tiling.sweep_rows());
  const std::vector<Axis> groups = {{a.batch * a.heads, {0, 0, 0, 1}},
                                    Shares(a.columns, tiling.columns(), 1),
                                    Shares(a.queries, share_rows, 0)};
  const IndexMap heads(a.EachHead({a.ByHead(a.q[0], a.q[2]), Attention::ByGroup(a.k),
                                   Attention::ByGroup(a.v), a.ByHead(a.mask[0], a.mask[1])}));
  const IndexMap results(a.EachHead({a.ByHead(a.queries * a.heads * a.columns, a.columns)}));
  Macros macros = tiling.macros();
  macros.emplace_back("HAS_MASK", a.has_mask);
  planner.Add({.kernel = "attention",
               .includes = "tiles scores",
               .items = tiling.items(),
               .groups = Count(groups),
               .macros = std::move(macros),
               .arguments = {OperandAt(0), Matrix{a.q[1], a.q[3]}.argument(), OperandAt(1),
                             Matrix{a.k[3], a.k[1]}.argument(), OperandAt(2),
                             Matrix{a.v[1], a.v[3]}.argument(), a.mask_memory,
                             Matrix{a.mask[2], a.mask[3]}.argument(), a.result.memory,
                             Int(a.heads * a.columns), ByValue(IndexMap(groups)), ByValue(heads),
                             ByValue(results), IntVector(a.queries, a.columns, a.depth, a.keys),
                             Int(share_rows), a.scoring}});
}

// With few queries the scores are small, and a tile would be mostly empty. As products of their
// own, the keys and the values are each spread over the whole device.
void AddInSteps(Planner planner, const Attention& a) {
  const int64_t rows = a.batch * a.heads * a.queries;
  const MemoryArgument scores = planner.Reserve(rows * a.keys);
  if (a.keys > 0) {
    AddGemm(planner, {.rows = a.queries,
                      .columns = a.keys,
                      .depth = a.depth,
                      .a = OperandAt(0),
                      .b = OperandAt(1),
                      .a_layout = {a.q[1], a.q[3]},
                      .b_layout = {a.k[3], a.k[1]},
                      .batches = a.EachHead({a.ByHead(a.q[0], a.q[2]), Attention::ByGroup(a.k),
                                             a.ByHead(a.heads * a.queries, a.queries)}),
                      .result = {.memory = scores, .row_stride = a.keys}});
    const IndexMap mask_rows(
        {{a.batch, {a.mask[0]}}, {a.heads, {a.mask[1]}}, {a.queries, {a.mask[2]}}});
    planner.Add({.kernel = "weigh_scores",
                 .includes = "scores",
                 .items = planner.Items(64),
                 .groups = rows,
                 .macros = {{"HAS_MASK", a.has_mask}},
                 .arguments = {scores, a.mask_memory, Int(a.mask[3]), ByValue(mask_rows),
                               Int(a.keys), a.scoring}});
  }
  const int64_t head_floats = a.queries * a.keys;
  AddGemm(planner,
          {.rows = a.queries,
           .columns = a.columns,
           .depth = a.keys,
           .a = scores,
           .b = OperandAt(2),
           .a_layout = {a.keys},
           .b_layout = {a.v[1], a.v[3]},
           .batches = a.EachHead({a.ByHead(a.heads * head_floats, head_floats),
                                  Attention::ByGroup(a.v), a.ByHead(a.queries * a.heads, 1)}),
           .result_rows = IndexMap({{a.queries, {a.heads}}}),
           .result = a.result});
}

}  // namespace

absl::Status AddAttention(Planner planner, const KernelCall& call) {
  const Attention a(call);
  const bool has_few_scores =
      a.queries <= kFewRows && a.batch * a.heads * a.queries * a.keys <= kMaxExtent;
  if ((has_few_scores && !planner.is_last_resort()) || a.keys == 0) {
    AddInSteps(planner, a);
  } else {
    AddTiled(planner, a);
  }
  return absl::OkStatus();
}

}  // namespace thimble::opencl::products
