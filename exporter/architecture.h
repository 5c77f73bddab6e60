// What makes two models the same but for the values of their weights.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

struct Architecture {
  struct Weight {
    std::string name;
    DType dtype;
    Ints shape;
    std::optional<uint64_t> checksum;  // Of the elements, if the plan depends on them.

    TensorType type() const { return {dtype, ToShape(shape)}; }
  };

  DimValues dims;  // What was fixed at import.
  std::vector<Weight> weights;
  // Of the inputs, outputs, ops, attributes and literals, and of which weight is used where.
  uint64_t fingerprint = 0;
};

// `imported` is a model's graph before any pass, and `weights_read` the set after all of them.
absl::StatusOr<Architecture> DescribeArchitecture(const Graph& imported, DimValues dims,
                                                  const std::set<std::string>& weights_read);

// Whether the plan that was compiled for `expected` is also right for `imported`. The error names
// the first tensor that differs, if one does.
absl::Status CheckArchitecture(const Architecture& expected, const Graph& imported);

std::map<std::string, Constant, std::less<>> WeightsOf(const Graph& graph);

std::string EncodeArchitecture(const Architecture& architecture);
absl::StatusOr<Architecture> DecodeArchitecture(std::string_view bytes);

}  // namespace thimble
