// Symbolic sizes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace thimble {

// A value for each of some symbols.
using DimValues = std::map<std::string, int64_t, std::less<>>;

// Every symbol stands for a number from 0 to this.
inline constexpr int64_t kMaxSymbolValue = (int64_t{1} << 31) - 1;

// An integer expression over named symbols: a polynomial whose variables are symbols, floor
// quotients, minima and maxima. It is kept in a normal form, so `a == b` proves that the two are
// always equal, while `a != b` proves nothing. Arithmetic saturates at the limits of int64_t.
class Dim {
 public:
  // Numbers convert implicitly, so that shapes read `{batch, 3, 224, 224}`.
  Dim(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim Symbol(std::string_view name);

  // Reads what ToString wrote from the front of `text`, and removes it.
  static absl::StatusOr<Dim> Parse(std::string_view& text);

  bool is_static() const { return terms_ == nullptr; }
  // The number. Requires is_static().
  int64_t value() const;
  // The symbol's name if this is one bare symbol.
  std::optional<std::string_view> symbol() const;
  void CollectSymbols(std::set<std::string>& names) const;

  // Bounds that hold for every value of the symbols. They need not be tight.
  int64_t lower_bound() const;
  int64_t upper_bound() const;
  // Both, where the symbols that `least` and `most` name lie between those values.
  std::pair<int64_t, int64_t> BoundsWithin(const DimValues& least, const DimValues& most) const;

  // Replaces the symbols that `values` names. With all of them named, the result is static.
  Dim Substitute(const DimValues& values) const;
  // The same with expressions, all at once.
  Dim Replace(const std::map<std::string, Dim, std::less<>>& expressions) const;

  // Such as `2*batch*seq + min(seq, 512) - 1`. A name that is no identifier stands in quotes.
  std::string ToString() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  friend bool operator==(const Dim& a, const Dim& b);
  // Rounds toward negative infinity. A divisor of 0 gives 0, unless it cancels symbolically.
  friend Dim FloorDiv(const Dim& a, const Dim& b);
  friend Dim Min(const Dim& a, const Dim& b);
  friend Dim Max(const Dim& a, const Dim& b);

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Dim& dim) {
    sink.Append(dim.ToString());
  }
  template <typename H>
  friend H AbslHashValue(H state, const Dim& dim) {
    return dim.is_static() ? H::combine(std::move(state), dim.offset_)
                           : H::combine(std::move(state), dim.ToString());
  }

 private:
  struct Atom;
  struct Term;
  friend struct DimAlgebra;

  int64_t offset_;
  std::shared_ptr<const std::vector<Term>> terms_;  // Null, or sorted and not empty.
};

Dim FloorDiv(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
// Rounds toward positive infinity. Requires b > 0.
inline Dim CeilDiv(const Dim& a, const Dim& b) { return FloorDiv(a + b - 1, b); }

// True if `a <= b` for every value of the symbols. False proves nothing.
bool ProvablyAtMost(const Dim& a, const Dim& b);
// True if `a` and `b` differ for every value of the symbols. False proves nothing.
bool ProvablyDifferent(const Dim& a, const Dim& b);

}  // namespace thimble
