// Decision trees as tables that all examples walk together, one level at a time.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/builder.h"

namespace thimble {

class Forest {
 public:
  // The tests of a node, in the order of TreeEnsemble's numbers for them.
  static constexpr std::array<std::string_view, 7> kTests = {
      "BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",   "BRANCH_GT",
      "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER"};
  static constexpr int64_t kMember = 6;

  struct Branch {
    int64_t test;
    int64_t feature;
    std::vector<double> values;  // The threshold, or the members.
    bool missing_is_true;
    int64_t if_true;
    int64_t if_false;
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  // Each of the nodes starts as a leaf.
  explicit Forest(int64_t nodes);

  absl::Status SetBranch(int64_t node, Branch branch);

  // For `x`, which is [examples, features] of f32 or f64, the [examples, targets] that the votes
  // of the leaves give. `kind` is sum, mean, min or max; a target with no vote is 0.
  absl::StatusOr<ValueId> Predict(Builder& b, ValueId x, const Ints& roots,
                                  absl::Span<const Vote> votes, int64_t targets,
                                  std::string_view kind) const;

 private:
  struct Row {
    int64_t feature = 0;
    double threshold = 0;
    // Where to go if the feature is less, equal, greater or NaN.
    std::array<int64_t, 4> next;
  };

  // A search among the sorted `members`.
  Row Search(const Branch& branch, absl::Span<const double> members, int64_t if_nan);
  absl::StatusOr<int> Depth(Ints level) const;

  int64_t nodes_;
  std::vector<Row> rows_;  // The nodes, then the further steps of their searches.
};

}  // namespace thimble
