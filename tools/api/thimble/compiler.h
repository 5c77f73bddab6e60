// Loads and compiles models. docs/api.md has a tour.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "thimble/runtime.h"  // IWYU pragma: export

namespace thimble {

class Graph;  // Made by the Builder of thimble/builder.h.

// An input or output as the model declares it.
struct ModelPort {
  std::string name;
  // Nothing if the model leaves the rank open, or Thimble has no such type.
  std::optional<TensorType> type;
};

// A model that is not compiled yet. It is immutable, and copies share everything.
class Model {
 public:
  // Opens an ONNX file. Its weights are read when compiling, so it must not be changed in place
  // while the model lives.
  static absl::StatusOr<Model> Load(const std::string& path);
  // The contents of an ONNX file. `name` stands for it in messages, and is the path beside which
  // any external data lies.
  static absl::StatusOr<Model> FromBytes(std::string bytes, std::string name = "model");
  static absl::StatusOr<Model> FromGraph(Graph graph, std::string name = "graph");

  absl::Span<const ModelPort> inputs() const;
  absl::Span<const ModelPort> outputs() const;

 private:
  friend struct ModelState;
  explicit Model(std::shared_ptr<const struct ModelState> state);

  std::shared_ptr<const ModelState> state_;
};

// Naming a dimension that the model's inputs lack is an error.
struct CompileOptions {
  // The kind of device to compile for. Null stands for the CPU.
  std::shared_ptr<const Device> device;
  // Symbolic dimensions to fix.
  DimValues dims;
  // The largest values of symbolic dimensions. A runner refuses larger ones, and if every symbol
  // has a bound it allocates its memory once.
  DimValues max_dims;
};

// One executable for all sizes of the dimensions that stay symbolic. A model that needs a number
// for one of them, or in which an input's value decides a shape, is refused by name.
absl::StatusOr<Executable> Compile(const Model& model, const CompileOptions& options = {});

// An executable for inputs like these. It fixes their sizes, except those of `max_dims` that the
// model lets stay symbolic, and the values of those that decide a shape or an axis. A runner
// refuses inputs that differ in what was fixed.
absl::StatusOr<Executable> CompileFor(const Model& model, const TensorMap& inputs,
                                      const CompileOptions& options = {});

struct SessionOptions {
  CompileOptions compile;  // Its device also runs the model.
  int threads = 0;         // For each run, as in RunnerOptions.
  // Past this many, the executable that was used longest ago is dropped. Each has its own weights.
  int max_executables = 8;
};

// Runs a model on whatever inputs it accepts, from any number of threads, and compiles on demand:
// once for all sizes where it can, and otherwise for each set of shapes or deciding values.
class Session {
 public:
  static absl::StatusOr<Session> Create(Model model, SessionOptions options = {});

  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Model& model() const;

  // The outputs are the caller's to keep. Without names, both stand in the model's order.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs) const;
  absl::StatusOr<std::vector<Tensor>> Run(std::initializer_list<Tensor> inputs) const {
    return Run(absl::MakeConstSpan(inputs.begin(), inputs.size()));
  }
  absl::StatusOr<TensorMap> Run(const TensorMap& inputs) const;

  // How often it has compiled.
  int compilations() const;

 private:
  class State;
  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace thimble
