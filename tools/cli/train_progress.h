// How a run shows where it stands: on stderr, and in a log.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "thimble/trainer.h"
#include "tools/cli/json_values.h"

namespace thimble {

// One line that is drawn over and over on a terminal. Elsewhere, a plain line now and then.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Clear(); }

  void Show(const Progress& progress);
  // Writes a line that stays.
  void Say(const std::string& line);
  void Clear();

 private:
  const bool is_terminal_;
  bool is_drawn_ = false;
  double shown_ms_;
  // Sums in which earlier steps fade.
  double steps_ = 0;
  double loss_ = 0;
  double examples_ = 0;
  double seconds_ = 0;
};

// JSON Lines, of which each reaches the file as soon as it is added.
class MetricsLog {
 public:
  // Of a file that is there, it keeps what a run logged up to `resumed_steps`.
  static absl::StatusOr<MetricsLog> Open(const std::string& path, int64_t resumed_steps);

  absl::Status Add(const Progress& progress);
  absl::Status Add(int64_t step, const Metrics& metrics);

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  absl::Status Write(const Json& line);

  std::string path_;
  std::unique_ptr<std::FILE, Closer> file_;
};

}  // namespace thimble
