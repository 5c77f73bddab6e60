#include "tools/api/debug/side.h"

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "backends/dump/reader.h"
#include "ir/io/npz.h"
#include "ir/status.h"

namespace thimble {
namespace {

ComparedTensor::Kind ComparedKind(DumpedTensor::Kind kind) {
  switch (kind) {
    case DumpedTensor::Kind::kGraphInput:
      return ComparedTensor::Kind::kGraphInput;
    case DumpedTensor::Kind::kWeight:
      return ComparedTensor::Kind::kWeight;
    case DumpedTensor::Kind::kInput:
      return ComparedTensor::Kind::kInput;
    case DumpedTensor::Kind::kOutput:
      break;
  }
  return ComparedTensor::Kind::kOutput;
}

class RunLister {
 public:
  RunLister(std::shared_ptr<const DumpReader> reader, int64_t iteration)
      : reader_(std::move(reader)), run_{iteration} {}

  SavedRun List(const DumpedIteration& iteration) && {
    // Where an update has several batches, the graph's inputs come once for each.
    std::map<std::pair<DumpedTensor::Kind, int>, int64_t> batches;
    for (const DumpedTensor& input : iteration.inputs) {
      Add(input, {.repeat = batches[{input.kind, input.index}]++}, -1);
    }
    int64_t place = 0;
    for (const DumpedKernel& kernel : iteration.kernels) {
      for (const DumpedTensor& tensor : kernel.tensors) {
        const bool is_weight = tensor.kind == DumpedTensor::Kind::kWeight;
        Add(tensor,
            {.kernel = kernel.kernel,
             .nodes = kernel.nodes,
             .repeat = is_weight ? 0 : kernel.repeat},
            place);
      }
      ++place;
    }
    return std::move(run_);
  }

 private:
  void Add(const DumpedTensor& tensor, ComparedTensor row, int64_t kernel) {
    if (tensor.file.empty() && !tensor.statistics) return;
    row.kind = ComparedKind(tensor.kind);
    row.device = reader_->info().device_id;
    row.iteration = run_.iteration;
    const auto add = [&](const std::string& key, const Ints& shape,
                         std::function<absl::StatusOr<Tensor>()> read) {
      if (!seen_.emplace(key, row.repeat).second) return;
      row.type = {tensor.dtype, ToShape(shape)};
      if (tensor.file.empty()) read = nullptr;
      run_.tensors.push_back({key, row, kernel, std::move(read), tensor.statistics});
    };
    for (const auto& [name, perm] : tensor.names) {
      row.name = name;
      const bool is_transposed = perm.size() == tensor.shape.size() && IsPermutation(perm);
      add(name, is_transposed ? Permute(tensor.shape, perm) : tensor.shape,
          [reader = reader_, &tensor, name] { return reader->Read(tensor, name); });
    }
    // A folded weight has no name in the model. It is the same thing on both sides only where the
    // same kernel reads it for the same nodes.
    if (tensor.names.empty() && !tensor.sources.empty()) {
      row.name = absl::StrJoin(tensor.sources, " + ");
      add(absl::StrJoin(std::tuple(row.name, reader_->info().target, row.kernel,
                                   Describe(row.nodes), tensor.index, ToString(tensor.shape)),
                        std::string(1, '\0')),
          tensor.shape, [reader = reader_, &tensor] { return reader->Read(tensor); });
    }
  }

  std::shared_ptr<const DumpReader> reader_;  // It owns the records.
  SavedRun run_;
  std::set<std::pair<std::string, int64_t>> seen_;
};

absl::StatusOr<Side> OpenArchive(const std::string& path) {
  ASSIGN_OR_RETURN(NpzFile opened, NpzFile::Open(path));
  const auto file = std::make_shared<const NpzFile>(std::move(opened));
  SavedRun run;
  for (const std::string& name : file->names()) {
    run.tensors.push_back(
        {.key = name, .row = {.name = name}, .read = [file, name] { return file->Read(name); }});
  }
  return Side{.parts = {{path, {std::move(run)}}}};
}

}  // namespace

absl::StatusOr<Side> Side::Open(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) return OpenArchive(path);
  ASSIGN_OR_RETURN(std::vector<DumpReader> readers, DumpReader::OpenAll(path));
  Side side = {.is_dump = true};
  for (DumpReader& opened : readers) {
    const auto reader = std::make_shared<const DumpReader>(std::move(opened));
    Part part = {reader->folder()};
    for (const DumpedIteration& iteration : reader->iterations()) {
      part.runs.push_back(RunLister(reader, iteration.number).List(iteration));
    }
    if (!part.runs.empty()) side.parts.push_back(std::move(part));
  }
  if (side.parts.empty()) return Invalid(path, ": the dump holds no iteration");
  return side;
}

}  // namespace thimble
