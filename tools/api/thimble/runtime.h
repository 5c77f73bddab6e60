// Runs compiled models. docs/api.md has a tour.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/signature.h"  // IWYU pragma: export
#include "ir/tensor.h"     // IWYU pragma: export

namespace thimble {

// Such as "0.1.0".
std::string_view Version();

// Where models run. Callers only pass it on, and may share one between threads.
class Device;

class State;  // In thimble/state.h.

struct DeviceInfo {
  std::string name;  // What OpenDevice takes.
  std::string description;
  // The rest is left empty for the CPU.
  std::string platform;
  std::string product;
  std::string driver;
  int64_t memory_bytes = 0;
};

// OpenCL's devices and target are known to a program that links the OpenCL library.
std::vector<DeviceInfo> ListDevices();
// "cpu", "opencl:N", or "opencl" for "opencl:0". "GPU" may stand for "opencl".
absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(std::string_view name);

// Stands for the target "cpu" or "opencl" without its hardware: it compiles, and cannot run.
absl::StatusOr<std::shared_ptr<const Device>> OfflineDevice(std::string_view target = "cpu");

// An input or output as the model declares it.
struct ModelPort {
  std::string name;
  // Nothing if the model leaves the rank open, Thimble has no such type, or it is no plain tensor.
  std::optional<TensorType> type;
  // In a TensorMap, the tensors of a sequence are named `name[0]`, `name[1]` and so on, and an
  // optional that holds nothing is left out.
  bool is_sequence = false;
  bool is_optional = false;
};

// A limit on memory that is kept for certain. docs/memory.md says how.
struct MemoryBudget {
  // On the CPU, all that Thimble allocates or maps for an executable and its one runner, compiling
  // included. On OpenCL, all device memory.
  int64_t bytes = 0;
  // The most threads that the runner may have. 0 stands for the cores that this process may use.
  int threads = 0;

  // Whether, on the CPU, `bytes` is the peak resident memory of the whole process instead. That is
  // for a program which holds little but this many sets of inputs, and copies of the outputs.
  bool whole_process = false;
  int64_t input_sets = 1;
  int64_t output_sets = 0;
};

struct LoadOptions {
  // The weights file or its folder. Empty stands for the executable's folder.
  std::string weights;
  // Whether to read all weights and compare their checksums. Up to 1 MiB of them always are.
  bool verify_weights = false;
  // An OpenCL device gets the weights at once, and the executable is bound to it. Otherwise they go
  // to each device when its first runner is made.
  std::shared_ptr<const Device> device;
  // Refuses an export that does not hold this. One that was compiled without a budget must fit
  // whole, and have a bound for each size. One that was compiled with a budget holds its own
  // in any case.
  std::optional<MemoryBudget> memory_budget;
  // Where it swaps to. Empty stands for a folder for temporary files that is not in memory.
  std::string spill_dir;
};

// A compiled model with its weights. It is immutable, and copies share everything, so any number of
// runners may use one at once.
class Executable {
 public:
  // Opens an export by its .bin file, its .json file or its folder. The weights are mapped, so
  // their file may be replaced, but not changed in place, while the executable lives.
  static absl::StatusOr<Executable> Load(const std::string& path, const LoadOptions& options = {});

  // Sizes that were not fixed at compile time are symbols.
  absl::Span<const TensorInfo> inputs() const;
  absl::Span<const TensorInfo> outputs() const;
  // The inputs that are state, each with the output that is its next value.
  absl::Span<const StateLink> state() const;
  // The device that holds its weights, and on which alone it runs. Null if it is not bound to one.
  const std::shared_ptr<const Device>& device() const;
  // What CompileOptions fixed, and the bounds of the symbols that remain.
  const DimValues& dims() const;
  const DimValues& max_dims() const;
  // The memory that the packed weights take, once for all runners.
  int64_t weight_bytes() const;
  // What it was compiled to hold, if anything. It can then have only one runner at a time.
  std::optional<int64_t> memory_budget() const;

 private:
  friend struct ExecutableState;
  explicit Executable(std::shared_ptr<const struct ExecutableState> state);

  std::shared_ptr<const ExecutableState> state_;
};

// Of thimble/dump.h.
class Dumper;

struct RunnerOptions {
  // Null stands for the device that the executable is bound to, or else the CPU.
  std::shared_ptr<const Device> device;
  // 0 stands for the cores that this process may use.
  int threads = 0;
  // Null stands for the configuration that THIMBLE_DUMP_CONFIG names, if any.
  std::shared_ptr<Dumper> dump;
};

// One step of an executable, averaged over the profiled runs.
struct StepProfile {
  std::string kernel;
  std::vector<Origin> nodes;  // The ONNX nodes that it computes.
  TensorType result;
  double seconds = 0;
  double flops = 0;
  std::string host_reason;  // As in HostStep. Empty if the device did the work.

  double gflops_per_second() const { return seconds > 0 ? flops / seconds / 1e9 : 0; }
};

// A step that the device cannot do. A run copies its operands to the host, and its result back.
struct HostStep {
  std::string kernel;
  std::vector<Origin> nodes;
  std::string reason;
};

// The working memory and the threads for running an executable, which it keeps alive. One thread
// may use it at a time. The same executable, inputs and thread count give the same bits. A run that
// fails leaves the runner usable, and its outputs and state unspecified.
//
// Inputs and outputs may be views, and on an OpenCL device remote tensors of its context. A dense
// tensor in the device's own memory is used in place, and any other is copied. What a run writes
// may share no memory with another of its tensors.
class Runner {
 public:
  static absl::StatusOr<Runner> Create(const Executable& executable,
                                       const RunnerOptions& options = {});

  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  // Inputs and outputs stand in the executable's order. The outputs other than state are plain, and
  // the next run overwrites them. On the CPU, it allocates nothing if the inputs are dense and have
  // the shapes of the run before, unless sizes change during the run.
  absl::StatusOr<absl::Span<const Tensor>> Run(absl::Span<const Tensor> inputs);
  absl::StatusOr<absl::Span<const Tensor>> Run(std::initializer_list<Tensor> inputs) {
    return Run(absl::MakeConstSpan(inputs.begin(), inputs.size()));
  }
  // The outputs are plain copies, which are the caller's to keep.
  absl::StatusOr<TensorMap> Run(const TensorMap& inputs);
  // Writes into the caller's `outputs`, which first take their shapes as by Tensor::SetShape. The
  // entry for a state output of its input's type is set to that input, which the run updates.
  absl::Status Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);

  // A fresh state, on this runner's device.
  absl::StatusOr<State> CreateState() const;
  // These read and update `state`. The inputs and outputs that it holds are left out.
  absl::StatusOr<TensorMap> Run(const TensorMap& inputs, State& state);
  absl::Status Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs, State& state);

  // Waits for the runs that opencl::Enqueue has started, and gives the first error that they met.
  absl::Status Wait();
  // Returns when its dump, if any, is written, with the first error that writing has met.
  absl::Status FlushDump();

  int threads() const;
  // Weights, activations, outputs and scratch. With an unbounded symbol, it grows with the inputs.
  int64_t planned_bytes() const;

  // Turning it on forgets earlier runs.
  void SetProfiling(bool on);
  // Each step that has run since then, in order.
  std::vector<StepProfile> Profile() const;
  // For the sizes of the last run. Before the first, they are known if every symbol has a bound.
  std::vector<HostStep> host_steps() const;

 private:
  friend struct RunnerState;
  explicit Runner(std::unique_ptr<struct RunnerState> state);

  std::unique_ptr<RunnerState> state_;
};

struct DatasetInput {
  std::string name;
  DType dtype = DType::kF32;
  // The least and the greatest size of each axis, over all items.
  Ints smallest;
  Ints largest;
};

// Gives the items of an exported dataset in order, while a thread of its own reads ahead.
class DatasetReader {
 public:
  static absl::StatusOr<DatasetReader> Open(const std::string& path);

  DatasetReader(DatasetReader&&) noexcept;
  DatasetReader& operator=(DatasetReader&&) noexcept;
  ~DatasetReader();

  // At least 1.
  int64_t count() const;
  absl::Span<const DatasetInput> inputs() const;
  // The memory that it holds at once is at most that of this many of its largest items.
  int64_t most_items_held() const;

  // Nothing after the last item. Each is checked against its checksums, and an error repeats.
  absl::StatusOr<std::optional<TensorMap>> Next();

 private:
  class State;
  explicit DatasetReader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace thimble
