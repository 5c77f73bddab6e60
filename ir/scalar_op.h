// Elementwise functions, and straight-line programs of them. This header depends on the standard
// library alone, so kernels may include it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/dtype.h"

namespace thimble {

// Every op is total: none traps. Operands share one type, except the condition of kSelect.
// Integer arithmetic wraps around.
enum class ScalarOp : uint8_t {
  // Any type to any type. A float becomes an integer by truncation, saturating, with NaN as 0; an
  // integer narrows by wrapping; anything but zero becomes true. A compact type is cast only to and
  // from f32, and no other op but kSelect takes it.
  kCast,
  // f32 to i32 and f64 to i64, or back, with the same bits. A signalling NaN may come out quiet.
  kBitcast,

  // Floats and integers.
  kNeg,
  kAbs,
  kSign,  // -1, 0 or 1; NaN stays NaN.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate, and x / 0 is 0.
  kRem,  // Has the sign of the dividend, as fmod does. For integers, x % 0 is 0.
  kPow,  // An integer to a negative power is 0, unless it is 1 or -1.

  // Any type. A NaN operand makes kMin and kMax NaN, and the comparisons false.
  kMin,
  kMax,
  kEqual,
  kLess,
  kLessEqual,
  kSelect,  // (bool condition, if true, if false)

  // Integers, bit by bit, and bool.
  kNot,
  kAnd,
  kOr,
  kXor,

  // Integers. The count is read as unsigned; one of the width or more shifts every bit out.
  kShiftLeft,
  kShiftRight,  // Keeps the sign of a signed operand.

  // Floats.
  kIsNan,
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kGelu,      // x/2 * (1 + erf(x / sqrt(2)))
  kGeluTanh,  // x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3)))
};
inline constexpr int kScalarOpCount = static_cast<int>(ScalarOp::kGeluTanh) + 1;

std::string_view Name(ScalarOp op);
std::optional<ScalarOp> ParseScalarOp(std::string_view name);
int Arity(ScalarOp op);

// The type that `op` gives for these operands, or nothing if it does not take them. For kCast,
// which can give any type, it is the operand's.
std::optional<DType> ResultType(ScalarOp op, std::span<const DType> operands);

// Backends size their register files by these, so no program may be larger.
inline constexpr int kMaxScalarInputs = 12;
inline constexpr int kMaxScalarInstructions = 32;

struct ScalarInstruction {
  ScalarOp op;
  DType type;                    // Of the result.
  std::array<int, 3> args = {};  // Registers. Those past Arity(op) are 0.

  friend bool operator==(const ScalarInstruction&, const ScalarInstruction&) = default;
};

// Registers 0 to input_count - 1 hold the inputs, and instruction i writes register
// input_count + i. There is at least one instruction, and the last gives the result.
struct ScalarProgram {
  int input_count = 0;
  std::vector<ScalarInstruction> code;

  // The program `op($0, $1, ...)`.
  static ScalarProgram Of(ScalarOp op, DType result);

  friend bool operator==(const ScalarProgram&, const ScalarProgram&) = default;
};

}  // namespace thimble
