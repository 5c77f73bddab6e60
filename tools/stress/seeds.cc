// The seeds of each parser, which the project's own writers make.
#include <filesystem>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "exporter/checkpoint_file.h"
#include "exporter/container.h"
#include "exporter/dataset_file.h"
#include "exporter/weights_file.h"
#include "ir/io/file.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "thimble/compiler.h"
#include "thimble/dump.h"
#include "tools/stress/parsers.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

using Seeds = std::vector<std::string>;

constexpr int kSeedGraphs = 6;

constexpr std::string_view kBenchSeed = R"(title: Seed
variables: {THREADS: 2}
defaults: {threads: "${THREADS}", repeat: 1}
frameworks: {exported: {adapter: thimble, precompile: true}}
matrix:
  frameworks: [exported, thimble]
  model: "{name}.onnx"
  models: [{name: a}, {name: b}]
)";

std::string DumpSeed(const std::string& folder) {
  return absl::StrCat(R"({"common_dump_settings": {"dump_mode": 0, "path": ")", folder,
                      R"(", "net_name": "Net", "iteration": "1|3-4", "input_output": 0,
      "kernels": ["Relu"], "support_device": [0], "saved_data": "full"},
      "e2e_dump_settings": {"enable": true, "trans_flag": true}})");
}

std::string Contents(const std::string& path) { return ReadFile(path).value(); }

std::string Unseal(const std::string& path, FileKind kind, int64_t start = kHeaderBytes) {
  const Container container = ReadContainer(*OpenFile(path).value(), kind).value();
  return Unsealed(Contents(path).substr(start, container.data_end - start), container.message);
}

Seeds OnnxSeeds() {
  Seeds seeds = {Contents("tools/examples/digits.onnx")};
  for (const std::string_view text : absl::StrSplit(Contents("tools/stress/models.txt"), "\n\n")) {
    seeds.push_back(OnnxModelBytes(text));
  }
  return seeds;
}

Seeds GraphSeeds(std::string_view name, const std::string& folder) {
  Seeds seeds;
  for (int seed = 0; seed < kSeedGraphs; ++seed) {
    if (name == "text") {
      seeds.push_back(PrintGraph(RandomGraph(seed)));
      continue;
    }
    CHECK_OK(CompileAndExport(Model::FromGraph(RandomGraph(seed), "g").value(), folder, folder));
    if (name == "executable") seeds.push_back(Unseal(folder + "/g.bin", FileKind::kExecutable));
    if (name == "metadata") seeds.push_back(Contents(folder + "/g.json"));
    if (name == "weights") {
      seeds.push_back(Unseal(folder + "/g.weights.bin", FileKind::kWeights, kWeightsOffset));
    }
  }
  return seeds;
}

std::string DatasetSeed(const std::string& path) {
  DatasetWriter writer = DatasetWriter::Create(path, {"x", "labels"}, 1).value();
  for (const int64_t count : {2, 1}) {
    CHECK_OK(writer.Add(
        {RandomTensor(DType::kF32, {count, 3}, 1), RandomTensor(DType::kI64, {count}, 2)}));
  }
  CHECK_OK(writer.Commit());
  return Unseal(path, FileKind::kDataset);
}

std::string CheckpointSeed(const std::string& path) {
  const auto file = AtomicFile::Create(path).value();
  const CheckpointInfo info = {
      .step = {.classes = 3, .optimizer = "adamw"}, .updates = 2, .entries = {{"w"}, {"moment"}}};
  CHECK_OK(WriteCheckpoint(
      *file, info, [](const std::string&) { return RandomTensor(DType::kF32, {2, 3}, 1); }));
  CHECK_OK(file->Commit());
  return Unseal(path, FileKind::kCheckpoint);
}

Seeds ManifestSeeds(const std::string& folder) {
  const Graph graph = RandomGraph(1);
  const auto dump = Dumper::Open(DumpConfig::Parse(DumpSeed(folder + "/dump")).value()).value();
  const Session session =
      Session::Create(Model::FromGraph(graph).value(), {.threads = 1, .dump = dump}).value();
  CHECK_OK(session.Run(RandomInputs(graph, 1)));
  CHECK_OK(session.FlushDump());
  Seeds seeds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder + "/dump")) {
    if (entry.path().extension() == ".jsonl") seeds.push_back(Contents(entry.path()));
  }
  return seeds;
}

}  // namespace

Seeds SeedsFor(std::string_view name, const std::string& folder) {
  if (name == "onnx") return OnnxSeeds();
  if (name == "dataset") return {DatasetSeed(folder + "/dataset.bin")};
  if (name == "checkpoint") return {CheckpointSeed(folder + "/checkpoint.bin")};
  if (name == "npy") return {Contents("ir/io/testdata/counting.npy")};
  if (name == "npz") {
    return {Contents("ir/io/testdata/stored.npz"), Contents("ir/io/testdata/layouts.npz")};
  }
  if (name == "tensor_proto") {
    return {OnnxTensorBytes("float[2] {1, 2}"), OnnxTensorBytes("int8[1, 3] {1, -2, 3}")};
  }
  if (name == "bench_config") return {std::string(kBenchSeed)};
  if (name == "dump_config") return {DumpSeed(folder)};
  if (name == "dump_manifest") return ManifestSeeds(folder);
  return GraphSeeds(name, folder);
}

}  // namespace thimble
