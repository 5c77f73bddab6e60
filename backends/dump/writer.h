// Writes one runner's part of a dump, at once or through a queue.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "backends/dump/elements.h"
#include "backends/dump/folder.h"
#include "backends/dump/job_queue.h"
#include "backends/memory.h"
#include "ir/io/atomic_file.h"
#include "ir/io/zip.h"

namespace thimble {

// One thread may use it at a time. Files are named relative to the folder, and appear whole or not
// at all. Errors go to the folder's context. Elements are not needed once a call has returned.
class DumpWriter {
 public:
  // With `has_budget`, it stays well within kDumpBytes.
  static absl::StatusOr<std::shared_ptr<DumpWriter>> Create(std::shared_ptr<DumpFolder> folder,
                                                            bool has_budget,
                                                            std::shared_ptr<MemoryAccount> account);

  void WriteArray(const std::string& file, const Elements& elements);

  // One archive is open at a time, from its first member on.
  void AddMember(const std::string& file, const std::string& member, const Elements& elements);
  void CloseArchive();

  void Append(std::string manifest_lines, std::string statistics_rows);

  // Returns when all that came before is on the disk. Any thread may call it.
  void Flush();

 private:
  // The file that is being written.
  struct Output {
    absl::Status Write(std::string_view bytes);

    std::unique_ptr<AtomicFile> file;
    std::optional<ZipWriter> zip;
    int64_t size = 0;
  };

  DumpWriter(std::shared_ptr<DumpFolder> folder, int64_t chunk_bytes)
      : folder_(std::move(folder)), chunk_bytes_(chunk_bytes) {}

  void Do(std::function<absl::Status()> job);
  absl::Status Open(const std::string& file, Output& output) const;
  absl::Status Send(const Elements& elements, Output& output);

  const std::shared_ptr<DumpFolder> folder_;
  const int64_t chunk_bytes_;
  // Only jobs touch these two.
  Output array_;
  Output archive_;
  // It has one of these two.
  std::shared_ptr<HostBlock> chunk_;
  std::unique_ptr<JobQueue> queue_;
};

}  // namespace thimble
