// The names of an export's files, and how they are found again.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace thimble {

// For `folder/model.bin`, these are `folder/model.json` and `model.weights.bin`.
std::string MetadataPath(const std::string& executable);
std::string WeightsFileName(const std::string& executable);

// Whether `path` is a folder, an exported file or metadata, and so no ONNX file.
bool IsExport(const std::string& path);

// The .bin file for `path`, which is that file, its metadata, or a folder with one executable.
absl::StatusOr<std::string> FindExecutable(const std::string& path);

// `given` is a weights file, or a folder, or empty for the folder of `executable`. In a folder, it
// takes the file that is named after the executable, or else the only one that fits `id`.
absl::StatusOr<std::string> FindWeights(const std::string& given, const std::string& executable,
                                        uint64_t id);

// The file to describe for `path`: as FindExecutable, or else the only exported file of a folder.
absl::StatusOr<std::string> FindExportedFile(const std::string& path);

}  // namespace thimble
