// The linear and tree models of the domain ai.onnx.ml that give numbers.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "ir/onnx/forest.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Input 0 as [examples, features] of f32, or of f64 if it is that.
OnnxResult FeatureRows(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 1, 2));
  const ValueId rows = c.b.ExpandRank(x, 2);
  return c.b.dtype(x) == DType::kF64 ? rows : c.b.Cast(rows, DType::kF32);
}

OnnxResult PostTransform(Builder& b, ValueId y, std::string_view name) {
  if (name == "NONE") return y;
  RETURN_IF_ERROR(b.status());
  // ONNX Runtime leaves a single target alone, against the standard.
  if (b.shape(y)[1] != 1 && name == "SOFTMAX") return b.Softmax(y, 1);
  if (b.shape(y)[1] != 1 && name == "LOGISTIC") return b.Map(ScalarOp::kSigmoid, {y});
  return Unsupported("'post_transform' must be NONE, or for several targets SOFTMAX or LOGISTIC");
}

// The end of both regressors: the attribute `bias` is added, and the result is f32.
OnnxResult FinishRegression(OnnxCall& c, ValueId y, std::string_view bias) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const std::vector<double> values, c.Reals(bias));
  if (!values.empty()) y = b.Conform(b.Add(y, VectorOf(b, values, b.dtype(y))), b.shape(y));
  ASSIGN_OR_RETURN(y, PostTransform(b, y,
                                    c.Word("post_transform", {"NONE", "SOFTMAX", "LOGISTIC",
                                                              "SOFTMAX_ZERO", "PROBIT"})));
  return b.Cast(y, DType::kF32);
}

OnnxResult LinearRegressor(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, FeatureRows(c));
  const std::vector<double> values = c.FloatList("coefficients");
  const int64_t targets = c.Int("targets", 1);
  if (targets < 1) return Invalid("attribute 'targets' must be positive");
  const ValueId w =
      b.Reshape(VectorOf(b, values, b.dtype(x)), {targets, std::ssize(values) / targets});
  return FinishRegression(c, b.MatMul(x, b.Transpose(w, {1, 0})), "intercepts");
}

absl::Status CheckLengths(std::string_view prefix, std::initializer_list<size_t> lengths) {
  if (std::ranges::min(lengths) == std::ranges::max(lengths)) return absl::OkStatus();
  return Invalid("the attributes '", prefix, "...' differ in length");
}

OnnxResult TreeEnsembleRegressor(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId x, FeatureRows(c));
  const Ints trees = c.IntList("nodes_treeids");
  const Ints ids = c.IntList("nodes_nodeids");
  const Ints features = c.IntList("nodes_featureids");
  const Ints if_true = c.IntList("nodes_truenodeids");
  const Ints if_false = c.IntList("nodes_falsenodeids");
  const Ints missing = c.IntList("nodes_missing_value_tracks_true", Ints(ids.size()));
  const std::vector<std::string> modes = c.StringList("nodes_modes");
  ASSIGN_OR_RETURN(const std::vector<double> thresholds, c.Reals("nodes_values"));
  RETURN_IF_ERROR(
      CheckLengths("nodes_", {trees.size(), ids.size(), features.size(), if_true.size(),
                              if_false.size(), missing.size(), modes.size(), thresholds.size()}));
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  std::map<int64_t, int64_t> first_nodes;
  Ints roots;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    positions[{trees[i], ids[i]}] = i;
    if (first_nodes.emplace(trees[i], i).second) roots.push_back(i);
  }
  const auto position = [&](int64_t tree, int64_t id) {
    const auto found = positions.find({tree, id});
    return found == positions.end() ? -1 : found->second;
  };
  Forest forest(std::ssize(ids));
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (modes[i] == "LEAF") continue;
    const int64_t test = std::ranges::find(Forest::kTests, modes[i]) - Forest::kTests.begin();
    RETURN_IF_ERROR(forest.SetBranch(i, {test,
                                         features[i],
                                         {thresholds[i]},
                                         missing[i] != 0,
                                         position(trees[i], if_true[i]),
                                         position(trees[i], if_false[i])}));
  }
  const Ints vote_trees = c.IntList("target_treeids");
  const Ints leaves = c.IntList("target_nodeids");
  const Ints targets = c.IntList("target_ids");
  ASSIGN_OR_RETURN(const std::vector<double> weights, c.Reals("target_weights"));
  RETURN_IF_ERROR(
      CheckLengths("target_", {vote_trees.size(), leaves.size(), targets.size(), weights.size()}));
  std::vector<Forest::Vote> votes(leaves.size());
  for (size_t i = 0; i < votes.size(); ++i) {
    votes[i] = {position(vote_trees[i], leaves[i]), targets[i], weights[i]};
  }
  const std::string word = c.Word("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  ASSIGN_OR_RETURN(const ValueId y,
                   forest.Predict(c.b, x, roots, votes, c.Int("n_targets"),
                                  word == "AVERAGE" ? "mean" : absl::AsciiStrToLower(word)));
  return FinishRegression(c, y, "base_values");
}

// Its leaves are listed apart, and follow its nodes in the forest.
OnnxResult TreeEnsemble(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId x, FeatureRows(c));
  const Ints features = c.IntList("nodes_featureids");
  const std::array children = {c.IntList("nodes_truenodeids"), c.IntList("nodes_falsenodeids")};
  const std::array are_leaves = {c.IntList("nodes_trueleafs"), c.IntList("nodes_falseleafs")};
  const Ints missing = c.IntList("nodes_missing_value_tracks_true", Ints(features.size()));
  const Ints targets = c.IntList("leaf_targetids");
  ASSIGN_OR_RETURN(const std::vector<double> modes, c.Reals("nodes_modes"));
  ASSIGN_OR_RETURN(const std::vector<double> thresholds, c.Reals("nodes_splits"));
  ASSIGN_OR_RETURN(const std::vector<double> members, c.Reals("membership_values"));
  ASSIGN_OR_RETURN(const std::vector<double> weights, c.Reals("leaf_weights"));
  RETURN_IF_ERROR(CheckLengths(
      "nodes_", {features.size(), children[0].size(), children[1].size(), are_leaves[0].size(),
                 are_leaves[1].size(), missing.size(), modes.size(), thresholds.size()}));
  RETURN_IF_ERROR(CheckLengths("leaf_", {targets.size(), weights.size()}));
  const int64_t nodes = std::ssize(features);
  Forest forest(nodes + std::ssize(weights));
  auto member = members.begin();
  for (int64_t i = 0; i < nodes; ++i) {
    const auto child = [&](int side) {
      const int64_t id = children[side][i];
      const bool is_leaf = are_leaves[side][i] != 0;
      if (id < 0 || id >= (is_leaf ? std::ssize(weights) : nodes)) return int64_t{-1};
      return is_leaf ? nodes + id : id;
    };
    const int64_t test = modes[i] >= 0 && modes[i] < 256 ? static_cast<int64_t>(modes[i]) : -1;
    Forest::Branch branch = {test,     features[i], {thresholds[i]}, missing[i] != 0,
                             child(0), child(1)};
    if (test == Forest::kMember) {
      // NaN ends each set.
      const auto end = std::find_if(member, members.end(), [](double v) { return std::isnan(v); });
      branch.values.assign(member, end);
      member = end == members.end() ? end : end + 1;
    }
    RETURN_IF_ERROR(forest.SetBranch(i, std::move(branch)));
  }
  std::vector<Forest::Vote> votes(weights.size());
  for (int64_t i = 0; i < std::ssize(votes); ++i) votes[i] = {nodes + i, targets[i], weights[i]};
  constexpr std::array<std::string_view, 4> kKinds = {"mean", "sum", "min", "max"};
  const auto kind = static_cast<uint64_t>(c.Int("aggregate_function", 1));
  if (kind >= kKinds.size()) return Invalid("attribute 'aggregate_function' must be 0 to 3");
  ASSIGN_OR_RETURN(ValueId y, forest.Predict(c.b, x, c.IntList("tree_roots"), votes,
                                             c.Int("n_targets"), kKinds[kind]));
  const int64_t transform = c.Int("post_transform", 0);
  return PostTransform(c.b, y,
                       transform == 0   ? "NONE"
                       : transform == 1 ? "SOFTMAX"
                       : transform == 2 ? "LOGISTIC"
                                        : "");
}

constexpr auto kRegressorOps = std::to_array<OnnxLowering>({
    {"ai.onnx.ml.LinearRegressor", LinearRegressor, 1, 1,
     "coefficients intercepts post_transform targets"},
    {"ai.onnx.ml.TreeEnsemble", TreeEnsemble, 1, 1,
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
     "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
     "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
     OnnxLowering::kWide},
    {"ai.onnx.ml.TreeEnsembleRegressor", TreeEnsembleRegressor, 1, 1,
     "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
     "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
     "nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
     "target_weights target_weights_as_tensor"},
});

}  // namespace

absl::Span<const OnnxLowering> RegressorLowerings() { return kRegressorOps; }

}  // namespace thimble
