#include "tools/bench/child.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/status.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using Environment = std::map<std::string, std::string>;

constexpr int64_t kKeptBytes = 16 << 20;
constexpr int64_t kMaxOutputBytes = 1 << 30;
constexpr size_t kQuotedBytes = 400;
constexpr std::array kEndingSignals = {SIGINT, SIGTERM, SIGHUP};

// The groups of the children, or 0. Of any more than these, a signal would end only the leaders.
std::array<std::atomic<pid_t>, 256> live_groups;

void ReplaceLiveGroup(pid_t from, pid_t to) {
  for (std::atomic<pid_t>& group : live_groups) {
    if (group != from) continue;
    group = to;
    return;
  }
}

void EndWithChildren(int signal) {
  for (const pid_t group : live_groups) {
    if (group > 0) kill(-group, SIGKILL);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

Environment EnvironmentFor(const ChildRequest& request) {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    environment.insert(absl::StrSplit(*entry, absl::MaxSplits('=', 1)));
  }
  // These would send a child to another folder or repository than the one that it is given.
  for (const char* name :
       {"BUILD_WORKING_DIRECTORY", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) {
    environment.erase(name);
  }
  if (!request.folder.empty()) environment["PWD"] = request.folder;
  for (const auto& [name, value] : request.environment) environment[name] = value;
  return environment;
}

absl::StatusOr<std::string> FindProgram(const std::string& word, const Environment& environment) {
  if (word.find('/') != std::string::npos) return word;
  const auto path = environment.find("PATH");
  const std::string folders = path == environment.end() ? "/usr/bin:/bin" : path->second;
  for (const std::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::error_code error;
    fs::path program = fs::absolute(fs::path(folder) / word, error);
    if (fs::is_regular_file(program, error) && access(program.c_str(), X_OK) == 0) return program;
  }
  return absl::NotFoundError(absl::StrCat("cannot find '", word, "' on PATH"));
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

absl::StatusOr<pid_t> Start(const ChildRequest& request, int out, int err) {
  const Environment environment = EnvironmentFor(request);
  ASSIGN_OR_RETURN(const std::string program, FindProgram(request.words[0], environment));
  std::vector<std::string> words = request.words;
  std::vector<std::string> entries;
  entries.reserve(environment.size());
  for (const auto& [name, value] : environment) entries.push_back(absl::StrCat(name, "=", value));
  const std::vector<char*> argv = Pointers(words);
  const std::vector<char*> envp = Pointers(entries);

  int failure[2];
  if (pipe2(failure, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  // A child's peak memory starts at what it inherits. After fork that is our present private
  // memory, which this keeps small; after posix_spawn it would be our own peak.
  malloc_trim(0);
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGPIPE, SIG_DFL);
    std::signal(SIGXFSZ, SIG_DFL);
    if (dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0) >= 0 && dup2(out, 1) >= 0 &&
        dup2(err, 2) >= 0 && (request.folder.empty() || chdir(request.folder.c_str()) == 0)) {
      execve(program.c_str(), argv.data(), envp.data());
    }
    const int error = errno;
    _exit(write(failure[1], &error, sizeof error) < 0 ? 126 : 127);
  }
  int error = errno;
  close(failure[1]);
  const bool started = child > 0 && read(failure[0], &error, sizeof error) <= 0;
  close(failure[0]);
  if (started) return child;
  if (child > 0) waitpid(child, nullptr, 0);
  return absl::ErrnoToStatus(error, absl::StrCat("cannot start ", program));
}

int64_t ResidentBytesOfGroup(pid_t group) {
  constexpr size_t kRssField = 21;  // Counted from after the program's name.
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator it("/proc", error), end; !error && it != end; it.increment(error)) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(it->path().filename().string(), &pid) || getpgid(pid) != group) continue;
    std::string line;
    std::getline(std::ifstream(it->path() / "stat"), line);
    const std::vector<std::string_view> fields =
        absl::StrSplit(std::string_view(line).substr(line.rfind(')') + 1), ' ', absl::SkipEmpty());
    int64_t pages = 0;
    if (fields.size() > kRssField && absl::SimpleAtoi(fields[kRssField], &pages)) total += pages;
  }
  return total * sysconf(_SC_PAGESIZE);
}

std::string OverLimit(const ChildRequest& request) {
  return absl::StrCat("went over the memory limit of ", request.memory_limit, " bytes");
}

std::string Tail(int descriptor) {
  const int64_t size = std::max<int64_t>(lseek(descriptor, 0, SEEK_END), 0);
  std::string text(std::min(size, kKeptBytes), '\0');
  const ssize_t got = pread(descriptor, text.data(), text.size(), size - std::ssize(text));
  text.resize(std::max<ssize_t>(got, 0));
  return text;
}

int OpenCapture(bool discard) {
  if (discard) return open("/dev/null", O_RDWR | O_CLOEXEC);
  std::error_code error;
  std::string path = fs::temp_directory_path(error) / "thimble-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

template <typename... Parts>
void AddToLog(const ChildRequest& request, const Parts&... parts) {
  if (!request.log.empty()) (std::ofstream(request.log, std::ios::app) << ... << parts);
}

}  // namespace

Child::~Child() {
  if (ChildOutput ignored; pid_ > 0) End("", ignored).IgnoreError();
  for (const int descriptor : {out_, err_}) {
    if (descriptor >= 0) close(descriptor);
  }
}

absl::Status Child::Begin() {
  AddToLog(request_, "$ ", absl::StrJoin(request_.words, " "), "\n");
  out_ = OpenCapture(request_.secret);
  err_ = OpenCapture(request_.secret);
  if (out_ < 0 || err_ < 0) return absl::ErrnoToStatus(errno, "cannot make a temporary file");
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, there would be no exit status to read.
  for (const int signal : kEndingSignals) {
    if (std::signal(signal, EndWithChildren) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  ASSIGN_OR_RETURN(pid_, Start(request_, out_, err_));
  ReplaceLiveGroup(0, pid_);
  return absl::OkStatus();
}

std::optional<std::string> Child::Watch() {
  // While it is blocked, news that comes between a look and the wait is kept.
  sigset_t news, before;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  sigprocmask(SIG_BLOCK, &news, &before);
  const absl::Cleanup unblock = [&] { sigprocmask(SIG_SETMASK, &before, nullptr); };
  // Each look disturbs what is being timed, so look often only where there is a need.
  const timespec pause = {.tv_nsec = request_.memory_limit > 0 ? 10'000'000 : 250'000'000};
  const int events = WEXITED | (request_.takes_turns ? WSTOPPED : 0);
  for (auto last = std::chrono::steady_clock::now();; sigtimedwait(&news, nullptr, &pause)) {
    const auto now = std::chrono::steady_clock::now();
    seconds_ += std::chrono::duration<double>(now - std::exchange(last, now)).count();
    siginfo_t info = {};
    if (waitid(P_PID, pid_, &info, events | WNOHANG | WNOWAIT) != 0) return "";
    if (info.si_pid != 0 && info.si_code != CLD_STOPPED) return "";
    if (seconds_ > request_.timeout)
      return absl::StrCat("timed out after ", request_.timeout, " s");
    if (request_.memory_limit > 0 && ResidentBytesOfGroup(pid_) > request_.memory_limit) {
      return OverLimit(request_);
    }
    if (lseek(out_, 0, SEEK_CUR) + lseek(err_, 0, SEEK_CUR) > kMaxOutputBytes) {
      return "printed more than 1 GiB";
    }
    if (info.si_pid != 0) return std::nullopt;
  }
}

absl::Status Child::End(std::string problem, ChildOutput& output) {
  const pid_t child = std::exchange(pid_, 0);
  kill(-child, SIGKILL);
  ReplaceLiveGroup(child, 0);
  int status = 0;
  rusage usage = {};
  if (wait4(child, &status, 0, &usage) < 0) return absl::ErrnoToStatus(errno, "cannot wait");
  output = {Tail(out_), Tail(err_), usage.ru_maxrss * 1024};

  if (problem.empty()) {
    if (WIFSIGNALED(status)) {
      problem =
          absl::StrCat("died of signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")");
    } else if (WEXITSTATUS(status) != 0) {
      problem = absl::StrCat("exited with status ", WEXITSTATUS(status));
    } else if (request_.memory_limit > 0 && output.peak_rss_bytes > request_.memory_limit) {
      problem = OverLimit(request_);
    } else {
      return absl::OkStatus();
    }
  }
  const std::string words = LastLine(output.err).substr(0, kQuotedBytes);
  return absl::AbortedError(absl::StrCat(fs::path(request_.words[0]).filename().string(), " ",
                                         problem, words.empty() ? "" : ": ", words));
}

absl::StatusOr<std::optional<ChildOutput>> Child::TakeTurn() {
  absl::Status status;
  if (pid_ > 0) {
    kill(-pid_, SIGCONT);
  } else {
    status = Begin();
  }
  ChildOutput output;
  if (status.ok()) {
    const std::optional<std::string> problem = Watch();
    if (!problem) return std::nullopt;
    status = End(*problem, output);
  }
  AddToLog(request_, output.err, output.out, status.message(), "\n");
  if (!status.ok()) return status;
  return output;
}

absl::StatusOr<ChildOutput> RunChild(const ChildRequest& request) {
  Child child(request);
  while (true) {
    ASSIGN_OR_RETURN(std::optional<ChildOutput> output, child.TakeTurn());
    if (output) return *std::move(output);
  }
}

std::string LastLine(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  return std::string(absl::StripAsciiWhitespace(text.substr(text.find_last_of("\r\n") + 1)));
}

}  // namespace thimble
