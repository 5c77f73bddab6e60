// Runs a program as a user would.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace thimble {

struct Outcome {
  int status = 0;  // The exit status, or the negated signal that ended it.
  std::string out;
  std::string err;
};

struct SubprocessOptions {
  std::vector<std::string> environment;  // Each `NAME=VALUE`, added to our own.
  bool closed_stdout = false;            // Makes stdout a pipe that nobody reads.
  std::function<void(int pid)> while_running;
  // If not 0, no file can grow past this many bytes, as if its disk were full.
  int64_t file_size_limit = 0;
};

// `words` starts with the program's path. No shell is involved.
Outcome RunSubprocess(std::vector<std::string> words, SubprocessOptions options = {});

}  // namespace thimble
