#include "ir/dim.h"

#include <algorithm>
#include <compare>
#include <iterator>
#include <limits>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/quote.h"

namespace thimble {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

int64_t Saturate(__int128 x) {
  return static_cast<int64_t>(std::clamp<__int128>(x, kLowest, kHighest));
}
int64_t Plus(int64_t a, int64_t b) { return Saturate(__int128{a} + b); }
int64_t Times(int64_t a, int64_t b) { return Saturate(__int128{a} * b); }
int64_t Quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  const __int128 q = __int128{a} / b;
  return Saturate(q * b != a && (a < 0) != (b < 0) ? q - 1 : q);
}

// A bound at either limit of int64_t means that there is none.
struct Interval {
  int64_t low, high;
};

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax(
      {Times(a.low, b.low), Times(a.low, b.high), Times(a.high, b.low), Times(a.high, b.high)});
  return {low, high};
}

Interval operator+(Interval a, Interval b) {
  return {a.low == kLowest || b.low == kLowest ? kLowest : Plus(a.low, b.low),
          a.high == kHighest || b.high == kHighest ? kHighest : Plus(a.high, b.high)};
}

}  // namespace

// A variable of the polynomial. Its text is its identity.
struct Dim::Atom {
  enum Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax };
  Kind kind;
  std::string text;
  Interval range;
  std::string name;  // Of a symbol.
  Dim a, b;          // Of the others.
};

struct Dim::Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;  // Sorted by text.
};

struct DimAlgebra {
  using Atom = Dim::Atom;
  using Term = Dim::Term;
  using AtomPtr = std::shared_ptr<const Atom>;

  static bool Before(const AtomPtr& a, const AtomPtr& b) { return a->text < b->text; }

  // Highest degree first, then by text: multiplying by a term keeps this order, as long division
  // requires.
  static std::strong_ordering Order(const Term& a, const Term& b) {
    if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
    for (size_t i = 0; i < a.factors.size(); ++i) {
      const auto order = a.factors[i]->text <=> b.factors[i]->text;
      if (std::is_neq(order)) return order;
    }
    return std::strong_ordering::equal;
  }

  // Every term, with a nonzero offset as the last.
  static std::vector<Term> Terms(const Dim& dim) {
    std::vector<Term> terms = dim.is_static() ? std::vector<Term>() : *dim.terms_;
    if (dim.offset_ != 0) terms.push_back({dim.offset_, {}});
    return terms;
  }

  static Dim Sum(std::vector<Term> terms) {
    std::ranges::sort(terms, [](const Term& a, const Term& b) { return std::is_lt(Order(a, b)); });
    Dim sum;
    std::vector<Term> merged;
    for (Term& term : terms) {
      if (term.factors.empty()) {
        sum.offset_ = Plus(sum.offset_, term.coefficient);
      } else if (!merged.empty() && std::is_eq(Order(merged.back(), term))) {
        merged.back().coefficient = Plus(merged.back().coefficient, term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    if (!merged.empty()) sum.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
    return sum;
  }

  static Dim Of(Atom atom) { return Sum({{1, {std::make_shared<Atom>(std::move(atom))}}}); }

  static Dim Call(Atom::Kind kind, std::string_view name, Dim a, Dim b, Interval range) {
    if (range.low == range.high) return range.low;
    if (kind != Atom::kFloorDiv && a.ToString() < b.ToString()) std::swap(a, b);
    return Of({.kind = kind,
               .text = absl::StrCat(name, "(", a, ", ", b, ")"),
               .range = range,
               .a = a,
               .b = b});
  }

  // The atom, if `dim` is one atom plus an offset.
  static const Atom* SoleAtom(const Dim& dim) {
    if (dim.is_static() || dim.terms_->size() != 1) return nullptr;
    const Term& term = dim.terms_->front();
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
  }

  static Interval Range(const Dim& dim) {
    Interval sum = {dim.offset_, dim.offset_};
    if (dim.is_static()) return sum;
    for (const Term& term : *dim.terms_) {
      Interval product = {term.coefficient, term.coefficient};
      for (const AtomPtr& factor : term.factors) product = product * factor->range;
      sum = sum + product;
    }
    return sum;
  }

  static Interval Range(const Dim& dim, const DimValues& least, const DimValues& most) {
    Interval sum = {dim.offset_, dim.offset_};
    if (dim.is_static()) return sum;
    for (const Term& term : *dim.terms_) {
      Interval product = {term.coefficient, term.coefficient};
      for (const AtomPtr& factor : term.factors) product = product * Range(*factor, least, most);
      sum = sum + product;
    }
    return sum;
  }

  static Interval Range(const Atom& atom, const DimValues& least, const DimValues& most) {
    if (atom.kind == Atom::kSymbol) {
      const auto low = least.find(atom.name);
      const auto high = most.find(atom.name);
      return {low != least.end() ? low->second : atom.range.low,
              high != most.end() ? high->second : atom.range.high};
    }
    const Interval a = Range(atom.a, least, most);
    const Interval b = Range(atom.b, least, most);
    if (atom.kind == Atom::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (atom.kind == Atom::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (a.low == kLowest || a.high == kHighest) return atom.range;
    if (b.low <= 0 && b.high >= 0) {
      const int64_t magnitude = std::max(a.high, -a.low);
      return {a.low >= 0 && b.low == 0 ? 0 : -magnitude, b.low == b.high ? 0 : magnitude};
    }
    const auto [low, high] = std::minmax({Quotient(a.low, b.low), Quotient(a.low, b.high),
                                          Quotient(a.high, b.low), Quotient(a.high, b.high)});
    return {low, high};
  }

  // Beyond intervals, this uses min(a, b) <= a and max(a, b) >= a, `depth` times at most.
  static bool NeverNegative(const Dim& dim, int depth) {
    if (Range(dim).low >= 0) return true;
    if (dim.is_static() || depth == 0) return false;
    for (const Term& term : *dim.terms_) {
      const Atom& atom = *term.factors[0];
      if (term.factors.size() != 1 || (atom.kind != Atom::kMin && atom.kind != Atom::kMax))
        continue;
      const Dim rest = dim - Sum({term});
      const bool by_a = NeverNegative(rest + atom.a * term.coefficient, depth - 1);
      const bool either_suffices = (atom.kind == Atom::kMax) == (term.coefficient > 0);
      if (by_a == either_suffices) return by_a;
      return NeverNegative(rest + atom.b * term.coefficient, depth - 1);
    }
    return false;
  }

  static std::optional<Dim> DivideExactly(Dim rest, const Dim& divisor) {
    const Term lead = Terms(divisor).front();
    Dim quotient;
    // Saturated coefficients may never cancel, so the number of steps is bounded.
    for (int step = 0; step < 64 && rest != 0; ++step) {
      const Term top = Terms(rest).front();
      Term part = {Quotient(top.coefficient, lead.coefficient), {}};
      if (Times(part.coefficient, lead.coefficient) != top.coefficient ||
          !std::ranges::includes(top.factors, lead.factors, Before)) {
        return std::nullopt;
      }
      std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(part.factors),
                                  Before);
      quotient = quotient + Sum({part});
      rest = rest - Sum({part}) * divisor;
    }
    return rest == 0 ? std::optional(quotient) : std::nullopt;
  }

  // Moves whole multiples of the divisor out, and merges nested quotients, so that a chain of
  // strided windows stays one quotient deep.
  static Dim DivideByPositive(const Dim& a, int64_t divisor) {
    std::vector<Term> whole;
    std::vector<Term> parts;
    for (const Term& term : Terms(a)) {
      const int64_t remainder = term.coefficient % divisor;
      whole.push_back({Quotient(term.coefficient, divisor), term.factors});
      parts.push_back({remainder < 0 ? remainder + divisor : remainder, term.factors});
    }
    const Dim rest = Sum(std::move(parts));
    const Atom* inner = SoleAtom(rest);
    if (inner != nullptr && inner->kind == Atom::kFloorDiv && inner->b.is_static()) {
      return Sum(std::move(whole)) +
             FloorDiv(inner->a + inner->b * rest.offset_, inner->b * divisor);
    }
    const auto divide = [&](int64_t bound) {
      return bound == kLowest || bound == kHighest ? bound : Quotient(bound, divisor);
    };
    const Interval range = Range(rest);
    return Sum(std::move(whole)) + Call(Atom::kFloorDiv, "floordiv", rest, divisor,
                                        {divide(range.low), divide(range.high)});
  }

  static Dim Divide(const Dim& a, const Dim& b) {
    if (a.is_static() && b.is_static()) return Quotient(a.offset_, b.offset_);
    if (b == 0) return 0;
    if (b.is_static()) {
      return b.offset_ > 0 ? DivideByPositive(a, b.offset_) : DivideByPositive(-a, (-b).offset_);
    }
    if (std::optional<Dim> quotient = DivideExactly(a, b)) return *quotient;
    const bool natural = a.lower_bound() >= 0 && b.lower_bound() >= 0;
    return Call(Atom::kFloorDiv, "floordiv", a, b,
                natural ? Interval{0, a.upper_bound()} : Interval{kLowest, kHighest});
  }

  static Dim Least(const Dim& a, const Dim& b) {
    return Call(
        Atom::kMin, "min", a, b,
        {std::min(a.lower_bound(), b.lower_bound()), std::min(a.upper_bound(), b.upper_bound())});
  }

  static Dim Most(const Dim& a, const Dim& b) {
    return Call(
        Atom::kMax, "max", a, b,
        {std::max(a.lower_bound(), b.lower_bound()), std::max(a.upper_bound(), b.upper_bound())});
  }

  template <typename Values>
  static Dim Substitute(const Dim& dim, const Values& values) {
    if (dim.is_static()) return dim;
    Dim sum = dim.offset_;
    for (const Term& term : *dim.terms_) {
      Dim product = term.coefficient;
      for (const auto& atom : term.factors) product = product * Substitute(*atom, values);
      sum = sum + product;
    }
    return sum;
  }

  template <typename Values>
  static Dim Substitute(const Atom& atom, const Values& values) {
    if (atom.kind == Atom::kSymbol) {
      const auto found = values.find(atom.name);
      return found == values.end() ? Of(atom) : Dim(found->second);
    }
    const Dim a = Substitute(atom.a, values);
    const Dim b = Substitute(atom.b, values);
    if (atom.kind == Atom::kFloorDiv) return FloorDiv(a, b);
    return atom.kind == Atom::kMin ? Min(a, b) : Max(a, b);
  }
};

Dim Dim::Symbol(std::string_view name) {
  return DimAlgebra::Of({.kind = Atom::kSymbol,
                         .text = QuoteUnlessIdentifier(name),
                         .range = {0, kMaxSymbolValue},
                         .name = std::string(name)});
}

int64_t Dim::value() const {
  CHECK(is_static()) << ToString();
  return offset_;
}

std::optional<std::string_view> Dim::symbol() const {
  const Atom* atom = DimAlgebra::SoleAtom(*this);
  if (atom == nullptr || offset_ != 0 || atom->kind != Atom::kSymbol) return std::nullopt;
  return atom->name;
}

void Dim::CollectSymbols(std::set<std::string>& names) const {
  if (is_static()) return;
  for (const Term& term : *terms_) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::kSymbol) names.insert(atom->name);
      atom->a.CollectSymbols(names);
      atom->b.CollectSymbols(names);
    }
  }
}

int64_t Dim::lower_bound() const { return DimAlgebra::Range(*this).low; }
int64_t Dim::upper_bound() const { return DimAlgebra::Range(*this).high; }

std::pair<int64_t, int64_t> Dim::BoundsWithin(const DimValues& least, const DimValues& most) const {
  const auto [low, high] = DimAlgebra::Range(*this, least, most);
  return {low, high};
}

Dim Dim::Substitute(const DimValues& values) const { return DimAlgebra::Substitute(*this, values); }

Dim Dim::Replace(const std::map<std::string, Dim, std::less<>>& expressions) const {
  return DimAlgebra::Substitute(*this, expressions);
}

std::string Dim::ToString() const {
  if (is_static()) return absl::StrCat(offset_);
  std::string text;
  for (const Term& term : DimAlgebra::Terms(*this)) {
    // The lowest number keeps its sign, since Parse could not read its magnitude.
    const bool negative = term.coefficient < 0 && term.coefficient != kLowest;
    if (!text.empty()) {
      text += negative ? " - " : " + ";
    } else if (negative) {
      text += "-";
    }
    const int64_t magnitude = negative ? -term.coefficient : term.coefficient;
    const bool show_number = magnitude != 1 || term.factors.empty();
    if (show_number) absl::StrAppend(&text, magnitude);
    for (size_t i = 0; i < term.factors.size(); ++i) {
      absl::StrAppend(&text, show_number || i > 0 ? "*" : "", term.factors[i]->text);
    }
  }
  return text;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static()) {
    Dim sum = a.is_static() ? b : a;
    sum.offset_ = Plus(a.offset_, b.offset_);
    return sum;
  }
  auto terms = DimAlgebra::Terms(a);
  std::ranges::move(DimAlgebra::Terms(b), std::back_inserter(terms));
  return DimAlgebra::Sum(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return Times(a.offset_, b.offset_);
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Dim::Term> terms;
  const auto right = DimAlgebra::Terms(b);
  for (const Dim::Term& x : DimAlgebra::Terms(a)) {
    for (const Dim::Term& y : right) {
      terms.push_back({Times(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors),
                         DimAlgebra::Before);
    }
  }
  return DimAlgebra::Sum(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.offset_ != b.offset_ || a.is_static() != b.is_static()) return false;
  return a.terms_ == b.terms_ ||
         std::ranges::equal(*a.terms_, *b.terms_, [](const Dim::Term& x, const Dim::Term& y) {
           return x.coefficient == y.coefficient && std::is_eq(DimAlgebra::Order(x, y));
         });
}

Dim FloorDiv(const Dim& a, const Dim& b) { return DimAlgebra::Divide(a, b); }

Dim Min(const Dim& a, const Dim& b) {
  if (ProvablyAtMost(a, b)) return a;
  return ProvablyAtMost(b, a) ? b : DimAlgebra::Least(a, b);
}

Dim Max(const Dim& a, const Dim& b) {
  if (ProvablyAtMost(a, b)) return b;
  return ProvablyAtMost(b, a) ? a : DimAlgebra::Most(a, b);
}

bool ProvablyAtMost(const Dim& a, const Dim& b) {
  if (a.upper_bound() <= b.lower_bound()) return true;
  // Each level doubles the work. Four resolve a slice that is clamped at both ends.
  constexpr int kDepth = 4;
  return !(a.is_static() && b.is_static()) && DimAlgebra::NeverNegative(b - a, kDepth);
}

bool ProvablyDifferent(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return a != b;
  return ProvablyAtMost(a + 1, b) || ProvablyAtMost(b + 1, a);
}

}  // namespace thimble
