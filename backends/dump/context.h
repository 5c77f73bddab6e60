// What all graphs and runners of one dump share.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "backends/dump/config.h"

namespace thimble {

// Thread-safe.
class DumpContext {
 public:
  using Listener = std::function<void(std::string_view)>;

  // Without a listener, messages go to stderr.
  DumpContext(DumpConfig config, Listener listener)
      : config_(std::move(config)), listener_(std::move(listener)) {}

  const DumpConfig& config() const { return config_; }

  // Gives each warning once.
  void Warn(const std::string& message);

  // Keeps and tells the first of these sentences.
  void NoteNonFinite(const std::string& sentence);
  std::optional<std::string> first_non_finite() const;

  // The first error ends the dump: nothing more is written.
  void Fail(const absl::Status& error);
  bool has_failed() const;
  // That error, for a caller who passes it on.
  absl::Status Check();
  // Warns of it, unless Check has given it.
  void WarnOfUnseenError();

 private:
  void Say(std::string_view message) const;

  const DumpConfig config_;
  const Listener listener_;
  mutable std::mutex mutex_;
  std::set<std::string> warnings_;
  std::optional<std::string> first_non_finite_;
  absl::Status error_;
  bool is_error_seen_ = false;
};

}  // namespace thimble
