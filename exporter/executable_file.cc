#include "exporter/executable_file.h"

#include <filesystem>
#include <limits>
#include <utility>

#include "exporter/checksum.h"
#include "exporter/codec.h"
#include "exporter/container.h"
#include "exporter/format.pb.h"
#include "exporter/paths.h"
#include "ir/io/file.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::Status CheckMetadata(const std::string& path, uint64_t expected) {
  const std::string metadata = MetadataPath(path);
  std::error_code error;
  if (!std::filesystem::exists(metadata, error)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto file, OpenFile(metadata));
  ASSIGN_OR_RETURN(const uint64_t checksum, Checksum(*file, 0, file->size()));
  if (checksum == expected) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(metadata, ": does not belong to ", path,
                                          ": it is from another export, or was changed or "
                                          "damaged; export the model again"));
}

}  // namespace

uint64_t ExecutableFile::id() const {
  return Checksum(architecture, Checksum(recipes, Checksum(plan)));
}

absl::StatusOr<ExecutableFile> EncodeExecutable(const Plan& plan,
                                                const Architecture& architecture) {
  ExecutableFile executable = {.architecture = EncodeArchitecture(architecture)};
  ASSIGN_OR_RETURN(executable.plan, EncodePlan(plan));
  ASSIGN_OR_RETURN(executable.recipes, EncodeGraph(plan.recipes));
  return executable;
}

absl::Status WriteExecutable(AtomicFile& file, const ExecutableFile& executable) {
  format::Executable message;
  message.set_plan(executable.plan);
  message.set_recipes(executable.recipes);
  message.set_architecture(executable.architecture);
  message.set_metadata_checksum(executable.metadata_checksum);
  if (message.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    return Unsupported("the executable is past the limit of 2 GiB");
  }
  return FinishContainer(file, FileKind::kExecutable, kHeaderBytes, message.SerializeAsString());
}

absl::StatusOr<ExecutableFile> ReadExecutable(const std::string& path) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  ASSIGN_OR_RETURN(const Container container, ReadContainer(*file, FileKind::kExecutable));
  format::Executable message;
  if (container.data_end != kHeaderBytes || !message.ParseFromString(container.message)) {
    return Damaged(path, "it cannot be parsed");
  }
  RETURN_IF_ERROR(CheckMetadata(path, message.metadata_checksum()));
  return ExecutableFile{std::move(*message.mutable_plan()), std::move(*message.mutable_recipes()),
                        std::move(*message.mutable_architecture()), message.metadata_checksum()};
}

absl::Status BindRecipes(const ExecutableFile& executable, const Graph& imported, Plan& plan) {
  const auto weights = WeightsOf(imported);
  const auto lookup = [&](std::string_view name) -> absl::StatusOr<Constant> {
    const auto found = weights.find(name);
    if (found == weights.end()) return Invalid("a recipe reads the unknown weight '", name, "'");
    return found->second;
  };
  ASSIGN_OR_RETURN(plan.recipes, DecodeGraph(executable.recipes, lookup));
  if (plan.recipes.outputs.size() != plan.weights.size()) {
    return Invalid("expected a recipe for each weight");
  }
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    plan.weights[i].value = plan.recipes.outputs[i].value;
  }
  return absl::OkStatus();
}

}  // namespace thimble
