#include "backends/cpu/kernel_harness.h"

#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "absl/log/check.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/cpu_target.h"
#include "backends/cpu/tile_loop.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

struct Variant {
  std::string instruction_set;
  int threads = 1;
  bool has_weights = false;
  bool odd_strides = false;
  bool in_place = false;
};

// Exactly `bytes` long, so that the address sanitizer sees any access past the end.
std::shared_ptr<std::byte> Allocate(int64_t bytes, int fill) {
  constexpr std::align_val_t kAlignment{64};
  auto* data = static_cast<std::byte*>(operator new(bytes, kAlignment));
  std::memset(data, fill, bytes);
  return {data, [](std::byte* block) { operator delete(block, kAlignment); }};
}

struct Placed {
  Operand operand;
  std::shared_ptr<std::byte> memory;
  std::byte* address;
};

// Stores the axes in a random order, with gaps, and some of them backwards.
Placed Place(const Tensor& tensor, Access access, Dice& dice) {
  const int rank = tensor.rank();
  const int free_axes = access == Access::kDense ? 0 : rank - (access == Access::kRows ? 1 : 0);
  Ints order = Axes(rank);
  for (int i = 1; i < free_axes; ++i) std::swap(order[i], order[dice.Between(0, i)]);
  Ints strides(rank);
  int64_t span = 1;
  int64_t origin = 0;
  for (int i = rank - 1; i >= 0; --i) {
    const int64_t size = tensor.shape()[order[i]];
    if (size == 1 || tensor.size() == 0) continue;
    const int64_t stride = span + (i < free_axes ? dice.OneOf({0, 0, 1, 3}) : 0);
    const bool backwards = i < free_axes && dice.Between(0, 3) == 0;
    strides[order[i]] = backwards ? -stride : stride;
    origin += backwards ? (size - 1) * stride : 0;
    span += (size - 1) * stride;
  }
  const int64_t bytes = ByteSize(tensor.dtype());
  Placed placed = {{tensor.dtype(), tensor.shape(), strides},
                   Allocate(tensor.size() == 0 ? 0 : span * bytes, 0xFF)};
  placed.address = placed.memory.get() + origin * bytes;
  const OffsetMap offsets(tensor.shape(), strides);
  for (int64_t i = 0; i < tensor.size(); ++i)
    std::memcpy(placed.address + offsets.Offset(i) * bytes, tensor.data() + i * bytes, bytes);
  return placed;
}

absl::StatusOr<Tensor> RunVariant(Op op, const Attributes& attributes,
                                  const std::vector<Tensor>& inputs, const Variant& variant) {
  Graph graph;
  Builder builder(graph);
  std::vector<ValueId> values;
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    values.push_back(variant.has_weights && values.size() == 1
                         ? builder.Literal(input)
                         : builder.Input(absl::StrCat(values.size()), input.type()));
  }
  const TensorType type = builder.type(builder.Emit(op, values, attributes));
  RETURN_IF_ERROR(builder.status());
  ASSIGN_OR_RETURN(const KernelChoice choice,
                   CpuTarget().ChooseKernel(graph, graph.nodes().back()));
  ASSIGN_OR_RETURN(Tensor zeros, Tensor::Zeros(type.dtype, Evaluate(type.shape, {})));
  if (zeros.size() == 0) return zeros;

  Dice dice(zeros.size() + variant.threads);
  Placed out = Place(zeros, Access::kDense, dice);
  std::memset(out.address, 0xFF, zeros.byte_size());
  std::vector<Placed> placed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const OperandUse& use = choice.inputs[i];
    Placed& input = placed.emplace_back(
        Place(inputs[i], variant.odd_strides ? use.access : Access::kDense, dice));
    if (!use.packing.format.empty()) {
      input.memory =
          Allocate(CpuTarget().PackedSize(use.packing, inputs[i].dtype(), inputs[i].shape()), 0);
      input.address = input.memory.get();
      CpuTarget().Pack(use.packing, inputs[i], input.address);
    }
    if (variant.in_place && use.may_overwrite && inputs[i].shape() == zeros.shape() &&
        inputs[i].byte_size() == zeros.byte_size()) {
      out.memory = input.memory;
      out.address = input.address;
    }
  }
  KernelCall call = {choice.kernel, attributes, {}, {out.operand}};
  std::vector<std::byte*> addresses;
  for (const Placed& input : placed) {
    call.inputs.push_back(input.operand);
    addresses.push_back(input.address);
  }
  addresses.push_back(out.address);

  ASSIGN_OR_RETURN(const auto device, OpenCpuDevice(variant.instruction_set));
  ASSIGN_OR_RETURN(const auto queue, device->CreateQueue(variant.threads));
  ASSIGN_OR_RETURN(const auto kernel, queue->Prepare(call));
  RETURN_IF_ERROR(kernel->Run(addresses, Allocate(kernel->scratch_bytes(), 0xFF).get()));
  return Tensor::Borrow(type.dtype, zeros.shape(), out.address, out.memory);
}

}  // namespace

testing::AssertionResult KernelAgrees(Op op, const Attributes& attributes,
                                      const std::vector<Tensor>& inputs, double tolerance) {
  const absl::StatusOr<Tensor> expected = EvaluateOp(op, attributes, inputs);
  if (!expected.ok()) return testing::AssertionFailure() << expected.status();
  for (const std::string& name : CpuInstructionSets()) {
    for (const Variant& variant :
         {Variant{name, 1, true, false, false}, Variant{name, 3, false, true, false},
          Variant{name, 3, true, false, true}}) {
      const absl::StatusOr<Tensor> actual = RunVariant(op, attributes, inputs, variant);
      testing::AssertionResult result = actual.ok()
                                            ? AllClose(*actual, *expected, tolerance)
                                            : testing::AssertionFailure() << actual.status();
      if (result) continue;
      result << "\n"
             << Name(op) << " on " << name << " with " << variant.threads << " threads"
             << (variant.odd_strides ? ", odd strides" : "")
             << (variant.in_place ? ", in place" : "");
      for (const Tensor& input : inputs) result << "\n  " << input.type().ToString();
      return result;
    }
  }
  return testing::AssertionSuccess();
}

std::vector<absl::StatusOr<Tensor>> RunOnEachInstructionSet(Op op, const Attributes& attributes,
                                                            const std::vector<Tensor>& inputs) {
  std::vector<absl::StatusOr<Tensor>> results;
  for (const std::string& name : CpuInstructionSets())
    results.push_back(RunVariant(op, attributes, inputs, {name, 2}));
  return results;
}

ScalarProgram ProgramOf(std::string_view text, const std::vector<DType>& inputs) {
  std::string operands;
  for (const DType dtype : inputs)
    absl::StrAppend(&operands, operands.empty() ? "" : ", ", dtype,
                    dtype == DType::kBool ? "[] true" : "[] 1");
  const absl::StatusOr<Graph> graph =
      ParseGraph(absl::StrCat("%y = map(", operands, ") {program=", text, "}"));
  CHECK_OK(graph);
  return graph->nodes().back().attributes.GetProgram("program");
}

Tensor Dice::Random(Ints shape, DType dtype) {
  return RandomTensor(dtype, std::move(shape), engine_());
}

}  // namespace thimble
