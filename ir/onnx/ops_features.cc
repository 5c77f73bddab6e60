// Ops that prepare numeric features for a classical model.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

using enum ScalarOp;

// Each length and each distance of n-grams takes a few nodes.
constexpr int64_t kMaxGramKinds = 1024;

OnnxResult ArrayFeatureExtractor(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(ValueId x, c.Ranked(0, 1));
  x = b.ExpandRank(x, std::max(b.rank(x), 2));
  return b.Gather(x, {b.Reshape(c.In(1), {ElementCount(b.shape(c.In(1)))})}, b.rank(x) - 1);
}

OnnxResult Binarizer(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  const ValueId real = IsFloat(b.dtype(x)) ? x : b.Cast(x, DType::kF64);
  return b.Cast(b.Map(kLess, {b.ScalarLike(real, c.Float("threshold", 0)), real}), b.dtype(x));
}

// Equality, in which NaN matches NaN.
ValueId Matches(Builder& b, ValueId x, ValueId y) {
  const ValueId equal = b.Map(kEqual, {x, y});
  if (!IsFloat(b.dtype(x))) return equal;
  return b.Map(kOr, {equal, b.Map(kAnd, {b.Map(kIsNan, {x}), b.Map(kIsNan, {y})})});
}

ValueId IntegerVector(Builder& b, const Ints& values) {
  return b.Literal(Tensor::Of<int64_t>({std::ssize(values)}, values));
}

OnnxResult Imputer(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  const DType type = b.dtype(x);
  const ValueId missing = IsFloat(type) ? b.Scalar(type, c.Float("replaced_value_float", 0))
                                        : b.DimScalar(c.Int("replaced_value_int64", 0));
  const ValueId fill = IsFloat(type) ? VectorOf(b, c.FloatList("imputed_value_floats"), type)
                                     : IntegerVector(b, c.IntList("imputed_value_int64s"));
  const ValueId y = b.Select(Matches(b, x, b.Cast(missing, type)), b.Cast(fill, type), x);
  return b.Conform(y, b.shape(x));
}

// LabelEncoder's `keys` or `values`, in whichever attribute holds them.
OnnxResult LabelTable(OnnxCall& c, const std::string& name) {
  if (c.HasAttribute(name + "_int64s")) return IntegerVector(c.b, c.IntList(name + "_int64s"));
  if (c.HasAttribute(name + "_floats")) {
    return VectorOf(c.b, c.FloatList(name + "_floats"), DType::kF32);
  }
  ASSIGN_OR_RETURN(const Tensor table, c.TensorAttribute(name + "_tensor"));
  return c.b.Literal(table.Reshaped({table.size()}));
}

OnnxResult LabelEncoder(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const ValueId keys, LabelTable(c, "keys"));
  ASSIGN_OR_RETURN(const ValueId values, LabelTable(c, "values"));
  ValueId fallback = IsFloat(b.dtype(values))
                         ? b.Scalar(DType::kF32, c.Float("default_float", -0.0))
                         : b.DimScalar(c.Int("default_int64", -1));
  if (c.HasAttribute("default_tensor")) {
    ASSIGN_OR_RETURN(const Tensor given, c.TensorAttribute("default_tensor"));
    fallback = b.Literal(given);
  }
  const ValueId choices = b.Concat(
      {b.Cast(b.Reshape(fallback, {1}), b.dtype(values)), b.Conform(values, b.shape(keys))}, 0);
  const int rank = b.rank(x);
  // Of equal keys, the last counts.
  const ValueId numbers = Plus(b, b.Iota(ElementCount(b.shape(keys))), 1);
  const ValueId hits =
      b.Select(Matches(b, AlignAt(b, x, 0, rank + 1), keys), numbers, b.DimScalar(0));
  const ValueId choice = b.Map(kMax, {b.Reduce("max", hits, {rank}), b.DimScalar(0)});
  return b.Gather(choices, {b.Reshape(choice, b.shape(x))}, 0);
}

OnnxResult Normalizer(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(ValueId x, c.Ranked(0, 1, 2));
  const Ints row = {b.rank(x) - 1};
  x = b.Cast(x, DType::kF32);
  const std::string kind = c.Word("norm", {"MAX", "L1", "L2"});
  const ValueId norm = kind == "MAX"  ? b.Reduce("max", x, row)
                       : kind == "L1" ? b.Reduce("sum", b.Map(kAbs, {x}), row)
                                      : b.Map(kSqrt, {b.Reduce("sum", b.Mul(x, x), row)});
  return b.Div(x, b.Select(b.Cast(norm, DType::kBool), norm, b.ScalarLike(x, 1)));
}

OnnxResult Scaler(OnnxCall& c) {
  Builder& b = c.b;
  const DType type = b.dtype(c.In(0)) == DType::kF64 ? DType::kF64 : DType::kF32;
  const ValueId moved = b.Sub(b.Cast(c.In(0), type), VectorOf(b, c.FloatList("offset"), type));
  const ValueId y = b.Mul(moved, VectorOf(b, c.FloatList("scale"), type));
  return b.Cast(b.Conform(y, b.shape(c.In(0))), DType::kF32);
}

// How often each row of `x` holds each row of `grams`, with its words `distance` apart.
ValueId CountGrams(Builder& b, ValueId x, ValueId grams, int64_t size, int64_t distance) {
  if (!b.ok()) return kNoValue;
  const Shape& shape = b.shape(x);
  const Dim starts = Max(shape[1] - (size - 1) * distance, 0);
  const Dim& kinds = b.shape(grams)[0];
  ValueId found = b.Scalar(DType::kBool, 1);
  for (int64_t i = 0; i < size; ++i) {
    const ValueId words = b.SliceAxis(x, 1, Min(i * distance, shape[1]), starts);
    const ValueId wanted = b.SliceAxis(grams, 1, i, 1);
    found = b.Map(kAnd, {found, b.Map(kEqual, {b.Reshape(words, {shape[0], 1, starts}), wanted})});
  }
  return b.Reshape(b.Reduce("sum", b.Cast(found, DType::kF32), {2}), {shape[0], kinds});
}

OnnxResult TfIdfVectorizer(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId given, c.Ranked(0, 1, 2));
  const ValueId x = b.Cast(b.ExpandRank(given, 2), DType::kI64);
  const Ints pool = c.IntList("pool_int64s");
  const Ints places = c.IntList("ngram_indexes");
  Ints bounds = c.IntList("ngram_counts");
  bounds.push_back(std::ssize(pool));
  const int64_t skips = c.Int("max_skip_count");
  RETURN_IF_ERROR(b.status());
  if (places.empty() || std::ranges::min(places) < 0 || bounds[0] < 0 || skips < 0 ||
      !std::ranges::is_sorted(bounds)) {
    return Invalid("'ngram_counts', 'ngram_indexes' or 'max_skip_count' is out of range");
  }
  if (skips >= kMaxGramKinds / std::ssize(bounds)) {
    return Unsupported("more than ", kMaxGramKinds, " lengths times distances are not supported");
  }
  const Dim width = Dim(std::ranges::max(places)) + 1;
  const Dim& rows = b.shape(x)[0];
  const ValueId words = IntegerVector(b, pool);
  ValueId y = b.Broadcast(b.Scalar(DType::kF32, 0), {rows, width});
  for (int64_t size = 1, done = 0; size < std::ssize(bounds); ++size) {
    const int64_t kinds = (bounds[size] - bounds[size - 1]) / size;
    const ValueId grams =
        b.Reshape(b.SliceAxis(words, 0, bounds[size - 1], kinds * size), {kinds, size});
    const ValueId own = b.SliceAxis(IntegerVector(b, places), 0, done, kinds);
    done += kinds;
    if (kinds == 0 || size < c.Int("min_gram_length") || size > c.Int("max_gram_length")) continue;
    for (int64_t distance = 1; distance <= (size == 1 ? 1 : skips + 1); ++distance) {
      y = b.Scatter(y, CountGrams(b, x, grams, size, distance), {own}, 1, "add");
    }
  }
  const std::string mode = c.Word("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = b.Map(kMin, {y, b.ScalarLike(y, 1)});
  if (mode != "TF" && c.HasAttribute("weights")) {
    y = b.Mul(y, b.Conform(VectorOf(b, c.FloatList("weights"), DType::kF32), {width}));
  }
  return b.rank(given) == 1 ? b.Reshape(y, {width}) : y;
}

constexpr auto kFeatureOps = std::to_array<OnnxLowering>({
    {"TfIdfVectorizer", TfIdfVectorizer, 1, 1,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "weights"},
    {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor, 2, 2},
    {"ai.onnx.ml.Binarizer", Binarizer, 1, 1, "threshold"},
    {"ai.onnx.ml.Imputer", Imputer, 1, 1,
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"ai.onnx.ml.LabelEncoder", LabelEncoder, 1, 1,
     "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
     "keys_tensor values_floats values_int64s values_tensor"},
    {"ai.onnx.ml.Normalizer", Normalizer, 1, 1, "norm"},
    {"ai.onnx.ml.Scaler", Scaler, 1, 1, "offset scale"},
});

}  // namespace

absl::Span<const OnnxLowering> FeatureLowerings() { return kFeatureOps; }

}  // namespace thimble
