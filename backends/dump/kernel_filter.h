// Which kernels a dump's `kernels` names.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/signature.h"

namespace thimble {

class KernelFilter {
 public:
  // Takes DumpConfig::kernels, and refuses a bad regular expression.
  static absl::StatusOr<KernelFilter> Create(const std::optional<std::vector<std::string>>& names);

  // Whether to dump a kernel that computes these nodes.
  bool Accepts(absl::Span<const Origin> nodes);
  // The entries that no call of Accepts has matched.
  std::vector<std::string> Unmatched() const;

 private:
  struct Entry {
    std::string text;
    std::function<bool(const Origin&)> matches;
    bool has_matched = false;
  };

  bool accepts_all_ = false;
  std::vector<Entry> entries_;
};

}  // namespace thimble
