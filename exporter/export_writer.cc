#include "exporter/export_writer.h"

#include <filesystem>

#include "exporter/checksum.h"
#include "exporter/metadata.h"
#include "exporter/paths.h"
#include "ir/status.h"

namespace thimble {

namespace fs = std::filesystem;

absl::StatusOr<ExportWriter> ExportWriter::Create(const std::string& executable_dir,
                                                  const std::string& weights_dir,
                                                  const std::string& model) {
  if (executable_dir.empty() && weights_dir.empty()) {
    return Invalid("expected a folder for the executable, for the weights, or for both");
  }
  std::string stem = fs::path(model).stem();
  if (stem.find_first_not_of('.') == std::string::npos) stem = "model";
  const std::string name = stem + ".bin";

  const auto open = [](const std::string& folder, const std::string& file, Output& output) {
    if (folder.empty()) return absl::OkStatus();
    if (folder.find('\0') != std::string::npos) return Invalid("a path holds a zero byte");
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) {
      return absl::ErrnoToStatus(error.value(), absl::StrCat(folder, ": cannot create the folder"));
    }
    output.path = fs::path(folder) / file;
    ASSIGN_OR_RETURN(output.file, AtomicFile::Create(output.path));
    return absl::OkStatus();
  };
  ExportWriter writer;
  RETURN_IF_ERROR(open(executable_dir, name, writer.executable_));
  RETURN_IF_ERROR(open(executable_dir, MetadataPath(name), writer.metadata_));
  RETURN_IF_ERROR(open(weights_dir, WeightsFileName(name), writer.weights_));
  return writer;
}

std::vector<std::string> ExportWriter::paths() const {
  std::vector<std::string> paths;
  for (const Output* output : {&executable_, &metadata_, &weights_}) {
    if (output->file != nullptr) paths.push_back(output->path);
  }
  return paths;
}

absl::Status ExportWriter::AddExecutable(ExecutableFile executable, const Plan& plan,
                                         const Architecture& architecture) {
  if (executable_.file == nullptr) return absl::OkStatus();
  const std::string metadata = FormatMetadata(plan, architecture, executable.id());
  executable.metadata_checksum = Checksum(metadata);
  RETURN_IF_ERROR(metadata_.file->Write(0, metadata));
  return WriteExecutable(*executable_.file, executable);
}

absl::Status ExportWriter::AddWeights(const Plan& plan, uint64_t executable_id, WeightPacker pack) {
  if (weights_.file == nullptr) return absl::OkStatus();
  return WriteWeights(*weights_.file, plan, executable_id, pack);
}

absl::Status ExportWriter::Commit() {
  // The executable comes last, so that a first export is whole as soon as it can be found.
  for (const auto step : {&AtomicFile::Flush, &AtomicFile::Commit}) {
    for (const Output* output : {&weights_, &metadata_, &executable_}) {
      if (output->file != nullptr) RETURN_IF_ERROR((*output->file.*step)());
    }
  }
  return absl::OkStatus();
}

}  // namespace thimble
