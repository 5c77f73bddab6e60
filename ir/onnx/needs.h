// The errors that NeedsOf() decodes.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "ir/onnx/import.h"

namespace thimble {

absl::Status NeedsError(const ImportNeeds& needs, std::string_view message);

// As WithContext, but keeps what NeedsOf() reads.
absl::Status WithContextAndNeeds(const absl::Status& status, std::string_view context);

}  // namespace thimble
