// The `train` command.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "thimble/training.h"

namespace thimble {

struct TrainRequest {
  std::string model;
  std::optional<std::string> inputs;
  std::optional<std::string> labels;
  std::optional<std::string> held_out;
  std::map<std::string, std::string> arrays;  // For the inputs whose arrays have other names.
  // These lack what comes from the fields around them, from the data and from the device.
  TrainingOptions training;
  FitOptions fit;
  HeadOptions head;                     // None if it has no classes.
  std::vector<std::string> step_flags;  // Those given that an exported step has compiled in.
  uint64_t seed = 0;
  std::optional<std::string> checkpoint;
  std::optional<std::string> save;
  std::optional<std::string> log;
  std::optional<std::string> export_dir;
  std::string device = "cpu";
  int threads = 0;
  bool profile = false;
  std::optional<int64_t> memory_budget;
  std::optional<std::string> spill_dir;
  std::optional<std::string> dump;  // The configuration's file.
  // Trains nothing, and shows the memory plan.
  bool plan = false;
  std::optional<std::string> html;
};

// Trains, or exports the step, and prints the report. With a communicator, every process calls it,
// and only that of rank 0 prints and writes files. The others then give an Aborted error for one
// that rank 0 has too. From its start on, SIGINT and SIGTERM end the run after its present step.
absl::Status TrainCommand(const TrainRequest& request, bool json,
                          std::shared_ptr<Communicator> communicator = nullptr);

}  // namespace thimble
