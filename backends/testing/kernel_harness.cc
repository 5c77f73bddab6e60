#include "backends/testing/kernel_harness.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <new>
#include <utility>

#include "absl/log/check.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/plan.h"
#include "ir/status.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

constexpr int kGarbage = 0xFF;

// Those whose method may depend on KernelCall::scratch_limit.
constexpr std::array kOpsWithLastResort = {Op::kMatMul,         Op::kConv,   Op::kConvInputGrad,
                                           Op::kConvFilterGrad, Op::kReduce, Op::kMapReduce,
                                           Op::kAttention};

struct Variant {
  int threads = 1;
  bool has_weights = false;
  bool odd_strides = false;
  bool in_place = false;
  bool is_last_resort = false;
};

// Exactly `size` long, so that the address sanitizer sees any access past the end.
struct Memory {
  Memory() = default;
  Memory(int64_t bytes, int fill) : size(bytes) {
    constexpr std::align_val_t kAlignment{64};
    data = {static_cast<std::byte*>(operator new(bytes, kAlignment)),
            [](std::byte* block) { operator delete(block, kAlignment); }};
    std::memset(data.get(), fill, bytes);
  }

  absl::Span<std::byte> bytes() const { return {data.get(), static_cast<size_t>(size)}; }

  std::shared_ptr<std::byte> data;
  int64_t size = 0;
};

struct Placed {
  Operand operand;
  Memory memory;
  int64_t origin = 0;  // The bytes before element 0.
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
  const Memory memory(tensor.size() == 0 ? 0 : span * bytes, kGarbage);
  const std::byte* element = tensor.data();
  Ints index(rank);
  for (int64_t i = 0, offset = origin; i < tensor.size(); ++i, element += bytes) {
    std::memcpy(memory.data.get() + offset * bytes, element, bytes);
    for (int axis = rank - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < tensor.shape()[axis]) break;
      offset -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
  return {{tensor.dtype(), tensor.shape(), strides}, memory, origin * bytes};
}

// Leaves what the device wrote in the memory of `result`.
absl::Status Call(const Subject& subject, int threads, KernelCall call,
                  const std::vector<Placed>& inputs, const Placed& result) {
  const Device& device = *subject.device;
  ASSIGN_OR_RETURN(const auto queue, device.OpenQueue({.threads = threads}));
  std::map<const std::byte*, Block> blocks;
  const auto reach = [&](const Memory& memory) -> absl::StatusOr<Address> {
    if (device.memory().is_host()) return Address{memory.data.get()};
    if (memory.size == 0) return Address{};
    const auto [found, is_new] = blocks.try_emplace(memory.data.get());
    if (is_new) {
      ASSIGN_OR_RETURN(found->second, Block::Allocate(device, memory.size, nullptr));
      RETURN_IF_ERROR(queue->Write(memory.bytes(), found->second.start));
    }
    return found->second.start;
  };
  std::vector<Address> addresses;
  for (const Placed& input : inputs) {
    call.inputs.push_back(input.operand);
    ASSIGN_OR_RETURN(const Address start, reach(input.memory));
    addresses.push_back(start + input.origin);
  }
  call.outputs = {result.operand};
  ASSIGN_OR_RETURN(const Address result_start, reach(result.memory));
  addresses.push_back(result_start + result.origin);

  ASSIGN_OR_RETURN(const auto command, queue->CreateCommand(call));
  if (!command->host_reason().empty() && !subject.may_use_host) {
    return absl::InternalError(absl::StrCat("left to the host: ", command->host_reason()));
  }
  const Memory scratch(command->scratch_bytes(), kGarbage);
  ASSIGN_OR_RETURN(const Address scratch_start, reach(scratch));
  RETURN_IF_ERROR(command->Bind(addresses, scratch_start));
  absl::Status status = command->Enqueue();
  status.Update(queue->Flush());
  status.Update(queue->Wait());
  if (!status.ok() || device.memory().is_host()) return status;
  RETURN_IF_ERROR(command->Collect().status());
  return queue->Read(result_start, result.memory.bytes());
}

absl::StatusOr<Tensor> RunVariant(const Subject& subject, const Variant& variant, Op op,
                                  const Attributes& attributes, const std::vector<Tensor>& inputs) {
  Graph graph;
  Builder builder(graph);
  std::vector<ValueId> values;
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    values.push_back((variant.has_weights || HasNarrowWeights(attributes)) && values.size() == 1
                         ? builder.Literal(input)
                         : builder.Input(absl::StrCat(values.size()), input.type()));
  }
  const TensorType type = builder.type(builder.Emit(op, values, attributes));
  RETURN_IF_ERROR(builder.status());
  const Target& target = subject.device->target();
  ASSIGN_OR_RETURN(const KernelChoice choice, target.ChooseKernel(graph, graph.nodes().back()));
  ASSIGN_OR_RETURN(Tensor zeros, Tensor::Zeros(type.dtype, Evaluate(type.shape, {})));
  if (zeros.size() == 0) return zeros;

  Dice dice(zeros.size() + variant.threads);
  Placed result = Place(zeros, Access::kDense, dice);
  result.memory = {zeros.byte_size(), kGarbage};
  std::vector<Placed> placed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const OperandUse& use = choice.inputs[i];
    Placed& input = placed.emplace_back(
        Place(inputs[i], variant.odd_strides ? use.access : Access::kDense, dice));
    if (!use.packing.format.empty()) {
      input.memory = {target.PackedSize(use.packing, inputs[i].dtype(), inputs[i].shape()), 0};
      input.origin = 0;
      target.Pack(use.packing, inputs[i], input.memory.data.get());
    }
    if (variant.in_place && use.may_overwrite && inputs[i].shape() == zeros.shape() &&
        inputs[i].byte_size() == zeros.byte_size()) {
      result.memory = input.memory;
    }
  }
  KernelCall call = {choice.kernel, attributes};
  if (variant.is_last_resort) call.scratch_limit = kLastResort;
  RETURN_IF_ERROR(Call(subject, variant.threads, std::move(call), placed, result));
  return Tensor::Borrow(type.dtype, zeros.shape(), result.memory.data.get(), result.memory.data);
}

testing::AssertionResult Agrees(absl::Span<const Subject> subjects, Op op,
                                const Attributes& attributes, const std::vector<Tensor>& inputs,
                                double tolerance) {
  const absl::StatusOr<Tensor> expected = EvaluateOp(op, attributes, inputs);
  if (!expected.ok()) return testing::AssertionFailure() << expected.status();
  std::vector<Variant> variants = {
      {1, true, false, false}, {3, false, true, false}, {3, true, false, true}};
  if (op == Op::kConv) variants.push_back({1, true, false, true, true});
  if (std::ranges::count(kOpsWithLastResort, op) > 0)
    variants.push_back({3, false, true, true, true});
  for (const Subject& subject : subjects) {
    for (const Variant& variant : variants) {
      const absl::StatusOr<Tensor> actual = RunVariant(subject, variant, op, attributes, inputs);
      testing::AssertionResult result = actual.ok()
                                            ? AllClose(*actual, *expected, tolerance)
                                            : testing::AssertionFailure() << actual.status();
      if (result) continue;
      result << "\n"
             << Name(op) << " on " << subject.name << " with " << variant.threads << " threads"
             << (variant.odd_strides ? ", odd strides" : "")
             << (variant.in_place ? ", in place" : "")
             << (variant.is_last_resort ? ", as the last resort" : "");
      for (const Tensor& input : inputs) result << "\n  " << input.type().ToString();
      return result;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult KernelAgrees(Op op, const Attributes& attributes,
                                      const std::vector<Tensor>& inputs, double tolerance) {
  return Agrees(Subjects(), op, attributes, inputs, tolerance);
}

testing::AssertionResult KernelAgreesOn(const Subject& subject, Op op, const Attributes& attributes,
                                        const std::vector<Tensor>& inputs, double tolerance) {
  return Agrees({subject}, op, attributes, inputs, tolerance);
}

std::vector<absl::StatusOr<Tensor>> RunOnEachSubject(Op op, const Attributes& attributes,
                                                     const std::vector<Tensor>& inputs) {
  std::vector<absl::StatusOr<Tensor>> results;
  for (const Subject& subject : Subjects()) {
    results.push_back(RunVariant(subject, {.threads = 2}, op, attributes, inputs));
  }
  return results;
}

testing::AssertionResult CopyAgrees(const Tensor& tensor, uint64_t seed) {
  Dice dice(seed);
  const Placed from = Place(tensor, Access::kStrided, dice);
  const Placed expected = Place(tensor, Access::kStrided, dice);
  for (const Subject& subject : Subjects()) {
    Placed to = expected;
    to.memory = {expected.memory.size, kGarbage};
    const absl::Status status = Call(subject, 2, {kCopyKernel}, {from}, to);
    if (status.ok() && to.memory.bytes() == expected.memory.bytes()) continue;
    return testing::AssertionFailure() << subject.name << " miscopies " << tensor.type().ToString()
                                       << " from strides " << ToString(from.operand.strides)
                                       << " to " << ToString(to.operand.strides) << ": " << status;
  }
  return testing::AssertionSuccess();
}

ScalarProgram ProgramOf(std::string_view text, const std::vector<DType>& inputs) {
  std::string operands;
  for (const DType dtype : inputs) {
    absl::StrAppend(&operands, operands.empty() ? "" : ", ", dtype,
                    dtype == DType::kBool ? "[] true" : "[] 1");
  }
  const absl::StatusOr<Graph> graph =
      ParseGraph(absl::StrCat("%y = map(", operands, ") {program=", text, "}"));
  CHECK_OK(graph);
  return graph->nodes().back().attributes.GetProgram("program");
}

Tensor Dice::Random(Ints shape, DType dtype) {
  return RandomTensor(dtype, std::move(shape), engine_());
}

}  // namespace thimble
