#include "ir/onnx/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr int kMaxTreeDepth = 1024;
constexpr int64_t kMaxVotes = 1 << 26;

}  // namespace

Forest::Forest(int64_t nodes) : nodes_(nodes), rows_(nodes) {
  for (int64_t node = 0; node < nodes; ++node) rows_[node].next.fill(node);
}

Forest::Row Forest::Search(const Branch& branch, absl::Span<const double> members, int64_t if_nan) {
  const auto among = [&](absl::Span<const double> part) {
    if (part.empty()) return branch.if_false;
    const Row row = Search(branch, part, if_nan);
    rows_.push_back(row);
    return std::ssize(rows_) - 1;
  };
  const size_t middle = members.size() / 2;
  return {
      branch.feature,
      members[middle],
      {among(members.first(middle)), branch.if_true, among(members.subspan(middle + 1)), if_nan}};
}

absl::Status Forest::SetBranch(int64_t node, Branch branch) {
  // For each test, whether it holds of a feature that is less, equal, greater or NaN.
  constexpr std::array<std::string_view, 7> kHolds = {"yynn", "ynnn", "nyyn", "nnyn",
                                                      "nynn", "ynyy", "nynn"};
  if (branch.test < 0 || branch.test > kMember || branch.feature < 0 || branch.if_true == node ||
      branch.if_false == node || std::min(branch.if_true, branch.if_false) < 0 ||
      std::max(branch.if_true, branch.if_false) >= nodes_) {
    return Invalid("the mode, feature or a child of node ", node, " is out of range");
  }
  std::erase_if(branch.values, [](double value) { return std::isnan(value); });
  std::ranges::sort(branch.values);
  Row row = {branch.feature, branch.values.empty() ? 0 : branch.values[0]};
  for (size_t outcome = 0; outcome < 4; ++outcome) {
    const bool holds = kHolds[branch.test][branch.values.empty() ? 3 : outcome] == 'y' ||
                       (outcome == 3 && branch.missing_is_true);
    row.next[outcome] = holds ? branch.if_true : branch.if_false;
  }
  if (branch.values.size() > 1) row = Search(branch, branch.values, row.next[3]);
  rows_[node] = row;
  return absl::OkStatus();
}

absl::StatusOr<int> Forest::Depth(Ints level) const {
  for (int depth = 0; depth <= kMaxTreeDepth; ++depth) {
    Ints below;
    for (const int64_t node : level) {
      if (node < 0 || node >= std::ssize(rows_)) return Invalid("a root is out of range");
      const auto& next = rows_[node].next;
      if (next[0] != node) below.insert(below.end(), next.begin(), next.end());
    }
    if (below.empty()) return depth;
    std::ranges::sort(below);
    below.erase(std::ranges::unique(below).begin(), below.end());
    level = std::move(below);
  }
  return Unsupported("a tree has a cycle, or more than ", kMaxTreeDepth, " levels");
}

absl::StatusOr<ValueId> Forest::Predict(Builder& b, ValueId x, const Ints& roots,
                                        absl::Span<const Vote> votes, int64_t targets,
                                        std::string_view kind) const {
  using enum ScalarOp;
  ASSIGN_OR_RETURN(const int depth, Depth(roots));
  const int64_t count = std::ssize(rows_);
  if (roots.empty() || targets < 1 || targets > kMaxVotes / count) {
    return Invalid("expected a tree, a target, and at most ", kMaxVotes, " nodes times targets");
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double none = kind == "min" ? kInfinity : kind == "max" ? -kInfinity : 0;
  std::vector<double> weights(count * targets, none);
  for (const auto& [leaf, target, weight] : votes) {
    if (leaf < 0 || leaf >= nodes_ || target < 0 || target >= targets) {
      return Invalid("a weight's leaf or target is out of range");
    }
    double& all = weights[leaf * targets + target];
    all = none == 0 ? all + weight : none > 0 ? std::min(all, weight) : std::max(all, weight);
  }
  Ints features;
  Ints next;
  std::vector<double> thresholds;
  for (const Row& row : rows_) {
    features.push_back(row.feature);
    thresholds.push_back(row.threshold);
    next.insert(next.end(), row.next.begin(), row.next.end());
  }
  const Dim& examples = b.shape(x)[0];
  b.RequireAtMost(Dim(std::ranges::max(features)) + 1, b.shape(x)[1]);
  const auto reals = [&](const Ints& shape, const std::vector<double>& values) {
    return b.Cast(b.Literal(Tensor::Of<double>(shape, values)), b.dtype(x));
  };
  const ValueId feature_table = b.Literal(Tensor::Of<int64_t>({count}, features));
  const ValueId next_table = b.Literal(Tensor::Of<int64_t>({count, 4}, next));
  const ValueId threshold_table = reals({count}, thresholds);
  ValueId at = b.Broadcast(b.Literal(Tensor::Of<int64_t>({std::ssize(roots)}, roots)),
                           {examples, std::ssize(roots)});
  for (int level = 0; level < depth; ++level) {
    const ValueId value =
        b.Gather(x, {IotaAt(b, examples, 0, 2), b.Gather(feature_table, {at}, 0)}, 0);
    const ValueId threshold = b.Gather(threshold_table, {at}, 0);
    const ValueId order = b.Add(b.Cast(b.Map(kLessEqual, {threshold, value}), DType::kI64),
                                b.Cast(b.Map(kLess, {threshold, value}), DType::kI64));
    at = b.Gather(next_table, {at, b.Select(b.Map(kIsNan, {value}), b.DimScalar(3), order)}, 0);
  }
  const ValueId each = b.Gather(reals({count, targets}, weights), {at}, 0);
  const ValueId y = b.Reshape(b.Reduce(kind, each, {1}), {examples, targets});
  if (none == 0) return y;
  return b.Select(b.Map(kEqual, {y, b.ScalarLike(y, none)}), b.ScalarLike(y, 0), y);
}

}  // namespace thimble
