// Watches one executor's runs, and dumps them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/dump/agenda.h"
#include "backends/dump/elements.h"
#include "backends/dump/folder.h"
#include "backends/dump/writer.h"
#include "backends/step_observer.h"

namespace thimble {

class DumpRecorder final : public StepObserver {
 public:
  static absl::StatusOr<std::unique_ptr<DumpRecorder>> Create(
      std::shared_ptr<DumpFolder> folder, const std::shared_ptr<const Program>& program,
      const Device& device);

  DumpRecorder(const DumpRecorder&) = delete;
  DumpRecorder& operator=(const DumpRecorder&) = delete;
  // Flushes, and warns of an error that no caller has been given.
  ~DumpRecorder() override;

  const std::shared_ptr<DumpWriter>& writer() const { return writer_; }

  // The runs from now on belong to this iteration, and are not each one of their own. The folder
  // must have no other recorder.
  void SetIteration(int64_t number) { given_iteration_ = number; }
  absl::Status Flush();

  absl::StatusOr<bool> BeginRun(const LiveRun& run) override;
  absl::Status BeforeStep(const LiveRun& run, size_t step) override;
  absl::Status AfterStep(const LiveRun& run, size_t step) override;
  absl::Status EndRun() override;

 private:
  // An operand in the form in which it is saved.
  struct Captured {
    DumpedTensor record;
    Elements elements;
    int buffer = -1;  // Negative once the elements are a copy.
    bool is_fetched = false;
  };
  // Of the gapless range of a buffer that was last measured, until a step writes to the buffer.
  struct Measured {
    DType dtype;
    int64_t origin;
    int64_t count;
    TensorStatistics statistics;
  };

  DumpRecorder(std::shared_ptr<DumpFolder> folder, std::shared_ptr<DumpWriter> writer,
               DumpAgenda agenda, int64_t plan, bool has_budget);

  Captured Capture(const LiveRun& run, const View& view, DumpedTensor::Kind kind, int index) const;
  std::vector<Captured> CaptureOutputs(const LiveRun& run, size_t step) const;
  static absl::Status MakeReadable(const LiveRun& run, Captured& operand);
  absl::Status Preserve(const LiveRun& run, Captured& operand) const;
  absl::StatusOr<TensorStatistics> Measure(const LiveRun& run, Captured& operand);
  absl::StatusOr<bool> HasNonFinite(const LiveRun& run, size_t step,
                                    std::vector<Captured>& outputs);

  void BeginRecord(const LiveRun& run, std::optional<size_t> step);
  // `member` is empty for a .npy file.
  absl::Status Save(const LiveRun& run, Captured& operand, std::string file, std::string member);
  absl::Status SaveOperand(const LiveRun& run, Captured operand);
  absl::Status SaveWeight(const LiveRun& run, Captured operand, const PlanWeight& weight);
  void EndRecord();
  void SendLines();

  const std::shared_ptr<DumpFolder> folder_;
  const DumpConfig& config_;
  const std::shared_ptr<DumpWriter> writer_;
  const DumpAgenda agenda_;
  const int64_t plan_;
  const bool has_budget_;  // Whether the host's memory is limited.

  std::optional<int64_t> given_iteration_;
  int64_t iteration_ = 0;
  int64_t highest_iteration_ = 0;
  int64_t next_order_ = 0;
  int64_t unused_order_ = 0;  // No iteration has it, or a greater one.
  std::vector<std::optional<Measured>> measured_;

  // Inputs that wait until it is known whether their step is to be dumped.
  std::vector<Captured> waiting_;
  std::optional<DumpedKernel> record_;
  std::string stem_;  // How its files' paths start.
  std::string manifest_lines_;
  std::string statistics_rows_;
};

}  // namespace thimble
