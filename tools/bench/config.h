// What a benchmark's YAML file asks for. docs/bench.md describes each key.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/dim.h"

namespace thimble {

using TextMap = std::map<std::string, std::string>;

struct BenchFramework {
  std::string name;
  // The built-in framework that this one is, or is a variant of. Empty for any other.
  std::string adapter;
  // Thimble's binary, or the Python of a peer. Empty stands for the default.
  std::string program;
  std::vector<std::string> version_command;
  std::vector<std::string> description_command;
};

struct BenchRepository {
  std::string name;
  std::string url;
  std::string branch;
  std::string commit;
};

// Cross-entropy and SGD, over the examples of `inputs` in order.
struct BenchTraining {
  std::string labels = "labels";
  double learning_rate = 1e-3;
  double momentum = 0.9;
};

// Paths are absolute. A setting that can change a result belongs in DefinitionDigest too.
struct BenchTest {
  std::string name;
  std::string framework;
  std::string label;  // Tests with one label share a row of the report.
  std::string model;
  std::string torch_model;  // A .pt2 file, or `module:function`.
  std::string inputs;
  std::string outputs;
  std::vector<std::string> command;
  std::vector<std::string> files;
  TextMap environment;
  std::string repository;
  std::vector<std::string> python_path;
  std::string device = "cpu";
  DimValues dims;
  DimValues max_dims;
  int64_t repeat = 3;
  int64_t iterations = 1000;
  int64_t turns = 1;
  double seconds = 1;
  double warmup = 0.25;
  double timeout = 600;
  double tolerance = 1e-4;
  int64_t seed = 0;
  // For these four, zero stands for none given.
  int64_t threads = 0;
  int64_t batch = 0;
  int64_t memory_budget = 0;
  int64_t memory_limit = 0;
  bool precompile = false;
  bool batch_search = false;
  int64_t max_batch = 4096;
  std::optional<BenchTraining> train;  // Makes a run a training step.
};

struct BenchUpload {
  std::vector<std::string> command;  // Empty for no upload.
  std::string credentials;
  std::string credentials_variable = "THIMBLE_BENCH_CREDENTIALS";
  double timeout = 600;
};

enum class BenchMetric { kLatency, kStartup, kMemory, kAddedMemory, kBatch };

struct BenchConfig {
  std::string folder;  // That of the file.
  std::string title;
  std::string channel = "FINAL";
  std::string build_type = "OTB";
  bool track = false;
  std::vector<BenchMetric> metrics = {BenchMetric::kLatency, BenchMetric::kStartup,
                                      BenchMetric::kMemory, BenchMetric::kBatch};
  // Holds every framework that a test names.
  std::map<std::string, BenchFramework> frameworks;
  std::map<std::string, BenchRepository> repositories;
  std::vector<BenchTest> tests;
  BenchUpload upload;
};

// Reads a file of up to 1 MiB. `variables` replace the values of those that it declares.
absl::StatusOr<BenchConfig> ReadBenchConfig(const std::string& path, const TextMap& variables = {});

// The settings that decide a training test's losses. Empty for any other test.
std::string DescribeTraining(const BenchTest& test);

bool IsTorchFactory(const std::string& torch_model);

// The tests of one framework. It is an error if there are none.
absl::StatusOr<std::vector<BenchTest>> TestsOfFramework(const BenchConfig& config,
                                                        const std::string& framework);

}  // namespace thimble
