#include "ir/onnx/einsum.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/onnx/idioms.h"
#include "ir/status.h"

namespace thimble {
namespace {

// One character for each axis: a letter, or for an axis under an ellipsis its distance from the
// ellipsis's end, which no letter can be.
using Labels = std::string;
using Sizes = std::map<char, Dim>;

struct Term {
  ValueId value;
  Labels labels;
};

bool Contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels EllipsisLabels(int count) {
  Labels labels;
  for (int distance = count; distance > 0; --distance) labels += static_cast<char>(distance);
  return labels;
}

// `text` has a single dot for an ellipsis, which stands for `ellipsis_rank` axes.
absl::StatusOr<Labels> ParseLabels(std::string_view text, int ellipsis_rank) {
  if (std::ranges::count(text, '.') > 1 ||
      !std::ranges::all_of(text, [](char c) { return c == '.' || absl::ascii_isalpha(c); })) {
    return Invalid("a term of the equation must be letters and at most one ellipsis");
  }
  return absl::StrReplaceAll(text, {{".", EllipsisLabels(ellipsis_rank)}});
}

Shape SizesOf(const Labels& labels, const Sizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

ValueId Arrange(Builder& b, const Term& term, const Labels& order) {
  Ints perm;
  for (const char label : order) perm.push_back(static_cast<int64_t>(term.labels.find(label)));
  return b.Transpose(term.value, std::move(perm));
}

// Takes the diagonal for a label that repeats, and drops the axes of size 1 that broadcast.
Term Normalize(Builder& b, const Term& term, const Sizes& sizes) {
  const Shape& shape = b.shape(term.value);
  Labels kept;
  Labels distinct;
  for (size_t i = 0; i < shape.size(); ++i) {
    const char label = term.labels[i];
    if (shape[i] == 1 && sizes.at(label) != 1) continue;
    kept += label;
    if (!Contains(distinct, label)) distinct += label;
  }
  const ValueId value = b.Reshape(term.value, SizesOf(kept, sizes));
  if (distinct == kept) return {value, kept};
  std::vector<ValueId> indices;
  for (const char label : kept) {
    indices.push_back(IotaAt(b, sizes.at(label), static_cast<int64_t>(distinct.find(label)),
                             static_cast<int>(distinct.size())));
  }
  return {b.Gather(value, std::move(indices), 0), distinct};
}

// Sums over the labels that are not `needed`.
Term SumOut(Builder& b, const Term& term, const Labels& needed, const Sizes& sizes) {
  Ints axes;
  Labels kept;
  for (int64_t i = 0; i < std::ssize(term.labels); ++i) {
    if (Contains(needed, term.labels[i])) {
      kept += term.labels[i];
    } else {
      axes.push_back(i);
    }
  }
  if (axes.empty()) return term;
  return {b.Reshape(b.Reduce("sum", term.value, axes), SizesOf(kept, sizes)), kept};
}

Term Contract(Builder& b, Term left, Term right, const Labels& needed, const Sizes& sizes) {
  left = SumOut(b, left, needed + right.labels, sizes);
  right = SumOut(b, right, needed + left.labels, sizes);
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const char label : left.labels) {
    (!Contains(right.labels, label) ? rows : Contains(needed, label) ? batch : inner) += label;
  }
  for (const char label : right.labels) {
    if (!Contains(left.labels, label)) columns += label;
  }
  const auto matrices = [&](const Term& term, const Labels& first, const Labels& second) {
    const Shape matrix = {ElementCount(SizesOf(first, sizes)),
                          ElementCount(SizesOf(second, sizes))};
    return b.Reshape(Arrange(b, term, batch + first + second),
                     JoinShapes({SizesOf(batch, sizes), matrix}));
  };
  const ValueId a = matrices(left, rows, inner);
  const ValueId product = b.MatMul(a, matrices(right, inner, columns));
  const Labels labels = batch + rows + columns;
  return {b.Reshape(product, SizesOf(labels, sizes)), labels};
}

// The labels of the result: those of `text`, or else the ellipsis and the letters that stand once.
absl::StatusOr<Labels> ResultLabels(std::optional<std::string_view> text, const Labels& all,
                                    int ellipsis_rank) {
  if (!text) {
    Labels letters;
    for (const char label : all) {
      if (absl::ascii_isalpha(label) && std::ranges::count(all, label) == 1) letters += label;
    }
    std::ranges::sort(letters);
    return EllipsisLabels(ellipsis_rank) + letters;
  }
  ASSIGN_OR_RETURN(Labels labels, ParseLabels(*text, ellipsis_rank));
  for (const char label : labels) {
    if (!Contains(all, label) || std::ranges::count(labels, label) > 1) {
      return Invalid("the result's letters must be distinct, and each must stand in an operand");
    }
  }
  return labels;
}

}  // namespace

absl::StatusOr<ValueId> BuildEinsum(Builder& b, std::string_view equation,
                                    absl::Span<const ValueId> operands) {
  const std::string compact = absl::StrReplaceAll(equation, {{" ", ""}, {"...", "."}});
  const std::vector<std::string_view> sides = absl::StrSplit(compact, absl::MaxSplits("->", 1));
  const std::vector<std::string_view> texts = absl::StrSplit(sides[0], ',');
  if (texts.size() != operands.size()) {
    return Invalid("the equation '", equation, "' does not have ", operands.size(), " operands");
  }
  std::vector<Term> terms;
  Sizes sizes;
  Labels all;
  int ellipsis_rank = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Shape& shape = b.shape(operands[i]);
    const auto spare = static_cast<int>(std::ssize(shape) - std::ssize(texts[i]) + 1);
    ASSIGN_OR_RETURN(const Labels labels, ParseLabels(texts[i], spare));
    if (labels.size() != shape.size()) {
      return Invalid("the equation '", equation, "' does not fit ", b.type(operands[i]));
    }
    if (texts[i].find('.') != std::string_view::npos)
      ellipsis_rank = std::max(ellipsis_rank, spare);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& size = sizes.try_emplace(labels[axis], 1).first->second;
      size = b.BroadcastShapes({size}, {shape[axis]})[0];
    }
    terms.push_back({operands[i], labels});
    all += labels;
  }
  ASSIGN_OR_RETURN(
      const Labels result,
      ResultLabels(sides.size() > 1 ? std::optional(sides[1]) : std::nullopt, all, ellipsis_rank));
  Term sum = Normalize(b, terms[0], sizes);
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    sum = Contract(b, sum, Normalize(b, terms[i], sizes), needed, sizes);
  }
  return Arrange(b, SumOut(b, sum, result, sizes), result);
}

}  // namespace thimble
