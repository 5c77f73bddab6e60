// A dump's records as the lines of its manifest. docs/formats.md has the format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/dump/records.h"

namespace thimble {

inline constexpr std::string_view kManifestName = "manifest.jsonl";

// The folder of an iteration's files, relative to the manifest's.
std::string IterationFolder(const DumpInfo& info, int64_t iteration);

std::string_view Name(DumpedTensor::Kind kind);
// Its first ONNX name, or else the model's weight that it comes from. It may be empty.
std::string_view LabelOf(const DumpedTensor& tensor);

// Each of these ends in a newline. A record with no `kernel` holds inputs of the graph.
std::string ManifestHeader(const DumpInfo& info);
std::string ManifestLine(int64_t iteration, const DumpedKernel& record);

struct Manifest {
  DumpInfo info;
  std::vector<DumpedIteration> iterations;
};

// Ignores a last line with no newline, which a killed writer may leave.
absl::StatusOr<Manifest> ParseManifest(std::string_view text);

}  // namespace thimble
