#include "backends/dump/writer.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "ir/io/npy_format.h"
#include "ir/status.h"

namespace thimble {
namespace {

struct WriterLimits {
  int64_t chunk_bytes;
  int64_t queue_bytes;
  size_t jobs;
};

// A chunk stays in L2 between being gathered and being written. The queue holds all that ResNet-50
// dumps in one run.
constexpr WriterLimits kRoomy = {256 << 10, 128 << 20, 4096};
// The rest of kDumpBytes is for lines of text, widened elements, and the thread's stack.
constexpr WriterLimits kTight = {kDumpBytes / 12, kDumpBytes / 3, 8};

}  // namespace

absl::Status DumpWriter::Output::Write(std::string_view bytes) {
  if (zip) return zip->Extend(bytes);
  return file->Write(std::exchange(size, size + std::ssize(bytes)), bytes);
}

absl::StatusOr<std::shared_ptr<DumpWriter>> DumpWriter::Create(
    std::shared_ptr<DumpFolder> folder, bool has_budget, std::shared_ptr<MemoryAccount> account) {
  const WriterLimits& limits = has_budget ? kTight : kRoomy;
  const bool is_queued = folder->info().is_asynchronous;
  const bool has_tensors =
      folder->context().config().saved_data != DumpConfig::SavedData::kStatistic;
  ASSIGN_OR_RETURN(auto block, HostBlock::Allocate(is_queued && has_tensors ? limits.queue_bytes
                                                                            : limits.chunk_bytes,
                                                   std::move(account)));
  std::shared_ptr<DumpWriter> writer(new DumpWriter(std::move(folder), limits.chunk_bytes));
  if (is_queued) {
    writer->queue_ = std::make_unique<JobQueue>(std::move(block), limits.jobs);
  } else {
    writer->chunk_ = std::move(block);
  }
  return writer;
}

void DumpWriter::Do(std::function<absl::Status()> job) {
  auto guarded = [this, job = std::move(job)] {
    DumpContext& context = folder_->context();
    try {
      if (!context.has_failed()) context.Fail(job());
    } catch (const std::exception& error) {
      context.Fail(absl::ResourceExhaustedError(error.what()));
    }
    if (!context.has_failed()) return;
    archive_.zip.reset();
    archive_.file.reset();
    array_.file.reset();
  };
  if (queue_ == nullptr) return guarded();
  queue_->Post(std::move(guarded));
}

absl::Status DumpWriter::Open(const std::string& file, Output& output) const {
  const std::filesystem::path path = folder_->path() / file;
  RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  output.size = 0;
  ASSIGN_OR_RETURN(output.file, AtomicFile::Create(path));
  return absl::OkStatus();
}

absl::Status DumpWriter::Send(const Elements& elements, Output& output) {
  ASSIGN_OR_RETURN(const Tensor none, Tensor::Zeros(elements.dtype, {0}));
  ASSIGN_OR_RETURN(const EncodedNpy sample, EncodeNpy(none));
  const DType stored = sample.elements.dtype();
  ASSIGN_OR_RETURN(std::string header, EncodeNpyHeader(stored, elements.shape));
  Do([&output, header = std::move(header)] { return output.Write(header); });

  const bool is_direct = queue_ == nullptr && elements.data != nullptr && elements.is_dense();
  const int64_t most = chunk_bytes_ / ByteSize(stored);
  const int64_t total = elements.count();
  for (int64_t first = 0; first < total && !folder_->context().has_failed(); first += most) {
    const int64_t count = std::min(most, total - first);
    std::byte* chunk = nullptr;
    if (is_direct) {
      chunk = const_cast<std::byte*>(elements.data) +
              ByteSize(elements.dtype) * (elements.origin + first);
    } else {
      chunk = queue_ != nullptr ? queue_->Reserve(ByteSize(elements.dtype, count)) : chunk_->data();
      RETURN_IF_ERROR(elements.Read(first, count, chunk));
    }
    Do([&output, part = Tensor::Borrow(elements.dtype, {count}, chunk)]() -> absl::Status {
      ASSIGN_OR_RETURN(const EncodedNpy wide, EncodeNpy(part));
      return output.Write({reinterpret_cast<const char*>(wide.elements.data()),
                           static_cast<size_t>(wide.elements.byte_size())});
    });
  }
  return absl::OkStatus();
}

void DumpWriter::WriteArray(const std::string& file, const Elements& elements) {
  Do([this, file] { return Open(file, array_); });
  folder_->context().Fail(Send(elements, array_));
  Do([this] { return std::exchange(array_.file, nullptr)->Commit(); });
}

void DumpWriter::AddMember(const std::string& file, const std::string& member,
                           const Elements& elements) {
  Do([this, file, member]() -> absl::Status {
    if (!archive_.zip) {
      RETURN_IF_ERROR(Open(file, archive_));
      archive_.zip.emplace(*archive_.file);
    }
    archive_.zip->Begin(member + ".npy");
    return absl::OkStatus();
  });
  folder_->context().Fail(Send(elements, archive_));
  Do([this] { return archive_.zip->End(); });
}

void DumpWriter::CloseArchive() {
  Do([this]() -> absl::Status {
    if (!archive_.zip) return absl::OkStatus();
    RETURN_IF_ERROR(archive_.zip->Finish());
    archive_.zip.reset();
    return std::exchange(archive_.file, nullptr)->Commit();
  });
}

void DumpWriter::Append(std::string manifest_lines, std::string statistics_rows) {
  Do([this, lines = std::move(manifest_lines), rows = std::move(statistics_rows)] {
    return folder_->Append(lines, rows);
  });
}

void DumpWriter::Flush() {
  if (queue_ != nullptr) queue_->Drain();
  folder_->context().Fail(folder_->Sync());
}

}  // namespace thimble
