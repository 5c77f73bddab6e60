// Exports whose checksums are right and whose contents are not. Each must be refused or run.
#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "absl/strings/match.h"
#include "backends/cpu/cpu_device.h"
#include "backends/executor.h"
#include "exporter/codec.h"
#include "gtest/gtest.h"
#include "ir/io/scratch_folder.h"
#include "ir/status.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "thimble/builder.h"
#include "thimble/compiler.h"
#include "tools/api/executable_state.h"
#include "tools/api/load.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

// Gives a kernel its operands and scratch in blocks of their own, as large as the call says, so
// that the sanitizers see a stray access which the arena would hide.
class FencedKernel final : public Kernel {
 public:
  FencedKernel(std::unique_ptr<Kernel> kernel, const KernelCall& call)
      : kernel_(std::move(kernel)),
        operands_(call.inputs),
        packed_(call.kernel.ends_with("packed")) {
    operands_.push_back(call.outputs[0]);
  }

  absl::Status Run(absl::Span<std::byte* const> operands, std::byte*) override {
    std::vector<std::vector<std::byte>> blocks;
    std::vector<std::byte*> addresses(operands.begin(), operands.end());
    int64_t low = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (packed_ && i == 1) continue;
      const Operand& operand = operands_[i];
      const int64_t width = ByteSize(operand.dtype);
      int64_t high = ElementCount(operand.shape) > 0 ? width : 0;
      low = 0;
      for (int axis = 0; axis < operand.rank(); ++axis) {
        const int64_t reach = (operand.shape[axis] - 1) * operand.strides[axis] * width;
        (reach < 0 ? low : high) += reach;
      }
      std::vector<std::byte>& block = blocks.emplace_back(operands[i] + low, operands[i] + high);
      // A plan may read any bytes as bools, which gives wrong values but no stray access.
      if (operand.dtype == DType::kBool) {
        for (std::byte& byte : block) byte &= std::byte{1};
      }
      addresses[i] = block.data() - low;
    }
    struct alignas(64) Line {
      std::array<std::byte, 64> bytes;
    };
    std::vector<Line> scratch((kernel_->scratch_bytes() + 63) / 64);
    RETURN_IF_ERROR(kernel_->Run(addresses, reinterpret_cast<std::byte*>(scratch.data())));
    std::ranges::copy(blocks.back(), operands.back() + low);
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  std::vector<Operand> operands_;
  bool packed_;
};

class FencedQueue final : public HostQueue {
 public:
  explicit FencedQueue(std::unique_ptr<HostQueue> queue) : queue_(std::move(queue)) {}

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const KernelCall& call) override {
    constexpr int64_t kTooLarge = 1 << 22;
    ASSIGN_OR_RETURN(auto kernel, queue_->Prepare(call));
    if (ElementCount(call.outputs[0].shape) > kTooLarge || kernel->scratch_bytes() > kTooLarge) {
      return Invalid("too slow for a test");
    }
    return std::make_unique<FencedKernel>(std::move(kernel), call);
  }

 private:
  std::unique_ptr<HostQueue> queue_;
};

class FencedDevice final : public HostDevice {
 public:
  const Target& target() const override { return cpu_->target(); }
  std::string description() const override { return "fenced"; }
  absl::StatusOr<std::unique_ptr<HostQueue>> CreateQueue(int threads) const override {
    return std::make_unique<FencedQueue>(cpu_->CreateQueue(threads).value());
  }

 private:
  std::unique_ptr<HostDevice> cpu_ = OpenCpuDevice().value();
};

std::shared_ptr<const Program> CompileProgram(const Graph& graph) {
  return ExecutableState::Of(Compile(Model::FromGraph(graph).value()).value()).program;
}

// Loads `plan` as Executable::Load would, with the weights of `original`, and runs it.
absl::Status LoadAndRun(const std::string& plan, const Program& original,
                        absl::Span<const Tensor> inputs) {
  static const FencedDevice* const kDevice = new FencedDevice();
  ASSIGN_OR_RETURN(CheckedPlan checked, DecodeAndCheck({.plan = plan}, "plan"));
  if (checked.plan.weight_bytes != original.plan.weight_bytes) return Invalid("other weights");
  const auto program = std::make_shared<const Program>(Program{.plan = std::move(checked.plan),
                                                               .weights = original.weights,
                                                               .account = original.account,
                                                               .rules = std::move(checked.rules)});
  ASSIGN_OR_RETURN(const auto executor, Executor::Create(program, *kDevice, 1));
  return executor->Run(inputs).status();
}

class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }
  template <typename T>
  T& Pick(std::vector<T>& items) {
    return items[Below(items.size())];
  }

  void Change(std::string& bytes) {
    if (bytes.empty()) return;
    char& byte = bytes[Below(bytes.size())];
    byte = static_cast<char>(Below(2) == 0 ? byte ^ (1 << Below(8)) : Below(12));
  }

  void Change(int64_t& number) {
    constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
    Ints choices = {0,
                    1,
                    -1,
                    2,
                    64,
                    kMaxSymbolValue,
                    kMax,
                    -kMax - 1,
                    (Dim(number) + 1).value(),
                    (Dim(number) - 1).value(),
                    (Dim(number) * 2).value()};
    number = Pick(choices);
  }
  void Change(int& number) { number += static_cast<int>(Below(7)) - 3; }
  void Change(double& number) { number = -number; }
  void Change(Constant&) {}
  void Change(DType& dtype) {
    dtype = static_cast<DType>(Below(static_cast<int>(DType::kBool) + 1));
  }

  void Change(Dim& dim) {
    int64_t number = dim.is_static() ? dim.value() : 3;
    Change(number);
    Shape choices = {number, number, dim + 1, dim - 1, -dim, Dim::Symbol("stranger")};
    dim = Pick(choices);
  }

  template <typename T>
  void Change(std::vector<T>& items) {
    if (items.empty()) return;
    const size_t choice = Below(12);
    if (choice == 0) return items.pop_back();
    if (choice == 1) return items.push_back(T(Pick(items)));
    if (choice == 2) return std::swap(Pick(items), Pick(items));
    Change(Pick(items));
  }

  template <typename... Fields>
  void ChangeOne(Fields&... fields) {
    size_t which = Below(sizeof...(fields));
    ((which-- == 0 ? Change(fields) : void()), ...);
  }

  void Change(ScalarInstruction& code) {
    if (Below(3) == 0) code.op = static_cast<ScalarOp>(Below(kScalarOpCount));
    ChangeOne(code.type, code.args[0], code.args[1]);
  }
  static void Change(Subgraph&) {}  // No step has one.
  void Change(ScalarProgram& program) { ChangeOne(program.input_count, program.code); }
  void Change(Attributes& attributes) {
    std::vector<Attributes::Entry> entries(attributes.begin(), attributes.end());
    if (entries.empty()) return;
    auto& [key, value] = Pick(entries);
    std::visit([this](auto& held) { this->Change(held); }, value);
    Below(8) == 0 ? attributes.Erase(key) : attributes.Set(key, value);
  }
  void Change(TensorInfo& port) { ChangeOne(port.type.dtype, port.type.shape); }
  void Change(View& v) { ChangeOne(v.buffer, v.type.dtype, v.type.shape, v.strides, v.offset); }
  void Change(Step& step) { ChangeOne(step.inputs, step.outputs, step.attributes); }
  void Change(Buffer& buffer) {
    if (Below(4) == 0) buffer.kind = static_cast<Buffer::Kind>(Below(4));
    ChangeOne(buffer.index, buffer.bytes, buffer.first_step, buffer.last_step);
  }
  void Change(PlanWeight& w) {
    ChangeOne(w.offset, w.bytes, w.packing.format, w.packing.parameters);
  }
  void Change(Plan& plan) {
    if (!plan.steps.empty() && Below(16) == 0) {
      Pick(plan.steps).kernel = Pick(plan.steps).kernel;
    } else if (Below(3) > 0) {
      Change(plan.steps);
    } else {
      ChangeOne(plan.buffers, plan.weights, plan.signature.inputs, plan.signature.outputs);
    }
  }

 private:
  std::mt19937_64 random_;
};

TEST(Mutation, OfAPlanIsRefusedOrRunsWithinItsOperands) {
  int ran = 0;
  int refused = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Graph graph = RandomGraph(seed);
    const auto program = CompileProgram(graph);
    const std::vector<Tensor> inputs = RandomInputs(graph, seed);
    ASSERT_EQ(LoadAndRun(EncodePlan(program->plan).value(), *program, inputs), absl::OkStatus());
    Mutator mutator(seed);
    for (int trial = 0; trial < 100; ++trial) {
      Plan plan = program->plan;
      for (int i = 0; i < trial % 3; ++i) mutator.Change(plan);
      std::string bytes = EncodePlan(plan).value();
      if (trial % 3 == 0) mutator.Change(bytes);
      ++(LoadAndRun(bytes, *program, inputs).ok() ? ran : refused);
    }
  }
  EXPECT_GT(ran, 500);
  EXPECT_GT(refused, 5000);
}

// It has no loop, which a mutation could make endless.
TEST(Mutation, OfAPlanWithControlStepsIsRefusedOrRunsWithinItsOperands) {
  const Model model = Model::FromBytes(OnnxModelBytes(R"(g (float[n] x, bool c) => (float[m] y) {
      mask = Cast<to = 9>(x)
      y = If(c) <then_branch = a() => (float[k] p) { p = Compress(x, mask) },
                 else_branch = b() => (float[j] q) { q = Concat<axis = 0>(x, x) }> })"),
                                       "model.onnx")
                          .value();
  const auto program = ExecutableState::Of(Compile(model).value()).program;
  Mutator mutator(1);
  int ran = 0;
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Plan plan = program->plan;
    mutator.Change(plan);
    const std::vector<Tensor> inputs = {RandomTensor(DType::kF32, {5}, 1),
                                        Tensor::Scalar(DType::kBool, trial % 2)};
    ++(LoadAndRun(EncodePlan(plan).value(), *program, inputs).ok() ? ran : refused);
  }
  EXPECT_GT(ran, 50);
  EXPECT_GT(refused, 500);
}

TEST(Mutation, OfAFileWithItsChecksumMendedIsRefusedOrPacks) {
  const ScratchFolder folder;
  int packed = 0;
  int refused = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Model model = Model::FromGraph(RandomGraph(seed)).value();
    const auto files = CompileAndExport(model, folder.path(), "").value();
    const ExecutableFile original = ReadExecutable(files[0]).value();
    Mutator mutator(seed);
    for (int trial = 0; trial < 20; ++trial) {
      ExecutableFile executable = original;
      mutator.ChangeOne(executable.plan, executable.recipes, executable.architecture);
      const auto file = AtomicFile::Create(files[0]).value();
      ASSERT_TRUE(WriteExecutable(*file, executable).ok() && file->Commit().ok());
      const bool fits = ExportWeightsFor(model, files[0], folder.path()).ok();
      ++(fits ? packed : refused);
      if (fits) EXPECT_EQ(Executable::Load(files[0]).status(), absl::OkStatus());
    }
  }
  EXPECT_GT(packed, 10);
  EXPECT_GT(refused, 100);
}

// Faults that stay inside the arena, and so would show only as wrong answers.
TEST(Mutation, ThatBreaksAKernelsContractIsNamed) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {Dim::Symbol("n"), 4}});
  const ValueId w = b.Const(Constant::Weight("w", RandomTensor(DType::kF32, {4, 4}, 1)));
  b.Output("y", b.MatMul(b.MatMul(x, w), w));
  const auto program = CompileProgram(graph);
  ASSERT_EQ(program->plan.steps.size(), 2);

  using Edit = void (*)(Plan&, Step& last);
  const std::vector<std::pair<std::string, Edit>> cases = {
      {"overwrites an operand", [](Plan&, Step& s) { s.inputs[0].buffer = s.outputs[0].buffer; }},
      {"writes to an input",
       [](Plan& p, Step&) { p.steps[0].outputs[0].buffer = p.steps[0].inputs[0].buffer; }},
      {"not live", [](Plan& p, Step& s) { p.buffers[s.inputs[0].buffer].last_step = 0; }},
      {"cannot follow the strides", [](Plan&, Step& s) { s.inputs[0].strides[1] = 0; }},
      {"cannot follow the strides", [](Plan&, Step& s) { s.outputs[0].strides[0] = 0; }},
      {"reaches outside", [](Plan&, Step& s) { s.outputs[0].offset = 1; }},
      {"not packed as", [](Plan&, Step& s) { s.inputs[1].offset = 1; }},
      {"not packed as", [](Plan& p, Step&) { p.weights[0].packing.format = "taps"; }},
      {"has no kernel 'softmax'", [](Plan&, Step& s) { s.kernel = "softmax"; }},
      {"no input has the size 'm'", [](Plan&, Step& s) { s.flops = Dim::Symbol("m"); }},
      {"not of that tensor's size",
       [](Plan& p, Step&) { p.buffers[p.steps[0].inputs[0].buffer].bytes = 1 << 20; }},
  };
  for (const auto& [words, edit] : cases) {
    Plan plan = program->plan;
    edit(plan, plan.steps.back());
    const absl::Status status =
        LoadAndRun(EncodePlan(plan).value(), *program, {RandomTensor(DType::kF32, {3, 4}, 2)});
    EXPECT_TRUE(absl::StrContains(status.message(), words)) << words << ": " << status;
  }
}

}  // namespace
}  // namespace thimble
