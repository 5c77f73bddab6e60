#include "tools/stress/parsers.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/log/check.h"
#include "backends/dump/config.h"
#include "backends/dump/manifest.h"
#include "exporter/architecture.h"
#include "exporter/checkpoint_file.h"
#include "exporter/codec.h"
#include "exporter/container.h"
#include "exporter/dataset_file.h"
#include "exporter/metadata.h"
#include "exporter/weights_file.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npz.h"
#include "ir/io/tensor_file.h"
#include "ir/onnx/import.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "ir/text/text.h"
#include "tools/api/load.h"
#include "tools/bench/config.h"

namespace thimble {
namespace {

using Folder = const std::string&;

std::string Written(std::string_view bytes, Folder folder, std::string_view name) {
  std::string path = absl::StrCat(folder, "/", name);
  CHECK_OK(WriteFile(path, bytes));
  return path;
}

// The path of the file that Unsealed stands for, with its data from `start` on.
std::string Sealed(std::string_view bytes, Folder folder, FileKind kind,
                   int64_t start = kHeaderBytes) {
  size_t length = 0;
  for (int shift = 0; shift < 16 && !bytes.empty(); shift += 8, bytes.remove_prefix(1)) {
    length |= size_t{static_cast<uint8_t>(bytes.front())} << shift;
  }
  const std::string_view data = bytes.substr(0, length);
  std::string path = folder + "/sealed.bin";
  const auto file = AtomicFile::Create(path).value();
  CHECK_OK(file->Write(start, data));
  CHECK_OK(FinishContainer(*file, kind, start + std::ssize(data), bytes.substr(data.size())));
  CHECK_OK(file->Commit());
  return path;
}

absl::Status FuzzOnnx(std::string_view bytes, Folder folder) {
  const auto source = MemorySource(folder + "/model.onnx", std::string(bytes));
  RETURN_IF_ERROR(ReadOnnxInfo(source).status());
  ASSIGN_OR_RETURN(const Graph graph, ImportOnnx(source));
  CHECK_OK(Verify(graph));
  return absl::OkStatus();
}

absl::Status FuzzText(std::string_view bytes, Folder folder) {
  ASSIGN_OR_RETURN(const Graph graph, ParseGraph(bytes, folder));
  const std::string text = PrintGraph(graph);
  CHECK_EQ(PrintGraph(ParseGraph(text, folder).value()), text);
  return absl::OkStatus();
}

absl::Status FuzzExecutable(std::string_view bytes, Folder folder) {
  ASSIGN_OR_RETURN(const ExecutableFile file,
                   ReadExecutable(Sealed(bytes, folder, FileKind::kExecutable)));
  RETURN_IF_ERROR(DecodeAndCheck(file, "plan").status());
  ASSIGN_OR_RETURN(const Architecture architecture, DecodeArchitecture(file.architecture));
  const auto lookup = [&](std::string_view name) -> absl::StatusOr<Constant> {
    const auto weight = std::ranges::find(architecture.weights, name, &Architecture::Weight::name);
    if (weight == architecture.weights.end()) return Invalid("no such weight");
    return Constant::Weight(weight->name, weight->dtype, weight->shape, MemorySource("none", ""),
                            0);
  };
  return DecodeGraph(file.recipes, lookup).status();
}

absl::Status FuzzMetadata(std::string_view bytes, Folder folder) {
  return ReadMetadata(Written(bytes, folder, "metadata.json")).status();
}

absl::Status FuzzWeights(std::string_view bytes, Folder folder) {
  ASSIGN_OR_RETURN(const auto file,
                   OpenFile(Sealed(bytes, folder, FileKind::kWeights, kWeightsOffset)));
  ASSIGN_OR_RETURN(const WeightsInfo info, ReadWeightsInfo(*file));
  return VerifyWeights(*file, info);
}

absl::Status ReadFirstExamples(const absl::StatusOr<Examples>& examples) {
  RETURN_IF_ERROR(examples.status());
  absl::Status all;
  for (const auto& [name, unused] : examples->arrays) {
    const auto array = examples->Find(name);
    if (array.ok() && (*array)->shape()[0] > 0) all.Update((*array)->Read(0, 1).status());
  }
  return all;
}

absl::Status FuzzDataset(std::string_view bytes, Folder folder) {
  ASSIGN_OR_RETURN(DatasetFile file, DatasetFile::Open(Sealed(bytes, folder, FileKind::kDataset)));
  absl::Status joined = ReadFirstExamples(file.ToExamples());
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<TensorMap> item, file.Next());
    if (!item) return joined;
  }
}

absl::Status FuzzCheckpoint(std::string_view bytes, Folder folder) {
  ASSIGN_OR_RETURN(const CheckpointFile file,
                   CheckpointFile::Open(Sealed(bytes, folder, FileKind::kCheckpoint)));
  for (const CheckpointInfo::Entry& entry : file.info().entries) {
    RETURN_IF_ERROR(file.Value(entry).Load().status());
  }
  return file.Verify();
}

absl::Status FuzzNpy(std::string_view bytes, Folder folder) {
  return ReadTensorFile(Written(bytes, folder, "array.npy")).status();
}

absl::Status FuzzNpz(std::string_view bytes, Folder folder) {
  const std::string path = Written(bytes, folder, "arrays.npz");
  absl::Status status = ReadFirstExamples(OpenNpzExamples(path, folder));
  status.Update(ReadNpz(path).status());
  return status;
}

absl::Status FuzzTensorProto(std::string_view bytes, Folder folder) {
  return ReadTensorFile(Written(bytes, folder, "tensor.pb")).status();
}

absl::Status FuzzBenchConfig(std::string_view bytes, Folder folder) {
  return ReadBenchConfig(Written(bytes, folder, "config.yaml")).status();
}

absl::Status FuzzDumpConfig(std::string_view bytes, Folder) {
  ASSIGN_OR_RETURN(const DumpConfig config, DumpConfig::Parse(bytes));
  CHECK_OK(config.Check());
  return absl::OkStatus();
}

absl::Status FuzzManifest(std::string_view bytes, Folder) { return ParseManifest(bytes).status(); }

constexpr auto kFuzzedParsers = std::to_array<FuzzedParser>({
    {"onnx", FuzzOnnx},
    {"text", FuzzText},
    {"executable", FuzzExecutable},
    {"metadata", FuzzMetadata},
    {"weights", FuzzWeights},
    {"dataset", FuzzDataset},
    {"checkpoint", FuzzCheckpoint},
    {"npy", FuzzNpy},
    {"npz", FuzzNpz},
    {"tensor_proto", FuzzTensorProto},
    {"bench_config", FuzzBenchConfig},
    {"dump_config", FuzzDumpConfig},
    {"dump_manifest", FuzzManifest},
});

}  // namespace

absl::Span<const FuzzedParser> FuzzedParsers() { return kFuzzedParsers; }

std::string Unsealed(std::string_view data, std::string_view message) {
  CHECK_LT(data.size(), 1U << 16);
  const std::string length = {static_cast<char>(data.size()), static_cast<char>(data.size() >> 8)};
  return absl::StrCat(length, data, message);
}

}  // namespace thimble
