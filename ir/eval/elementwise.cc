// Iota and map.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "ir/eval/ops.h"
#include "ir/eval/scalar.h"
#include "ir/eval/walk.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

// A register holds this many elements, so that types are looked at once for all of them.
constexpr int64_t kLanes = 128;

struct Register {
  DType type;
  std::array<Scalar, kLanes> lanes;
};

void Execute(const ScalarInstruction& instruction, absl::Span<const Register> registers,
             absl::Span<Scalar> result) {
  const ScalarOp op = instruction.op;
  const Register& a = registers[instruction.args[0]];
  const Register& b = registers[Arity(op) > 1 ? instruction.args[1] : 0];
  for (size_t i = 0; i < result.size(); ++i) {
    if (op == ScalarOp::kCast) {
      result[i] = Cast(a.lanes[i], a.type, instruction.type);
    } else if (op == ScalarOp::kSelect) {
      result[i] = a.lanes[i].bits != 0 ? b.lanes[i] : registers[instruction.args[2]].lanes[i];
    } else {
      result[i] = Apply(op, a.type, a.lanes[i], b.lanes[i]);
    }
  }
}

}  // namespace

absl::StatusOr<Tensor> Iota(const Call& call) {
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(DType::kI64, call.shape));
  const absl::Span<int64_t> values = result.values<int64_t>();
  std::iota(values.begin(), values.end(), int64_t{0});
  return result;
}

absl::StatusOr<Tensor> Map(const ScalarProgram& program, absl::Span<const Tensor> operands,
                           const Ints& shape) {
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(program.code.back().type, shape));
  std::vector<Layout> layouts;
  std::vector<Register> registers;
  registers.reserve(operands.size() + program.code.size());
  for (const Tensor& operand : operands) {
    layouts.push_back(Layout::Broadcast(operand.shape(), result.rank()));
    registers.push_back({operand.dtype()});
  }
  for (const ScalarInstruction& instruction : program.code) registers.push_back({instruction.type});

  // Short runs, as where an operand is broadcast along a small last axis, share the registers.
  int64_t written = 0, filled = 0;
  const auto flush = [&] {
    const auto lanes = [&](size_t r) { return absl::MakeSpan(registers[r].lanes.data(), filled); };
    for (size_t i = 0; i < program.code.size(); ++i) {
      Execute(program.code[i], registers, lanes(operands.size() + i));
    }
    Store(lanes(registers.size() - 1), result, written);
    written += std::exchange(filled, 0);
  };
  ForEachRun(shape, layouts, [&](absl::Span<const Run> runs, int64_t length) {
    for (int64_t start = 0; start < length;) {
      const int64_t count = std::min(kLanes - filled, length - start);
      for (size_t i = 0; i < operands.size(); ++i) {
        Load(operands[i], runs[i].offset + start * runs[i].stride, runs[i].stride,
             absl::MakeSpan(&registers[i].lanes[filled], count));
      }
      start += count;
      filled += count;
      if (filled == kLanes) flush();
    }
  });
  if (filled > 0) flush();
  return result;
}

absl::StatusOr<Tensor> Convert(const Tensor& x, DType to) {
  return Map(ScalarProgram::Of(ScalarOp::kCast, to), {x}, x.shape());
}

}  // namespace thimble::eval
