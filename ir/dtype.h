// Element types. This header depends on the standard library alone, so kernels may include it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace thimble {

enum class DType : uint8_t {
  kF32,
  kF64,
  kF16,
  kBF16,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kBool,  // One byte, 0 or 1.

  // The compact types, which ir/compact.h describes. They count as neither floats nor integers,
  // since they are only moved, selected, and cast to and from f32. In memory each element takes one
  // byte, whose low bits hold its code; in files, those of 4 and 2 bits share bytes.
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0,
  kF4E2M1,
  kI4,
  kU4,
  kI2,
  kU2,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::kU2) + 1;

// "f32", "i64", "bool" and so on.
std::string_view Name(DType type);
std::optional<DType> ParseDType(std::string_view name);

// Of an element in memory.
int BitWidth(DType type);
// The bytes that `count` densely stored elements take.
inline int64_t ByteSize(DType type, int64_t count = 1) { return (count * BitWidth(type) + 7) / 8; }

constexpr bool IsFloat(DType type) { return type <= DType::kBF16; }
constexpr bool IsNarrowFloat(DType type) { return type == DType::kF16 || type == DType::kBF16; }
constexpr bool IsSignedInteger(DType type) { return type >= DType::kI8 && type <= DType::kI64; }
constexpr bool IsInteger(DType type) { return type >= DType::kI8 && type <= DType::kU64; }
constexpr bool IsCompact(DType type) { return type > DType::kBool; }

// Storage for the 16-bit floats. Conversions to them round to nearest, ties to even.
struct Float16 {
  static Float16 From(double value);
  explicit operator float() const;
  uint16_t bits;
};
struct BFloat16 {
  static BFloat16 From(double value);
  explicit operator float() const;
  uint16_t bits;
};

// Returns `visit(std::type_identity<T>{})` for the C++ type T that stores `type`. For a compact
// type that is uint8_t, which holds the code and not the value.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType type, Visitor&& visit) {
  switch (type) {
    case DType::kF32:
      return visit(std::type_identity<float>{});
    case DType::kF64:
      return visit(std::type_identity<double>{});
    case DType::kF16:
      return visit(std::type_identity<Float16>{});
    case DType::kBF16:
      return visit(std::type_identity<BFloat16>{});
    case DType::kI8:
      return visit(std::type_identity<int8_t>{});
    case DType::kI16:
      return visit(std::type_identity<int16_t>{});
    case DType::kI32:
      return visit(std::type_identity<int32_t>{});
    case DType::kI64:
      return visit(std::type_identity<int64_t>{});
    case DType::kU16:
      return visit(std::type_identity<uint16_t>{});
    case DType::kU32:
      return visit(std::type_identity<uint32_t>{});
    case DType::kU64:
      return visit(std::type_identity<uint64_t>{});
    case DType::kBool:
      return visit(std::type_identity<bool>{});
    default:
      return visit(std::type_identity<uint8_t>{});
  }
}

// The element type that the C++ type T stores. Any other T does not compile.
template <typename T>
consteval DType DTypeOf() {
  for (int i = 0; i <= static_cast<int>(DType::kBool); ++i) {
    const auto type = static_cast<DType>(i);
    const auto stores = []<typename U>(std::type_identity<U>) {
      return std::is_same_v<std::remove_const_t<T>, U>;
    };
    if (VisitDType(type, stores)) return type;
  }
  __builtin_unreachable();
}

template <typename Sink>
void AbslStringify(Sink& sink, DType type) {
  sink.Append(Name(type));
}

}  // namespace thimble
