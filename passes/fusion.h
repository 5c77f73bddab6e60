// What the two kinds of fusion share: joining the programs of several nodes into one.
#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "passes/editor.h"

namespace thimble {

// Nodes in an order in which they can run. All are maps, except that the first may instead be one
// that takes an epilogue. Nothing outside the group uses a result other than the last.
using FusionGroup = std::vector<const Node*>;

struct FusedProgram {
  ScalarProgram program;
  // The program's inputs. Of an epilogue, those from 1 on.
  std::vector<ValueId> operands;
};

// Whether `map` may be computed as a part of `host`, element by element.
bool CanJoin(const Editor& editor, const Node& map, const Node& host);

// The program that computes the group's last result, or nothing if it is past the limits.
std::optional<FusedProgram> JoinPrograms(absl::Span<const Node* const> group);

// Replaces each group by one node, and finishes the editor's work. The groups share no node, and
// JoinPrograms accepts each.
absl::StatusOr<bool> FuseGroups(Editor& editor, absl::Span<const FusionGroup> groups);

}  // namespace thimble
