// One array of a .npz archive, read in any order.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/io/examples.h"
#include "ir/io/zip.h"

namespace thimble {

// Reads only the header. OpenNpzExamples says what the first Read does.
absl::StatusOr<std::shared_ptr<const ExampleArray>> OpenNpzArray(
    std::shared_ptr<const ByteSource> archive, const ZipEntry& entry,
    const std::string& spill_folder);

}  // namespace thimble
