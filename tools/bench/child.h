// Runs a program under a time and memory limit, and measures it from outside.
#pragma once

#include <cstdint>
#include <map>
#include <string>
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
};

struct ChildOutput {
  // The last 16 MiB of each.
  std::string out;
  std::string err;
  int64_t peak_rss_bytes = 0;  // Of its largest process.
};

// Anything but exit status 0 within the limits is an error, which quotes the child's last words.
// Its whole process group ends with it, and also if a signal ends us. One thread at a time.
absl::StatusOr<ChildOutput> RunChild(const ChildRequest& request);

// The last line that is not blank, without the space around it.
std::string LastLine(std::string_view text);

}  // namespace thimble
