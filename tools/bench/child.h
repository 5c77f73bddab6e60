// Runs a program under a time and memory limit, and measures it from outside.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace thimble {

struct ChildRequest {
  // No shell reads these. A program without a slash is looked for on the child's PATH.
  std::vector<std::string> words;
  std::string folder;                              // Where it starts, if not where we stand.
  std::map<std::string, std::string> environment;  // Added to our own.
  double timeout = 120;
  int64_t memory_limit = 0;  // On the resident bytes of all its processes. Zero for none.
  std::string log;           // A file to which its command line and output are added.
  bool secret = false;       // Discards its output, which may show a credential.
  bool takes_turns = false;  // It may stop itself with SIGSTOP, which then ends its turn.
};

struct ChildOutput {
  // The last 16 MiB of each.
  std::string out;
  std::string err;
  int64_t peak_rss_bytes = 0;  // Of its largest process.
};

// Its whole process group ends with it or with this object, and also if a signal ends us. One
// thread at a time may use children.
class Child {
 public:
  explicit Child(ChildRequest request) : request_(std::move(request)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Starts or continues it, and waits. Gives nothing if it has only stopped. Anything but exit
  // status 0 within the limits is an error, which quotes its last words. Only its turns count as
  // its time.
  absl::StatusOr<std::optional<ChildOutput>> TakeTurn();

 private:
  absl::Status Begin();
  // Nothing if it has stopped. Otherwise the limit that it broke, if any.
  std::optional<std::string> Watch();
  absl::Status End(std::string problem, ChildOutput& output);

  ChildRequest request_;
  int out_ = -1, err_ = -1;
  int pid_ = 0;  // Until it is reaped.
  double seconds_ = 0;
};

// All its turns in a row.
absl::StatusOr<ChildOutput> RunChild(const ChildRequest& request);

// The last line that is not blank, without the space around it.
std::string LastLine(std::string_view text);

}  // namespace thimble
