// Loads and compiles models. docs/api.md has a tour.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/description.h"   // IWYU pragma: export
#include "ir/swap_options.h"  // IWYU pragma: export
#include "thimble/runtime.h"  // IWYU pragma: export
#include "thimble/state.h"    // IWYU pragma: export

namespace thimble {

class Graph;  // Made by the Builder of thimble/builder.h.

// A model that is not compiled yet. It is immutable, and copies share everything.
class Model {
 public:
  // Opens an ONNX file. Its weights are read when compiling, which fails if the file has been
  // changed in place since.
  static absl::StatusOr<Model> Load(const std::string& path);
  // The contents of an ONNX file. `name` stands for it in messages, and is the path beside which
  // any external data lies.
  static absl::StatusOr<Model> FromBytes(std::string bytes, std::string name = "model");
  static absl::StatusOr<Model> FromGraph(Graph graph, std::string name = "graph");

  absl::Span<const ModelPort> inputs() const;
  absl::Span<const ModelPort> outputs() const;
  // Its metadata, and its inputs and outputs as declared. It reads the file again.
  absl::StatusOr<ModelDescription> Describe() const;

  // The same model, in which each of these inputs is state, and takes the named output of one run
  // as its value in the next. docs/state.md has a tour.
  absl::StatusOr<Model> WithState(const std::map<std::string, std::string>& output_of_input) const;
  absl::Span<const StateLink> state() const;

 private:
  friend struct ModelState;
  explicit Model(std::shared_ptr<const struct ModelState> state);

  std::shared_ptr<const ModelState> state_;
};

// Naming a dimension that the model's inputs lack is an error.
struct CompileOptions {
  // The device to compile for. Null stands for the CPU. An OpenCL device gets the weights at once,
  // and the executable is bound to it.
  std::shared_ptr<const Device> device;
  // Symbolic dimensions to fix.
  DimValues dims;
  // The largest values of symbolic dimensions. A runner refuses larger ones, and if every symbol
  // has a bound it allocates its memory once.
  DimValues max_dims;
  // It needs a size or a bound for every dimension. Below the least that the model can do with, the
  // error is ResourceExhausted, and names that.
  std::optional<MemoryBudget> memory_budget;
  // For packed weights and swapped tensors, as in LoadOptions.
  std::string spill_dir;
  // Swaps tensors as you direct, with a budget or without.
  std::optional<SwapOptions> swap;
  // The most threads that pack weights into host memory. They end before compiling does, and have
  // no effect on its result. 0 stands for a session's `threads`, or the cores that this process may
  // use.
  int threads = 0;
};

// One executable for all sizes of the dimensions that stay symbolic. A model that needs a number
// for one of them, or in which an input's value decides a shape, is refused by name.
absl::StatusOr<Executable> Compile(const Model& model, const CompileOptions& options = {});

// An executable for inputs like these. It fixes their sizes, except those of `max_dims` that the
// model lets stay symbolic, and the values of those that decide a shape or an axis. A runner
// refuses inputs that differ in what was fixed.
absl::StatusOr<Executable> CompileFor(const Model& model, const TensorMap& inputs,
                                      const CompileOptions& options = {});

// Compiles as Compile does, and writes NAME.bin and NAME.json into `executable_dir` and
// NAME.weights.bin into `weights_dir`, where NAME is the stem of the model's name. One of the
// folders may be empty, to leave its files out. Gives the files' paths. It needs no hardware, and a
// failure leaves the files that were there.
absl::StatusOr<std::vector<std::string>> CompileAndExport(const Model& model,
                                                          const std::string& executable_dir,
                                                          const std::string& weights_dir,
                                                          const CompileOptions& options = {});

// Writes the weights of `model` for an earlier export, named as for Executable::Load, without
// compiling. The model may differ from the one that was compiled only in the values of its weights.
absl::StatusOr<std::vector<std::string>> ExportWeightsFor(const Model& model,
                                                          const std::string& executable,
                                                          const std::string& weights_dir);

// Gives one input's next item, or nothing at the end. An item need only last until the next call.
using ItemSource = std::function<absl::StatusOr<std::optional<Tensor>>()>;
using ItemSources = std::map<std::string, ItemSource>;

// The tensors of an iterator, which advances only when another item is needed.
template <typename Iterator, typename End>
ItemSource Items(Iterator begin, End end) {
  return [at = std::move(begin), end = std::move(end),
          started = false]() mutable -> std::optional<Tensor> {
    if (std::exchange(started, true) && at != end) ++at;
    return at == end ? std::nullopt : std::optional<Tensor>(*at);
  };
}

// Writes `count` items for some or all of the model's inputs, one item at a time and without
// compiling. With an export's .json file as `metadata`, the model must agree with it, and the items
// must fit its sizes and bounds. `labels` are targets for training, which a DatasetReader leaves
// out. A failure leaves no file.
absl::Status ExportDataset(const Model& model, const ItemSources& inputs, int64_t count,
                           const std::string& file,
                           const std::optional<std::string>& metadata = std::nullopt,
                           const ItemSources& labels = {});

struct SessionOptions {
  CompileOptions compile;  // Its device also runs the model.
  int threads = 0;         // For each run, as in RunnerOptions.
  // Past this many, the executable that was used longest ago is dropped. Each has its own weights.
  int max_executables = 8;
  std::shared_ptr<Dumper> dump;  // As in RunnerOptions. All its executables count as one graph.
};

// Runs a model on whatever inputs it accepts, from any number of threads, and compiles on demand:
// once for all sizes where it can, and otherwise for each set of shapes or deciding values. Under a
// memory budget it keeps one executable, runs take turns, and sizes without a bound are fixed.
class Session {
 public:
  static absl::StatusOr<Session> Create(Model model, SessionOptions options = {});

  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Model& model() const;
  // As in Runner.
  absl::Status FlushDump() const;

  // The outputs are the caller's to keep. Without names, both stand in the model's order.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs) const;
  absl::StatusOr<std::vector<Tensor>> Run(std::initializer_list<Tensor> inputs) const {
    return Run(absl::MakeConstSpan(inputs.begin(), inputs.size()));
  }
  absl::StatusOr<TensorMap> Run(const TensorMap& inputs) const;
  // These are as in Runner.
  absl::Status Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const;
  absl::StatusOr<State> CreateState() const;
  absl::StatusOr<TensorMap> Run(const TensorMap& inputs, State& state) const;

  // Compiles now, unless that needs the inputs of a run, and so refuses a model that cannot run.
  absl::Status Prepare() const;
  // A session that starts with these executables, and has runners of its own. It is for a forked
  // child, which lacks the threads of this one, and must neither run nor destroy it.
  Session Share() const;

  // How often it has compiled.
  int compilations() const;

 private:
  class Cache;
  explicit Session(std::unique_ptr<Cache> state);

  std::unique_ptr<Cache> state_;
};

}  // namespace thimble
