#include "tools/testing/subprocess.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/log/check.h"

namespace thimble {
namespace {

// Collects what a child writes. Unlike a pipe, it never fills.
class Capture {
 public:
  Capture() : file_(std::tmpfile()) { PCHECK(file_ != nullptr); }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { std::fclose(file_); }

  int descriptor() const { return fileno(file_); }
  std::string Text() const {
    std::string text(lseek(descriptor(), 0, SEEK_END), '\0');
    PCHECK(pread(descriptor(), text.data(), text.size(), 0) == std::ssize(text));
    return text;
  }

 private:
  std::FILE* file_;
};

std::vector<char*> NullTerminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Outcome RunSubprocess(std::vector<std::string> words, SubprocessOptions options) {
  const Capture out;
  const Capture err;
  int unread[2];
  PCHECK(pipe(unread) == 0);
  close(unread[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, options.closed_stdout ? unread[1] : out.descriptor(),
                                   STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.descriptor(), STDERR_FILENO);

  // A sanitizer's own exit status is 1, which would pass for a refusal of bad input.
  for (const std::string name : {"ASAN_OPTIONS", "UBSAN_OPTIONS"}) {
    const char* inherited = std::getenv(name.c_str());
    options.environment.push_back(name + "=exitcode=99:" + (inherited != nullptr ? inherited : ""));
  }
  for (char** entry = environ; *entry != nullptr; ++entry) options.environment.emplace_back(*entry);
  // The child would inherit a test runner's choice to ignore it.
  std::signal(SIGPIPE, SIG_DFL);

  rlimit own = {};
  PCHECK(getrlimit(RLIMIT_FSIZE, &own) == 0);
  rlimit inherited = own;
  if (options.file_size_limit != 0) inherited.rlim_cur = options.file_size_limit;
  PCHECK(setrlimit(RLIMIT_FSIZE, &inherited) == 0);
  pid_t child = 0;
  CHECK_EQ(posix_spawn(&child, words.front().c_str(), &actions, nullptr,
                       NullTerminated(words).data(), NullTerminated(options.environment).data()),
           0)
      << "cannot start " << words.front();
  PCHECK(setrlimit(RLIMIT_FSIZE, &own) == 0);
  posix_spawn_file_actions_destroy(&actions);
  close(unread[1]);
  if (options.while_running) options.while_running(child);
  int status = 0;
  PCHECK(waitpid(child, &status, 0) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out.Text(), err.Text()};
}

}  // namespace thimble
