#include "ir/text/constants.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <optional>
#include <vector>

#include "ir/compact.h"
#include "ir/io/file.h"
#include "ir/quote.h"
#include "ir/random.h"
#include "ir/status.h"

namespace thimble::text {
namespace {

// Keeps a few characters of text from taking gigabytes.
constexpr int64_t kMaxGeneratedElements = int64_t{1} << 24;

// An element travels as the low bytes of a uint64_t, which are copied to and from its tensor.
static_assert(std::endian::native == std::endian::little);

template <typename T>
std::optional<T> ReadNumber(std::string_view word, auto... base) {
  T value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base...);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

// The fewest digits that read back as `value`.
template <typename T>
std::string Shortest(T value) {
  std::array<char, 32> digits;
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

uint64_t Mask(DType dtype) { return ~uint64_t{0} >> (64 - BitWidth(dtype)); }

std::optional<uint64_t> ReadFloatBits(DType dtype, std::string_view word) {
  if (word.starts_with("0x")) return ReadNumber<uint64_t>(word.substr(2), 16);
  if (dtype == DType::kF32) {
    const std::optional<float> value = ReadNumber<float>(word);
    if (!value) return std::nullopt;
    return std::bit_cast<uint32_t>(*value);
  }
  const std::optional<double> value = ReadNumber<double>(word);
  if (!value) return std::nullopt;
  if (dtype == DType::kF64) return std::bit_cast<uint64_t>(*value);
  const Tensor rounded = Tensor::Scalar(dtype, *value);
  if (std::isinf(rounded.GetAsDouble(0)) && !std::isinf(*value)) return std::nullopt;
  // A compact type has too few values for rounding to be meant.
  const double kept = rounded.GetAsDouble(0);
  if (IsCompact(dtype) && kept != static_cast<float>(*value) &&
      !(std::isnan(kept) && std::isnan(*value))) {
    return std::nullopt;
  }
  uint64_t bits = 0;
  std::memcpy(&bits, rounded.data(), rounded.byte_size());
  return bits;
}

std::optional<uint64_t> ReadBits(DType dtype, std::string_view word) {
  if (dtype == DType::kBool && (word == "true" || word == "false")) return word == "true" ? 1 : 0;
  if (IsSignedInteger(dtype)) {
    const std::optional<int64_t> value = ReadNumber<int64_t>(word);
    const auto highest = static_cast<int64_t>(Mask(dtype) >> 1);
    if (!value || *value > highest || *value < -highest - 1) return std::nullopt;
    return static_cast<uint64_t>(*value) & Mask(dtype);
  }
  const std::optional<uint64_t> bits =
      IsFloat(dtype) || IsCompact(dtype) ? ReadFloatBits(dtype, word) : ReadNumber<uint64_t>(word);
  return bits > (dtype == DType::kBool ? 1 : Mask(dtype)) ? std::nullopt : bits;
}

uint64_t ParseElement(Scanner& scanner, DType dtype) {
  const std::optional<uint64_t> bits = ReadBits(dtype, scanner.PeekWord());
  if (!bits) scanner.FailExpecting(absl::StrCat("a value that ", dtype, " can hold"));
  scanner.Word();
  return bits.value_or(0);
}

std::string PrintElement(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.data() + ByteSize(dtype, index), ByteSize(dtype));
  if (dtype == DType::kBool) return bits != 0 ? "true" : "false";
  if (IsSignedInteger(dtype)) {
    const int spare = 64 - BitWidth(dtype);
    return absl::StrCat(static_cast<int64_t>(bits << spare) >> spare);
  }
  if (IsInteger(dtype)) return absl::StrCat(bits);
  const double value = tensor.GetAsDouble(index);
  if (std::isnan(value)) {
    return bits == ReadBits(dtype, "nan") ? "nan" : absl::StrCat("0x", absl::Hex(bits));
  }
  if (IsCompact(dtype) && bits > FormatOf(dtype).mask()) return absl::StrCat("0x", absl::Hex(bits));
  return dtype == DType::kF64 ? Shortest(value) : Shortest(static_cast<float>(value));
}

Tensor ParseElements(Scanner& scanner, DType dtype, const Ints& shape) {
  const size_t start = scanner.Position();
  const int64_t count = ElementCount(shape);
  std::vector<uint64_t> elements;
  std::optional<Random> random;
  if (scanner.Peek("[")) {
    scanner.List("[", "]", [&] { elements.push_back(ParseElement(scanner, dtype)); });
    if (std::ssize(elements) != count) {
      scanner.Fail(start, Invalid("expected ", count, " elements, but found ", elements.size()));
    }
  } else if (count > kMaxGeneratedElements) {
    scanner.Fail(start, Invalid("a constant of more than 2^24 elements must list them"));
  } else if (IsFloat(dtype) && scanner.Accept("random")) {
    scanner.Expect("(");
    random.emplace(scanner.Integer());
    scanner.Expect(")");
  } else {
    elements.push_back(ParseElement(scanner, dtype));
  }
  if (!scanner.ok()) return {};

  absl::StatusOr<Tensor> tensor = Tensor::Zeros(dtype, shape);
  scanner.Fail(start, tensor.status());
  if (!tensor.ok()) return {};
  for (int64_t i = 0; i < count; ++i) {
    if (random) {
      tensor->SetFromDouble(i, random->Real());
    } else {
      std::memcpy(tensor->data() + ByteSize(dtype, i), &elements[elements.size() > 1 ? i : 0],
                  ByteSize(dtype));
    }
  }
  return *std::move(tensor);
}

// Null on failure.
std::shared_ptr<const ByteSource> ParseFile(Scanner& scanner, OpenFiles& files) {
  const size_t start = scanner.Position();
  const std::string path = std::filesystem::path(files.folder) / scanner.Name();
  std::shared_ptr<const ByteSource>& source = files.by_path[path];
  if (source == nullptr && scanner.ok()) {
    const absl::StatusOr<std::shared_ptr<const ByteSource>> opened = OpenFile(path);
    scanner.Fail(start, opened.status());
    source = opened.value_or(nullptr);
  }
  return source;
}

}  // namespace

std::string PrintFloat(double value) { return PrintElement(Tensor::Of<double>({}, {value}), 0); }

double ParseFloat(Scanner& scanner) {
  return std::bit_cast<double>(ParseElement(scanner, DType::kF64));
}

std::string PrintConstant(const Constant& constant) {
  std::string text =
      constant.is_literal() ? "" : absl::StrCat("weight ", Quote(constant.name()), " ");
  absl::StrAppend(&text, constant.dtype(), ToString(constant.shape()), " ");
  if (constant.source() != nullptr) {
    return absl::StrCat(text, "file ", Quote(constant.source()->name()), " at ", constant.offset());
  }
  const Tensor tensor = *constant.Load();  // Only a source can fail.
  if (tensor.rank() == 0) return text + PrintElement(tensor, 0);
  text += "[";
  for (int64_t i = 0; i < tensor.size(); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", PrintElement(tensor, i));
  }
  return text + "]";
}

Constant ParseConstant(Scanner& scanner, OpenFiles& files) {
  const size_t start = scanner.Position();
  const bool is_weight = scanner.Accept("weight");
  const std::string name = is_weight ? scanner.Name() : "";
  if (is_weight && name.empty()) scanner.Fail(start, Invalid("a weight's name must not be empty"));
  const TensorType type = scanner.Type();
  const std::optional<Ints> shape = ToInts(type.shape);
  if (!shape) scanner.Fail(start, Invalid("a constant cannot have the symbolic type ", type));
  if (!shape || !scanner.ok()) return Constant::Literal({});
  if (!is_weight) return Constant::Literal(ParseElements(scanner, type.dtype, *shape));
  if (!scanner.Accept("file")) {
    return Constant::Weight(name, ParseElements(scanner, type.dtype, *shape));
  }
  const std::shared_ptr<const ByteSource> source = ParseFile(scanner, files);
  scanner.Expect("at");
  const int64_t offset = scanner.Integer();
  const int64_t bytes = StoredSize(type.dtype, ElementCount(*shape));
  if (source != nullptr && (offset < 0 || offset > source->size() - bytes)) {
    scanner.Fail(start, Invalid("weight '", name, "' takes ", bytes, " bytes at ", offset, ", but ",
                                source->name(), " has ", source->size()));
  }
  return Constant::Weight(name, type.dtype, *shape, source, offset);
}

}  // namespace thimble::text
