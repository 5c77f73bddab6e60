// Our matrix product against CLBlast's SGEMM, in turns on one queue.
//
//   gemm_benchmark [DEVICE_INDEX [MODEL]]
//
// It fails if the answers differ, or if ours is the slower at any shape.
#include <clblast_c.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "backends/opencl/opencl_device.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "ir/testing/tensors.h"

namespace thimble::opencl {
namespace {

// [m, k] times [k, n].
struct Sizes {
  int64_t m, k, n;
};

struct Model {
  std::string_view name;
  std::vector<Sizes> products;
};

// Queries, keys and values together; the attention's output; the two layers that follow.
Model Transformer(std::string_view name, int64_t tokens, int64_t width, std::vector<Sizes> more) {
  more.insert(more.begin(), {{tokens, width, 3 * width},
                             {tokens, width, width},
                             {tokens, width, 4 * width},
                             {tokens, 4 * width, width}});
  return {name, more};
}

// ResNet-50's 1 x 1 convolutions, stage by stage, and its classifier.
Model ResNet() {
  Model model = {"resnet50", {{56 * 56, 64, 64}}};
  for (int64_t side = 56, width = 64; side >= 7; side /= 2, width *= 2) {
    const int64_t pixels = side * side;
    model.products.push_back({pixels, width, 4 * width});
    model.products.push_back({pixels, 4 * width, width});
    if (side < 56) model.products.push_back({pixels, 2 * width, 4 * width});
    if (side > 7) model.products.push_back({pixels, 4 * width, 2 * width});
  }
  model.products.push_back({1, 2048, 1000});
  return model;
}

// The layers of GPT-2's prefill have the shapes of BERT's.
std::vector<Model> Models() {
  return {Transformer("vit_b_16", 197, 768, {{196, 768, 768}, {1, 768, 1000}}),
          Transformer("bert_base", 128, 768, {}),
          Transformer("minilm", 128, 384, {{1, 384, 384}}),
          {"gpt2_prefill", {{128, 768, 50257}}},
          Transformer("gpt2_decode", 1, 768, {{1, 768, 50257}}),
          ResNet()};
}

struct Contender {
  std::function<absl::Status()> run;  // Returns when the device is done.
  Tensor result;
  std::vector<double> seconds;

  double median() {
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2];
  }
};

absl::StatusOr<Tensor> Upload(const ClDevice& device, const Tensor& tensor) {
  ASSIGN_OR_RETURN(Tensor remote, device.Zeros(tensor.dtype(), tensor.shape()));
  RETURN_IF_ERROR(remote.CopyFrom(tensor));
  return remote;
}

cl_mem HandleOf(const Tensor& tensor) { return DeviceMemory::Of(tensor)->object().handle.get(); }
Address AddressOf(const Tensor& tensor) { return {.block = HandleOf(tensor)}; }
Operand OperandOf(const Tensor& t) { return {t.dtype(), t.shape(), DenseStrides(t.shape())}; }

// As a model runs it: with `b` as a weight, which is packed beforehand, or else as it is.
absl::StatusOr<Contender> Ours(const ClDevice& device, Queue& queue, const Tensor& a, Tensor b,
                               bool is_weight) {
  Graph graph;
  Builder builder(graph);
  const ValueId left = builder.Input("a", a.type());
  builder.MatMul(left, is_weight ? builder.Literal(b) : builder.Input("b", b.type()));
  RETURN_IF_ERROR(builder.status());
  const Target& target = device.target();
  ASSIGN_OR_RETURN(const KernelChoice choice, target.ChooseKernel(graph, graph.nodes().back()));
  ASSIGN_OR_RETURN(const Tensor c, device.Zeros(DType::kF32, {a.shape()[0], b.shape()[1]}));
  ASSIGN_OR_RETURN(
      const std::shared_ptr<Command> command,
      queue.CreateCommand({choice.kernel, {}, {OperandOf(a), OperandOf(b)}, {OperandOf(c)}}));
  if (const Packing& packing = choice.inputs[1].packing; !packing.format.empty()) {
    ASSIGN_OR_RETURN(Tensor packed,
                     Tensor::Zeros(DType::kU8, {target.PackedSize(packing, b.dtype(), b.shape())}));
    target.Pack(packing, b, packed.data());
    b = packed;
  }
  ASSIGN_OR_RETURN(b, Upload(device, b));
  ASSIGN_OR_RETURN(const Tensor scratch, device.Zeros(DType::kU8, {command->scratch_bytes() + 1}));
  RETURN_IF_ERROR(command->Bind({AddressOf(a), AddressOf(b), AddressOf(c)}, AddressOf(scratch)));
  const auto run = [&queue, command, memory = std::vector{b, scratch}] {
    RETURN_IF_ERROR(command->Enqueue());
    RETURN_IF_ERROR(queue.Flush());
    return queue.Wait();
  };
  return Contender{run, c};
}

absl::Status CheckBlast(CLBlastStatusCode code) {
  if (code == CLBlastSuccess) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("CLBlast failed with code ", static_cast<int>(code)));
}

// With its temporary memory made beforehand, and `b` stored either way.
absl::StatusOr<Contender> Theirs(const ClDevice& device, const Tensor& a, Tensor b,
                                 CLBlastTranspose transpose) {
  const auto [m, k, n] = Sizes{a.shape()[0], a.shape()[1], b.shape()[1]};
  if (transpose == CLBlastTransposeYes) {
    ASSIGN_OR_RETURN(b, EvaluateOp(Op::kTranspose, {{"perm", Ints{1, 0}}}, {b}));
  }
  ASSIGN_OR_RETURN(b, Upload(device, b));
  ASSIGN_OR_RETURN(const Tensor c, device.Zeros(DType::kF32, {m, n}));
  cl_command_queue queue = device.context().queue();
  size_t bytes = 0;
  RETURN_IF_ERROR(
      CheckBlast(CLBlastSGemmTempBufferSize(CLBlastLayoutRowMajor, CLBlastTransposeNo, transpose, m,
                                            n, k, 0, k, 0, b.shape()[1], 0, n, &queue, &bytes)));
  ASSIGN_OR_RETURN(const Tensor scratch,
                   device.Zeros(DType::kU8, {static_cast<int64_t>(bytes) + 1}));
  const auto run = [=]() mutable {
    RETURN_IF_ERROR(CheckBlast(CLBlastSgemmWithTempBuffer(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, transpose, m, n, k, 1, HandleOf(a), 0, k,
        HandleOf(b), 0, b.shape()[1], 0, HandleOf(c), 0, n, &queue, nullptr, HandleOf(scratch))));
    return Check(clFinish(queue), "clFinish");
  };
  return Contender{run, c};
}

// After a round that builds the programs, at least five more, and until half a second has passed.
absl::Status TimeInTurns(std::vector<Contender>& contenders) {
  using Clock = std::chrono::steady_clock;
  for (Contender& contender : contenders) RETURN_IF_ERROR(contender.run());
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(500);
  for (int round = 0; round < 5 || Clock::now() < end; ++round) {
    for (Contender& contender : contenders) {
      const Clock::time_point start = Clock::now();
      RETURN_IF_ERROR(contender.run());
      contender.seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  return absl::OkStatus();
}

// Prints a row of the table, and gives the smaller of its ratios.
absl::StatusOr<double> Compare(const ClDevice& device, std::string_view model, const Sizes& sizes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device.OpenQueue({}));
  ASSIGN_OR_RETURN(const Tensor a,
                   Upload(device, RandomTensor(DType::kF32, {sizes.m, sizes.k}, 1)));
  const Tensor b = RandomTensor(DType::kF32, {sizes.k, sizes.n}, 2);
  std::vector<Contender> contenders(4);
  ASSIGN_OR_RETURN(contenders[0], Theirs(device, a, b, CLBlastTransposeNo));
  ASSIGN_OR_RETURN(contenders[1], Ours(device, *queue, a, b, /*is_weight=*/true));
  ASSIGN_OR_RETURN(contenders[2], Theirs(device, a, b, CLBlastTransposeYes));
  ASSIGN_OR_RETURN(contenders[3], Ours(device, *queue, a, b, /*is_weight=*/false));
  RETURN_IF_ERROR(TimeInTurns(contenders));

  ASSIGN_OR_RETURN(const Tensor expected, contenders[0].result.ToPlain());
  for (const Contender& contender : contenders) {
    ASSIGN_OR_RETURN(const Tensor actual, contender.result.ToPlain());
    if (const testing::AssertionResult close = AllClose(actual, expected); !close) {
      return absl::InternalError(absl::StrCat("the answers differ: ", close.message()));
    }
  }
  const double theirs = std::min(contenders[0].median(), contenders[2].median());
  const double packed = contenders[1].median();
  const double plain = contenders[3].median();
  absl::PrintF("| %s | %d x %d x %d | %.3f | %.3f | %.3f | %.1f | %.1f |\n", model, sizes.m,
               sizes.k, sizes.n, theirs * 1e3, packed * 1e3, plain * 1e3, theirs / packed,
               theirs / plain);
  std::fflush(stdout);
  return theirs / std::max(packed, plain);
}

absl::Status Main(absl::Span<char* const> arguments) {
  int index = 0;
  if (arguments.size() > 2 || (!arguments.empty() && !absl::SimpleAtoi(arguments[0], &index))) {
    return Invalid("usage: gemm_benchmark [DEVICE_INDEX [MODEL]]");
  }
  std::vector<Model> models = Models();
  if (arguments.size() == 2) {
    std::erase_if(models, [&](const Model& model) { return model.name != arguments[1]; });
    if (models.empty()) return Invalid("there is no model '", arguments[1], "'");
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const ClDevice> device, OpenDevice(index));
  absl::PrintF(
      "%s\n\nMedians in ms. CLBlast's is the better of B as [K, N] and as [N, K]. A ratio is its "
      "time over ours.\n\n"
      "| Model | M x K x N | CLBlast | Packed | Unpacked | Ratio, packed | Ratio, unpacked |\n"
      "| --- | --- | --- | --- | --- | --- | --- |\n",
      device->description());
  int slower = 0;
  for (const Model& model : models) {
    for (const Sizes& sizes : model.products) {
      ASSIGN_OR_RETURN(const double ratio, Compare(*device, model.name, sizes));
      slower += ratio < 1 ? 1 : 0;
    }
  }
  if (slower == 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("CLBlast is faster at ", slower, " shapes"));
}

}  // namespace
}  // namespace thimble::opencl

int main(int argc, char** argv) {
  const absl::Status status = thimble::opencl::Main(absl::MakeConstSpan(argv + 1, argc - 1));
  if (!status.ok()) absl::FPrintF(stderr, "gemm_benchmark: %s\n", status.message());
  return status.ok() ? 0 : 1;
}
