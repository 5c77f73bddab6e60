#include "ir/scalar_op.h"

#include <algorithm>

namespace thimble {
namespace {

enum Domain : uint8_t {
  kFloats = 1,
  kIntegers = 2,
  kBools = 4,
  kCompacts = 8,
  kNumbers = kFloats | kIntegers,
  kBits = kIntegers | kBools,
  kOrdered = kNumbers | kBools,
  kAny = kOrdered | kCompacts,
};

struct ScalarOpInfo {
  std::string_view name;
  int arity = 1;
  Domain domain = kFloats;
  bool gives_bool = false;
};

// In the order of ScalarOp.
constexpr auto kScalarOps = std::to_array<ScalarOpInfo>({
    {"cast", 1, kAny},
    {"bitcast", 1, kNumbers},
    {"neg", 1, kNumbers},
    {"abs", 1, kNumbers},
    {"sign", 1, kNumbers},
    {"add", 2, kNumbers},
    {"sub", 2, kNumbers},
    {"mul", 2, kNumbers},
    {"div", 2, kNumbers},
    {"rem", 2, kNumbers},
    {"pow", 2, kNumbers},
    {"min", 2, kOrdered},
    {"max", 2, kOrdered},
    {"equal", 2, kOrdered, true},
    {"less", 2, kOrdered, true},
    {"less_equal", 2, kOrdered, true},
    {"select", 3, kAny},
    {"not", 1, kBits},
    {"and", 2, kBits},
    {"or", 2, kBits},
    {"xor", 2, kBits},
    {"shift_left", 2, kIntegers},
    {"shift_right", 2, kIntegers},
    {"is_nan", 1, kFloats, true},
    {"floor"},
    {"ceil"},
    {"round"},
    {"sqrt"},
    {"exp"},
    {"expm1"},
    {"log"},
    {"log1p"},
    {"sin"},
    {"cos"},
    {"tan"},
    {"asin"},
    {"acos"},
    {"atan"},
    {"sinh"},
    {"cosh"},
    {"tanh"},
    {"asinh"},
    {"acosh"},
    {"atanh"},
    {"erf"},
    {"sigmoid"},
    {"gelu"},
    {"gelu_tanh"},
});
static_assert(kScalarOps.size() == kScalarOpCount);

const ScalarOpInfo& Info(ScalarOp op) { return kScalarOps[static_cast<size_t>(op)]; }

Domain DomainOf(DType type) {
  if (IsFloat(type)) return kFloats;
  if (IsCompact(type)) return kCompacts;
  return IsInteger(type) ? kIntegers : kBools;
}

std::optional<DType> BitcastType(DType type) {
  using enum DType;
  if (type == kF32 || type == kI32) return type == kF32 ? kI32 : kF32;
  if (type == kF64 || type == kI64) return type == kF64 ? kI64 : kF64;
  return std::nullopt;
}

}  // namespace

std::string_view Name(ScalarOp op) { return Info(op).name; }

int Arity(ScalarOp op) { return Info(op).arity; }

std::optional<ScalarOp> ParseScalarOp(std::string_view name) {
  const auto* found = std::ranges::find(kScalarOps, name, &ScalarOpInfo::name);
  if (found == kScalarOps.end()) return std::nullopt;
  return static_cast<ScalarOp>(found - kScalarOps.begin());
}

std::optional<DType> ResultType(ScalarOp op, std::span<const DType> operands) {
  if (std::ssize(operands) != Arity(op)) return std::nullopt;
  if (op == ScalarOp::kBitcast) return BitcastType(operands[0]);
  if (op == ScalarOp::kSelect) {
    if (operands[0] != DType::kBool) return std::nullopt;
    operands = operands.subspan(1);
  }
  const DType type = operands.front();
  if (operands.back() != type || (Info(op).domain & DomainOf(type)) == 0) return std::nullopt;
  return Info(op).gives_bool ? DType::kBool : type;
}

ScalarProgram ScalarProgram::Of(ScalarOp op, DType result) {
  ScalarInstruction instruction = {op, result};
  for (int i = 0; i < Arity(op); ++i) instruction.args[i] = i;
  return {Arity(op), {instruction}};
}

}  // namespace thimble
