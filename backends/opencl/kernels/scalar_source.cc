#include "backends/opencl/kernels/scalar_source.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "backends/opencl/kernels/sources.h"
#include "ir/compact.h"

namespace thimble::opencl {
namespace {

using enum ScalarOp;

// An instruction is printed from a pattern. $a, $b and $c are its operands, $T is the type of its
// result, and $f ends a float literal. For integers, $U is the unsigned twin of $T, $W an unsigned
// type that C does not promote to int, and $N the number of bits.

// These serve vectors too.
std::string FloatPattern(ScalarOp op) {
  switch (op) {
      // clang-format off
    case kNeg: return "-$a";
    case kAbs: return "fabs($a)";
    case kSign: return "$a > 0 ? ($T)(1) : $a < 0 ? ($T)(-1) : $a != $a ? $a : ($T)(0)";
    case kAdd: return "$a + $b";
    case kSub: return "$a - $b";
    case kMul: return "$a * $b";
    case kDiv: return "$a / $b";
    case kRem: return "fmod($a, $b)";
    case kMin: return "($b != $b) | ($b < $a) ? $b : $a";
    case kMax: return "($b != $b) | ($b > $a) ? $b : $a";
    case kPow: return "pow($a, $b)";
    case kIsNan: return "$a != $a";
    case kRound: return "rint($a)";
    case kSigmoid: return "1 / (1 + exp(-$a))";
    // Neither form cancels in the negative tail.
    case kGelu: return "$a * 0.5$f * erfc($a * -0.70710678118654752$f)";
    case kGeluTanh:
      return "$a / (1 + exp(-1.5957691216057307$f * ($a + 0.044715$f * $a * $a * $a)))";
    // clang-format on
    default:  // The others have OpenCL's names.
      return absl::StrCat(Name(op), "($a)");
  }
}

// Signed overflow is undefined, so arithmetic is unsigned and its low bits are read again.
std::string Wrapped(std::string_view bits) { return absl::StrCat("as_$T(($U)(", bits, "))"); }

std::string IntegerPattern(ScalarOp op, bool is_signed) {
  std::string negated = Wrapped("-($W)$a");
  const std::string power = Wrapped("scalar_power($a, $b)");
  switch (op) {
      // clang-format off
    case kNeg: return negated;
    case kAbs: return is_signed ? absl::StrCat("$a < 0 ? ", negated, " : $a") : "$a";
    case kSign: return is_signed ? "($a > 0) - ($a < 0)" : "$a != 0";
    case kAdd: return Wrapped("($W)$a + ($W)$b");
    case kSub: return Wrapped("($W)$a - ($W)$b");
    case kMul: return Wrapped("($W)$a * ($W)$b");
    case kDiv:
      return is_signed ? absl::StrCat("$b == 0 ? 0 : $b == -1 ? ", negated, " : $a / $b")
                       : "$b == 0 ? 0 : $a / $b";
    case kRem: return is_signed ? "$b == 0 || $b == -1 ? 0 : $a % $b" : "$b == 0 ? 0 : $a % $b";
    case kPow: return is_signed ? "$b < 0 && $a != 1 && $a != -1 ? 0 : " + power : power;
    case kMin: return "$b < $a ? $b : $a";
    case kMax: return "$b > $a ? $b : $a";
    case kNot: return "~$a";
    case kAnd: return "$a & $b";
    case kOr: return "$a | $b";
    case kXor: return "$a ^ $b";
    case kShiftLeft: return "($U)$b < $N ? " + Wrapped("($W)$a << $b") + " : 0";
    case kShiftRight:
      return is_signed ? "$a >> (($U)$b < $N ? $b : $N - 1)" : "$b < $N ? $a >> $b : 0";
    // clang-format on
    default:
      LOG(FATAL) << Name(op) << " does not take integers";
  }
}

// A bool is 0 or 1, but in a vector 0 or -1. These suit both.
std::string BoolPattern(ScalarOp op) {
  switch (op) {
      // clang-format off
    case kMin: case kAnd: return "$a & $b";
    case kMax: case kOr: return "$a | $b";
    case kXor: return "$a ^ $b";
    case kNot: return "!$a";
    case kLess: return "(!$a) & $b";
    case kLessEqual: return "(!$a) | $b";
    // clang-format on
    default:
      LOG(FATAL) << Name(op) << " does not take bools";
  }
}

// A driver may give any number for NaN in its own saturating conversions.
std::string FloatToIntegerPattern(DType to) {
  const std::string largest = IsSignedInteger(to) ? "($T)(($U)-1 >> 1)" : std::string("($T)-1");
  const int digits = BitWidth(to) - (IsSignedInteger(to) ? 1 : 0);
  const std::string limit = absl::StrCat("0x1p", digits, "f");
  const std::string rest = IsSignedInteger(to) ? absl::StrCat("$a != $a ? 0 : $a <= -", limit,
                                                              " ? -", largest, " - 1 : ($T)$a")
                                               : "$a > 0 ? ($T)$a : 0";
  return absl::StrCat("$a >= ", limit, " ? ", largest, " : ", rest);
}

// A narrow float is left for the caller to round.
std::string CastPattern(DType from, DType to, int width) {
  if (from == to) return "$a";
  if (IsCompact(from) || IsCompact(to)) {
    const CompactFormat format = FormatOf(std::max(from, to));
    return absl::StrFormat("scalar_%s($a, %d, %d, %du, %d, %d)",
                           IsCompact(to) ? "encode" : "decode", static_cast<int>(format.kind),
                           format.bits, format.largest, format.fraction_bits, format.bias);
  }
  if (to == DType::kBool) return "$a != 0";
  if (width > 1) return "$a ? ($T)(1) : ($T)(0)";  // From bool, the one cast that is left.
  if (IsInteger(to)) return IsFloat(from) ? FloatToIntegerPattern(to) : Wrapped("$a");
  if (!IsNarrowFloat(to) || from == DType::kF32 || BitWidth(from) <= 16) return "($T)$a";
  if (from == DType::kF64) return "scalar_odd_of_double($a)";
  return IsSignedInteger(from) ? "scalar_odd_of_long($a)" : "scalar_odd_of_ulong($a)";
}

// `from` is the type of the first operand.
std::string Pattern(ScalarOp op, DType from, DType to, int width) {
  if (op == kCast) return CastPattern(from, to, width);
  if (op == kBitcast) return "as_$T($a)";
  if (op == kSelect) return "$a ? $b : $c";
  if (op == kEqual) return "$a == $b";
  if (from == DType::kBool) return BoolPattern(op);
  if (op == kLess) return "$a < $b";
  if (op == kLessEqual) return "$a <= $b";
  return IsFloat(from) ? FloatPattern(op) : IntegerPattern(op, IsSignedInteger(from));
}

std::string Register(int index) { return absl::StrCat("r", index); }

std::string PrintInstruction(const ScalarInstruction& instruction, DType from, int width) {
  const auto& [op, to, args] = instruction;
  std::string pattern = Pattern(op, from, to, width);
  if (IsNarrowFloat(to) && op != kSelect)
    pattern = absl::StrCat("scalar_to_", to, "(", pattern, ")");
  const std::string type = ValueType(to, width);
  return absl::StrReplaceAll(pattern, {{"$a", Register(args[0])},
                                       {"$b", Register(args[1])},
                                       {"$c", Register(args[2])},
                                       {"$T", type},
                                       {"$U", IsSignedInteger(to) ? "u" + type : type},
                                       {"$W", BitWidth(to) == 64 ? "ulong" : "uint"},
                                       {"$N", absl::StrCat(BitWidth(to))},
                                       {"$f", to == DType::kF64 ? "" : "f"}});
}

std::vector<DType> RegisterTypes(const ScalarProgram& program, absl::Span<const DType> inputs) {
  std::vector<DType> types(inputs.begin(), inputs.end());
  for (const ScalarInstruction& instruction : program.code) types.push_back(instruction.type);
  return types;
}

// f32 and bool share a lane width, which spares every conversion between masks.
bool HasVectorForm(const ScalarProgram& program, absl::Span<const DType> types) {
  const auto fits = [](DType type) { return type == DType::kF32 || type == DType::kBool; };
  return std::ranges::all_of(program.code, [&](const ScalarInstruction& instruction) {
    const DType from = types[instruction.args[0]];
    const bool is_copy = instruction.op == kCast && from == instruction.type;
    return (is_copy && !IsNarrowFloat(from)) || (fits(from) && fits(instruction.type));
  });
}

std::string PrintHead(std::string_view name, absl::Span<const DType> inputs, DType result,
                      int width) {
  std::vector<std::string> parameters;
  for (const DType type : inputs) {
    parameters.push_back(absl::StrCat(ValueType(type, width), " x", parameters.size()));
  }
  return absl::StrCat("static inline __attribute__((always_inline)) ", ValueType(result, width),
                      " ", name, "(", absl::StrJoin(parameters, ", "), ") {\n");
}

std::string PrintBody(const ScalarProgram& program, absl::Span<const DType> types, int width) {
  const auto is_mask = [&](DType type) { return width > 1 && type == DType::kBool; };
  // Each instruction rounds its own result.
  std::string text = "#pragma OPENCL FP_CONTRACT OFF\n";
  for (int i = 0; i < std::ssize(types); ++i) {
    std::string value;
    if (i >= program.input_count) {
      const ScalarInstruction& instruction = program.code[i - program.input_count];
      value = PrintInstruction(instruction, types[instruction.args[0]], width);
    } else {
      value = absl::Substitute(is_mask(types[i]) ? "-convert_int$1(x$0)" : "x$0", i, width);
    }
    absl::StrAppend(&text, "  const ", ValueType(is_mask(types[i]) ? DType::kI32 : types[i], width),
                    " ", Register(i), " = ", value, ";\n");
  }
  const std::string last = Register(static_cast<int>(types.size()) - 1);
  absl::SubstituteAndAppend(
      &text, is_mask(types.back()) ? "  return convert_uchar$1(-$0);\n}\n" : "  return $0;\n}\n",
      last, width);
  return text;
}

// A body that calls the scalar function `callee` for each lane.
std::string PrintLaneLoop(std::string_view callee, absl::Span<const DType> inputs, DType result,
                          int width) {
  std::string text = absl::Substitute("  $0 y[$1];\n", ValueType(result), width);
  std::vector<std::string> arguments;
  for (const DType type : inputs) {
    absl::SubstituteAndAppend(&text, "  $0 lanes$1[$2];\n  vstore$2(x$1, 0, lanes$1);\n",
                              ValueType(type), arguments.size(), width);
    arguments.push_back(absl::Substitute("lanes$0[i]", arguments.size()));
  }
  absl::SubstituteAndAppend(&text,
                            "  for (int i = 0; i < $0; ++i) y[i] = $1($2);\n"
                            "  return vload$0(0, y);\n}\n",
                            width, callee, absl::StrJoin(arguments, ", "));
  return text;
}

}  // namespace

std::string ValueType(DType dtype, int width) {
  // In the order of DType.
  static constexpr std::array kNames = {"float", "double", "float", "float", "char",
                                        "short", "int",    "long",  "uchar", "ushort",
                                        "uint",  "ulong",  "uchar"};
  const std::string name = IsCompact(dtype) ? "uchar" : kNames[static_cast<size_t>(dtype)];
  return width == 1 ? name : absl::StrCat(name, width);
}

bool UsesDoubles(const ScalarProgram& program, absl::Span<const DType> inputs) {
  return std::ranges::count(RegisterTypes(program, inputs), DType::kF64) > 0;
}

std::string PrintFunction(std::string_view name, const ScalarProgram& program,
                          absl::Span<const DType> inputs, int width) {
  const std::vector<DType> types = RegisterTypes(program, inputs);
  const std::string head = PrintHead(name, inputs, types.back(), width);
  if (width > 1 && !HasVectorForm(program, types)) {
    const std::string callee = absl::StrCat("scalar_lane_of_", name);
    return absl::StrCat(PrintFunction(callee, program, inputs), head,
                        PrintLaneLoop(callee, inputs, types.back(), width));
  }
  const std::string body = PrintBody(program, types, width);
  return absl::StrCat(
      UsesDoubles(program, inputs) ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
      absl::StrContains(body, "scalar_") ? KernelSources().at("scalar.cl") : "", head, body);
}

}  // namespace thimble::opencl
