// Plans and graphs as the messages of format.proto. Equal values give equal bytes.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/plan.h"

namespace thimble {

// Leaves out the recipes.
absl::StatusOr<std::string> EncodePlan(const Plan& plan);
// Checks only that each field can be read. CheckPlan says whether the plan is safe to run.
absl::StatusOr<Plan> DecodePlan(std::string_view bytes);

// Keeps what the graph computes: literals with their elements, and weights by name and type alone.
// The names of nodes and of inner values are dropped.
absl::StatusOr<std::string> EncodeGraph(const Graph& graph);
using WeightLookup = absl::FunctionRef<absl::StatusOr<Constant>(std::string_view name)>;
// Each weight comes from `lookup`, and must have the type that it had.
absl::StatusOr<Graph> DecodeGraph(std::string_view bytes, WeightLookup lookup);

}  // namespace thimble
