// The elementwise function for each op and type.
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/lane_ops.h"
#include "ir/compact.h"

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/elementwise.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/float_ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

// Operands are disjoint or identical, so no iteration depends on another. Without being told, the
// compiler would take the scalar path whenever a result is written in place. Loops that call the C
// library have no vector form, and that is no fault.
#pragma clang diagnostic ignored "-Wpass-failed"
#undef THIMBLE_VECTORIZE
#define THIMBLE_VECTORIZE \
  _Pragma("clang loop vectorize(assume_safety) interleave_count(1) unroll(disable)")

template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

constexpr bool IsUnary(ScalarOp op) {
  return op <= ScalarOp::kSign || op == ScalarOp::kNot || op >= ScalarOp::kIsNan;
}

// Whether signed and unsigned operands give the same bits, and so can share one function.
constexpr bool IgnoresSign(ScalarOp op) {
  using enum ScalarOp;
  return op == kNeg || op == kAdd || op == kSub || op == kMul || op == kEqual ||
         (op >= kNot && op <= kShiftLeft);
}

template <ScalarOp kOp, typename T>
void Sweep(const void* a, const void* b, const void*, void* out, int64_t count) {
  const auto* x = static_cast<const T*>(a);
  const auto* y = static_cast<const T*>(IsUnary(kOp) ? a : b);
  auto* result = static_cast<decltype(ApplyToLanes<kOp>(*x, *y))*>(out);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) result[i] = ApplyToLanes<kOp>(x[i], y[i]);
}

template <typename From, typename To>
void SweepCast(const void* a, const void*, const void*, void* out, int64_t count) {
  const auto* x = static_cast<const From*>(a);
  auto* result = static_cast<Stored<To>*>(out);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) result[i] = ConvertLane<To>(x[i]);
}

// SSE2 has no instructions for these, and Highway's stand-ins do not round to nearest.
#if HWY_TARGET != HWY_SSE2
constexpr hn::Rebind<hwy::float16_t, Floats> kHalves;

template <>
void SweepCast<Float16, float>(const void* a, const void*, const void*, void* out, int64_t count) {
  const auto* x = static_cast<const Float16*>(a);
  auto* result = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto halves = hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(x + i));
    hn::StoreU(hn::PromoteTo(kFloats, halves), kFloats, result + i);
  }
  for (; i < count; ++i) result[i] = Widen(x[i]);
}

template <>
void SweepCast<float, Float16>(const void* a, const void*, const void*, void* out, int64_t count) {
  const auto* x = static_cast<const float*>(a);
  auto* result = static_cast<Float16*>(out);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kHalves, hn::LoadU(kFloats, x + i)), kHalves,
               reinterpret_cast<hwy::float16_t*>(result + i));
  }
  for (; i < count; ++i) result[i] = NarrowFloat<Float16>(x[i]);
}
#endif

void SweepLogicalNot(const void* a, const void*, const void*, void* out, int64_t count) {
  const auto* x = static_cast<const uint8_t*>(a);
  auto* result = static_cast<uint8_t*>(out);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) result[i] = static_cast<uint8_t>(x[i] == 0);
}

template <size_t kBytes>
void SweepSelect(const void* a, const void* b, const void* c, void* out, int64_t count) {
  using Bits = hwy::UnsignedFromSize<kBytes>;
  const auto* condition = static_cast<const uint8_t*>(a);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) {
    Bits if_true = 0;
    Bits if_false = 0;
    hwy::CopyBytes<kBytes>(static_cast<const Bits*>(b) + i, &if_true);
    hwy::CopyBytes<kBytes>(static_cast<const Bits*>(c) + i, &if_false);
    const Bits chosen = condition[i] != 0 ? if_true : if_false;
    hwy::CopyBytes<kBytes>(&chosen, static_cast<Bits*>(out) + i);
  }
}

template <size_t kBytes>
void SweepBitcast(const void* a, const void*, const void*, void* out, int64_t count) {
  std::memmove(out, a, count * kBytes);
}

template <ScalarOp kOp, typename T>
constexpr ElementwiseFn Function() {
  using enum ScalarOp;
  constexpr bool kOnBits = kOp >= kNot && kOp <= kShiftRight;
  constexpr bool kApplies =
      std::is_floating_point_v<T> ? !kOnBits : std::is_integral_v<T> && kOp < kIsNan;
  if constexpr (kOp == kSelect) {
    return SweepSelect<sizeof(T)>;
  } else if constexpr (kOp == kBitcast) {
    return SweepBitcast<sizeof(T)>;
  } else if constexpr (kOp == kCast || !kApplies) {
    return nullptr;
  } else if constexpr (std::is_same_v<T, bool>) {
    return kOp == kNot ? SweepLogicalNot : Function<kOp, uint8_t>();
  } else if constexpr (std::is_same_v<T, float> && HasVectorForm(kOp)) {
    return SweepFloats<kOp>;
  } else if constexpr (std::is_integral_v<T> && IgnoresSign(kOp)) {
    return Sweep<kOp, std::make_unsigned_t<T>>;
  } else {
    return Sweep<kOp, T>;
  }
}

template <typename T, size_t... kOps>
constexpr auto FunctionsOn(std::index_sequence<kOps...>) {
  return std::array{Function<static_cast<ScalarOp>(kOps), T>()...};
}

template <typename From, typename To>
constexpr ElementwiseFn CastFunction() {
  if constexpr (std::is_same_v<From, To> && std::is_class_v<To>) {
    return SweepCast<uint16_t, uint16_t>;
  } else if constexpr (std::is_integral_v<Stored<From>> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return SweepCast<Stored<From>, std::make_unsigned_t<To>>;
  } else {
    return SweepCast<Stored<From>, To>;
  }
}

template <DType kType>
void SweepDecode(const void* a, const void*, const void*, void* out, int64_t count) {
  constexpr CompactFormat kFormat = FormatOf(kType);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) {
    static_cast<float*>(out)[i] = DecodeCompact(kFormat, static_cast<const uint8_t*>(a)[i]);
  }
}

template <DType kType>
void SweepEncode(const void* a, const void*, const void*, void* out, int64_t count) {
  constexpr CompactFormat kFormat = FormatOf(kType);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) {
    static_cast<uint8_t*>(out)[i] = EncodeCompact(kFormat, static_cast<const float*>(a)[i]);
  }
}

constexpr size_t kFirstCompact = static_cast<size_t>(DType::kBool) + 1;

template <size_t... kTypes>
constexpr auto CompactCasts(std::index_sequence<kTypes...>) {
  return std::array{std::pair<ElementwiseFn, ElementwiseFn>{
      SweepDecode<DType{kFirstCompact + kTypes}>, SweepEncode<DType{kFirstCompact + kTypes}>}...};
}

ElementwiseFn FindCompactCast(DType from, DType to) {
  static constexpr auto kCasts =
      CompactCasts(std::make_index_sequence<kDTypeCount - kFirstCompact>());
  const auto& [decode, encode] = kCasts[static_cast<size_t>(std::max(from, to)) - kFirstCompact];
  if (to == DType::kF32) return decode;
  return from == DType::kF32 ? encode : nullptr;
}

ElementwiseFn FindElementwise(ScalarOp op, DType operand, DType result) {
  if (op == ScalarOp::kCast && (IsCompact(operand) || IsCompact(result))) {
    return FindCompactCast(operand, result);
  }
  return VisitDType(operand, [&]<typename T>(std::type_identity<T>) {
    static constexpr auto kFunctions = FunctionsOn<T>(std::make_index_sequence<kScalarOpCount>());
    if (op != ScalarOp::kCast) return kFunctions[static_cast<size_t>(op)];
    return VisitDType(result,
                      []<typename To>(std::type_identity<To>) { return CastFunction<T, To>(); });
  });
}

template <typename T>
void AddScaled(const void* scale, const void* x, void* sum, int64_t count) {
  const T factor = *static_cast<const T*>(scale);
  auto* sums = static_cast<T*>(sum);
  THIMBLE_VECTORIZE
  for (int64_t i = 0; i < count; ++i) {
    sums[i] = ApplyToLanes<ScalarOp::kAdd>(
        sums[i], ApplyToLanes<ScalarOp::kMul>(factor, static_cast<const T*>(x)[i]));
  }
}

AddScaledFn FindAddScaled(DType type) {
  return VisitDType(type, []<typename T>(std::type_identity<T>) -> AddScaledFn {
    return AddScaled<
        std::conditional_t<std::is_same_v<T, double>, T, hwy::UnsignedFromSize<sizeof(T)>>>;
  });
}

void Register(KernelTable& table) {
  table.find_elementwise = FindElementwise;
  table.find_add_scaled = FindAddScaled;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kElementwiseRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
