#include "backends/dump/context.h"

#include <cstdio>

#include "ir/status.h"

namespace thimble {

void DumpContext::Say(std::string_view message) const {
  if (listener_) return listener_(message);
  const std::string line = absl::StrCat(message, "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void DumpContext::Warn(const std::string& message) {
  if (const std::scoped_lock lock(mutex_); !warnings_.insert(message).second) return;
  Say(absl::StrCat("warning: dump: ", message));
}

void DumpContext::NoteNonFinite(const std::string& sentence) {
  {
    const std::scoped_lock lock(mutex_);
    if (first_non_finite_) return;
    first_non_finite_ = sentence;
  }
  Say(absl::StrCat("dump: ", sentence));
}

std::optional<std::string> DumpContext::first_non_finite() const {
  const std::scoped_lock lock(mutex_);
  return first_non_finite_;
}

void DumpContext::Fail(const absl::Status& error) {
  const std::scoped_lock lock(mutex_);
  error_.Update(error);
}

bool DumpContext::has_failed() const {
  const std::scoped_lock lock(mutex_);
  return !error_.ok();
}

absl::Status DumpContext::Check() {
  const std::scoped_lock lock(mutex_);
  is_error_seen_ = !error_.ok();
  return WithContext(error_, "the dump is incomplete");
}

void DumpContext::WarnOfUnseenError() {
  std::unique_lock lock(mutex_);
  if (error_.ok() || is_error_seen_) return;
  const std::string message = absl::StrCat("it is incomplete: ", error_.message());
  lock.unlock();
  Warn(message);
}

}  // namespace thimble
