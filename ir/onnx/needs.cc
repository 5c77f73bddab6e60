#include "ir/onnx/needs.h"

#include <optional>
#include <string>

#include "absl/strings/cord.h"
#include "ir/status.h"

namespace thimble {
namespace {

// An input's name can hold any byte, so each has a payload of its own.
constexpr std::string_view kValuePayload = "thimble/needs_input_value/";
constexpr std::string_view kShapesPayload = "thimble/needs_input_shapes";

std::string ValuePayload(size_t index) { return absl::StrCat(kValuePayload, index); }

}  // namespace

absl::Status NeedsError(const ImportNeeds& needs, std::string_view message) {
  absl::Status status = absl::FailedPreconditionError(message);
  if (needs.input_shapes) status.SetPayload(kShapesPayload, absl::Cord());
  for (size_t i = 0; i < needs.input_values.size(); ++i) {
    status.SetPayload(ValuePayload(i), absl::Cord(needs.input_values[i]));
  }
  return status;
}

std::optional<ImportNeeds> NeedsOf(const absl::Status& status) {
  ImportNeeds needs = {.input_shapes = status.GetPayload(kShapesPayload).has_value()};
  while (const auto name = status.GetPayload(ValuePayload(needs.input_values.size()))) {
    needs.input_values.emplace_back(*name);
  }
  if (!needs.input_shapes && needs.input_values.empty()) return std::nullopt;
  return needs;
}

absl::Status WithContextAndNeeds(const absl::Status& status, std::string_view context) {
  const absl::Status result = WithContext(status, context);
  const std::optional<ImportNeeds> needs = NeedsOf(status);
  return needs ? NeedsError(*needs, result.message()) : result;
}

}  // namespace thimble
