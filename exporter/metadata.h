// The executable's .json file, for people and scripts. Running never parses it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "exporter/architecture.h"
#include "ir/plan.h"

namespace thimble {

std::string FormatMetadata(const Plan& plan, const Architecture& architecture, uint64_t id);

// What the metadata says of the inputs and outputs.
struct Metadata {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  DimValues max_dims;
};

absl::StatusOr<Metadata> ReadMetadata(const std::string& path);

// `name` as JSON can hold it: what is not UTF-8 becomes replacement characters.
std::string MetadataName(const std::string& name);

}  // namespace thimble
