// Moves a trainer's state to and from the checkpoint of a folder. Only the leader touches it.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ir/io/atomic_file.h"
#include "tools/api/train/trainer_state.h"

namespace thimble {

std::string CheckpointPath(const std::string& folder);

// Creates the folder if need be, and opens a file for its next checkpoint.
absl::StatusOr<std::unique_ptr<AtomicFile>> CreateCheckpoint(const std::string& folder);

// A whole checkpoint on the disk, which becomes the folder's when it is committed.
absl::StatusOr<std::unique_ptr<AtomicFile>> DraftCheckpoint(const TrainerState& trainer,
                                                            const std::string& folder);
// Drafts and commits one on the leader, and does nothing on the others.
absl::Status CommitCheckpoint(const TrainerState& trainer, const std::string& folder);

// All processes call it, and get what the leader reads.
absl::Status RestoreCheckpoint(TrainerState& trainer, const std::string& folder);

}  // namespace thimble
