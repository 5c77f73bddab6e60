#include "ir/scalar_op.h"

#include <algorithm>

namespace thimble {
namespace {

enum Domain : uint8_t {
  kFloats = 1,
  kIntegers = 2,
  kBools = 4,
  kNumbers = kFloats | kIntegers,
  kBits = kIntegers | kBools,
  kAny = kNumbers | kBools,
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
    {"neg", 1, kNumbers},
    {"abs", 1, kNumbers},
    {"sign", 1, kNumbers},
    {"add", 2, kNumbers},
    {"sub", 2, kNumbers},
    {"mul", 2, kNumbers},
    {"div", 2, kNumbers},
    {"rem", 2, kNumbers},
    {"pow", 2, kNumbers},
    {"min", 2, kAny},
    {"max", 2, kAny},
    {"equal", 2, kAny, true},
    {"less", 2, kAny, true},
    {"less_equal", 2, kAny, true},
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
  return IsInteger(type) ? kIntegers : kBools;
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
