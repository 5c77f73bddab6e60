#include "tools/cli/train_progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "absl/strings/str_format.h"
#include "ir/status.h"
#include "tools/cli/process.h"
#include "tools/cli/train_report.h"

namespace thimble {
namespace {

constexpr double kRedrawMs = 100;
constexpr double kLineMs = 30'000;
constexpr double kFading = 0.95;  // An average over some twenty steps.

void Put(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

int TerminalWidth() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string Duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds + 0.5, 1e15));
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

// The bytes of the whole lines, from the first on, that belong to these steps.
int64_t BytesUpTo(const std::string& path, int64_t steps) {
  std::ifstream file(path, std::ios::binary);
  int64_t bytes = 0;
  for (std::string text; steps > 0 && std::getline(file, text) && !file.eof();) {
    const auto line = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    const auto step = line.find("step");
    if (step != line.end() && step->is_number_integer() && step->get<int64_t>() > steps) break;
    bytes += std::ssize(text) + 1;
  }
  return bytes;
}

}  // namespace

ProgressBar::ProgressBar()
    : is_terminal_(isatty(STDERR_FILENO) != 0), shown_ms_(ProcessMilliseconds()) {}

void ProgressBar::Show(const Progress& progress) {
  steps_ = steps_ * kFading + 1;
  loss_ = loss_ * kFading + progress.loss;
  examples_ = examples_ * kFading + static_cast<double>(progress.examples);
  seconds_ = seconds_ * kFading + progress.seconds;
  const double now = ProcessMilliseconds();
  if (is_terminal_ ? is_drawn_ && now < shown_ms_ + kRedrawMs : now < shown_ms_ + kLineMs) return;
  shown_ms_ = now;

  const auto left = static_cast<double>(progress.steps - progress.step);
  const std::string words = absl::StrFormat(
      "step %d/%d  loss %.4g  %.1f examples/s  %s left", progress.step, progress.steps,
      loss_ / steps_, examples_ / std::max(seconds_, 1e-9), Duration(left * seconds_ / steps_));
  if (!is_terminal_) return Put(words + "\n");
  // A line that wraps could not be drawn over.
  const int width = TerminalWidth() - 1;
  std::string line = words;
  if (const int cells = std::min(width - static_cast<int>(words.size()) - 3, 30); cells >= 5) {
    const int64_t full = progress.step * cells / progress.steps;
    line = absl::StrCat("[", std::string(full, '#'), std::string(cells - full, '-'), "] ", words);
  }
  Put(absl::StrCat("\r", line.substr(0, width), "\x1b[K"));
  is_drawn_ = true;
}

void ProgressBar::Say(const std::string& line) {
  Clear();
  Put(line + "\n");
}

void ProgressBar::Clear() {
  if (std::exchange(is_drawn_, false)) Put("\r\x1b[K");
}

absl::StatusOr<MetricsLog> MetricsLog::Open(const std::string& path, int64_t resumed_steps) {
  MetricsLog log;
  log.path_ = path;
  log.file_.reset(std::fopen(path.c_str(), "ae"));
  if (log.file_ == nullptr ||
      ftruncate(fileno(log.file_.get()), BytesUpTo(path, resumed_steps)) != 0) {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrCat(path, ": cannot write"));
  }
  return log;
}

absl::Status MetricsLog::Add(const Progress& progress) {
  return Write({{"step", progress.step},
                {"epoch", progress.epochs},
                {"examples", progress.examples},
                {"loss", progress.loss},
                {"lr", progress.learning_rate},
                {"ms", progress.seconds * 1e3}});
}

absl::Status MetricsLog::Add(int64_t step, const Metrics& metrics) {
  return Write({{"step", step}, {"evaluation", FromMetrics(metrics)}});
}

absl::Status MetricsLog::Write(const Json& line) {
  if (std::fputs(Dump(line).c_str(), file_.get()) >= 0 && std::fflush(file_.get()) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(path_, ": cannot write"));
}

}  // namespace thimble
