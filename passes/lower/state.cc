#include "passes/lower/state.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "ir/state.h"
#include "passes/lower/views.h"

namespace thimble {
namespace {

// The value behind any transposes that give `value`, and the one transpose that they amount to.
std::pair<ValueId, Ints> BehindTransposes(const Graph& graph, ValueId value) {
  Ints perm = Axes(graph.type(value).rank());
  for (const Node* node = graph.producer(value); node != nullptr && node->op == Op::kTranspose;
       node = graph.producer(value)) {
    perm = Permute(node->attributes.GetInts("perm"), perm);
    value = node->inputs[0];
  }
  return {value, std::move(perm)};
}

}  // namespace

std::vector<Append> FindAppends(const Graph& graph) {
  if (graph.state.empty()) return {};
  const Signature signature = graph.signature();
  std::vector<Append> appends;
  for (const StateLink& link : graph.state) {
    const ValueId input = graph.inputs()[link.input].value;
    const ValueId output = graph.outputs[link.output].value;
    const std::optional<int> axis = AppendAxis(signature, link);
    if (!axis) continue;
    const auto [whole, after] = BehindTransposes(graph, output);
    const Node* concat = graph.producer(whole);
    if (concat == nullptr || concat->op != Op::kConcat) continue;
    const auto [first, before] = BehindTransposes(graph, concat->inputs[0]);
    if (first != input || after != InversePermutation(before)) continue;
    const Ints order = OutermostFirst(graph.type(input).rank(), *axis);
    const Shape strides =
        Permute(DenseStrides(Permute(graph.shape(output), order)), InversePermutation(order));
    appends.push_back({link, whole, strides, Permute(strides, before)});
  }
  return appends;
}

void UpdateStateInPlace(Plan& plan, Overwrites& may_overwrite) {
  if (plan.signature.state.empty()) return;
  const int end = static_cast<int>(plan.steps.size());
  struct Uses {
    int first_write;
    int last_write = -1;
    int last_read = -1;
  };
  std::vector<Uses> uses(plan.buffers.size(), {end});
  for (int i = 0; i < end; ++i) {
    for (const View& view : plan.steps[i].inputs) uses[view.buffer].last_read = i;
    Uses& written = uses[plan.steps[i].outputs[0].buffer];
    written.first_write = std::min(written.first_write, i);
    written.last_write = i;
  }
  std::map<std::pair<Buffer::Kind, int>, int> buffer_of;
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    buffer_of[{plan.buffers[i].kind, plan.buffers[i].index}] = i;
  }

  std::vector<int> merged_into(plan.buffers.size());
  std::iota(merged_into.begin(), merged_into.end(), 0);
  std::multimap<int, Step> copies;  // By the step that each follows.
  for (const StateLink& link : plan.signature.state) {
    const TensorType& type = plan.signature.inputs[link.input].type;
    if (type != plan.signature.outputs[link.output].type) continue;
    const auto found = buffer_of.find({Buffer::Kind::kOutput, link.output});
    if (found == buffer_of.end()) continue;  // It never changes.
    const int next = found->second;
    const int old = buffer_of.at({Buffer::Kind::kInput, link.input});
    const int first = uses[next].first_write;
    const int last_read = uses[old].last_read;
    if (last_read < first || (last_read == first && uses[next].last_write == first &&
                              CanOverwrite(plan.steps[first], may_overwrite[first], old))) {
      merged_into[next] = old;
      continue;
    }
    plan.buffers[next] = {.bytes = plan.buffers[next].bytes};
    const Step& writer = plan.steps[uses[next].last_write];
    copies.emplace(std::max(last_read, uses[next].last_write),
                   Step{.kernel = std::string(kCopyKernel),
                        .inputs = {DenseView(next, type)},
                        .outputs = {DenseView(old, type)},
                        .origins = writer.origins,
                        .role = writer.role});
  }

  std::vector<Step> steps;
  Overwrites overwrites;
  for (int i = 0; i < end; ++i) {
    steps.push_back(std::move(plan.steps[i]));
    overwrites.push_back(std::move(may_overwrite[i]));
    for (auto [copy, last] = copies.equal_range(i); copy != last; ++copy) {
      steps.push_back(std::move(copy->second));
      overwrites.push_back({false});
    }
  }
  plan.steps = std::move(steps);
  may_overwrite = std::move(overwrites);
  MergeBuffers(plan, merged_into);
}

}  // namespace thimble
