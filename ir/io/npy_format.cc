#include "ir/io/npy_format.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "ir/status.h"

namespace thimble {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
// The header of a plain array takes a few hundred bytes at most.
constexpr int64_t kMaxHeaderBytes = 1 << 20;

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f2", DType::kF16}, {"f4", DType::kF32}, {"f8", DType::kF64}, {"i1", DType::kI8},
    {"i2", DType::kI16}, {"i4", DType::kI32}, {"i8", DType::kI64}, {"u1", DType::kU8},
    {"u2", DType::kU16}, {"u4", DType::kU32}, {"u8", DType::kU64}, {"b1", DType::kBool},
};

struct Header {
  std::string_view descr;  // Such as `<f4`.
  bool fortran_order = false;
  Ints shape;
};

// Reads the Python dictionary that describes an array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : text_(text) {}

  absl::StatusOr<Header> Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Ints> shape;
    if (!Consume("{")) return Damaged();
    while (!Consume("}")) {
      const std::optional<std::string_view> key = String();
      if (!Consume(":")) return Damaged();
      if (key == "descr") {
        if (Consume("[")) return Unsupported("holds records, but numbers were expected");
        descr = String();
      } else if (key == "fortran_order") {
        fortran_order = Bool();
      } else if (key == "shape") {
        shape = Tuple();
      } else {
        return Damaged();
      }
      Consume(",");
    }
    if (!descr || !fortran_order || !shape) return Damaged();
    return Header{*descr, *fortran_order, *std::move(shape)};
  }

 private:
  static absl::Status Damaged() {
    return Invalid("has a damaged header: expected 'descr', 'fortran_order' and 'shape'");
  }

  bool Consume(std::string_view token) {
    text_ = absl::StripLeadingAsciiWhitespace(text_);
    return absl::ConsumePrefix(&text_, token);
  }

  std::optional<std::string_view> String() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!Consume(quote)) continue;
      const std::string_view value = text_.substr(0, text_.find(quote));
      text_.remove_prefix(value.size());
      if (Consume(quote)) return value;
    }
    return std::nullopt;
  }

  std::optional<bool> Bool() {
    if (Consume("True")) return true;
    if (Consume("False")) return false;
    return std::nullopt;
  }

  std::optional<Ints> Tuple() {
    if (!Consume("(")) return std::nullopt;
    Ints sizes;
    while (!Consume(")")) {
      const auto [end, error] =
          std::from_chars(text_.data(), text_.data() + text_.size(), sizes.emplace_back());
      if (error != std::errc()) return std::nullopt;
      text_.remove_prefix(end - text_.data());
      Consume("L");  // Python 2 wrote this after long integers.
      if (Consume(")")) break;
      if (!Consume(",")) return std::nullopt;
    }
    return sizes;
  }

  std::string_view text_;
};

absl::StatusOr<DType> ElementType(std::string_view descr) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) return dtype;
  }
  std::string_view kind = "elements of an unknown type";
  if (code.starts_with('O')) kind = "pickled Python objects";
  if (code.starts_with('U') || code.starts_with('S')) kind = "strings";
  if (code.starts_with('c')) kind = "complex numbers";
  if (code.starts_with('M') || code.starts_with('m')) kind = "dates or durations";
  if (code.starts_with('V')) kind = "untyped bytes";
  return Unsupported("holds ", kind, " ('", absl::CHexEscape(descr.substr(0, 32)),
                     "'), but bools, integers or floats of up to 64 bits were expected; convert it "
                     "with astype, and save it again");
}

// Rearranges elements that stand in column-major order.
absl::StatusOr<Tensor> FromFortranOrder(const Tensor& stored) {
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(stored.dtype(), stored.shape()));
  const int64_t width = ByteSize(stored.dtype());
  const Ints strides = DenseStrides(stored.shape());
  Ints index(stored.rank());
  int64_t position = 0;
  for (int64_t i = 0; i < stored.size(); ++i) {
    std::copy_n(stored.data() + i * width, width, result.data() + position * width);
    for (int axis = 0; axis < stored.rank(); ++axis) {
      position += strides[axis];
      if (++index[axis] < stored.shape()[axis]) break;
      position -= index[axis] * strides[axis];
      index[axis] = 0;
    }
  }
  return result;
}

// Reads everything before the elements, and takes its length from `remaining`.
absl::StatusOr<std::string> ReadHeaderText(int64_t& remaining, ReadBytes read) {
  const auto next = [&](int64_t count) -> absl::StatusOr<std::string> {
    if (count > remaining) return Invalid("is cut short in its header");
    std::string bytes(count, '\0');
    RETURN_IF_ERROR(read({reinterpret_cast<std::byte*>(bytes.data()), bytes.size()}));
    remaining -= count;
    return bytes;
  };
  if (remaining == 0) return Invalid("is empty, but a .npy array was expected");
  ASSIGN_OR_RETURN(const std::string magic, next(std::min(remaining, std::ssize(kMagic))));
  if (magic.starts_with("PK")) return Invalid("is a .npz archive, but a .npy array was expected");
  if (!kMagic.starts_with(magic)) return Invalid("is not a .npy array");

  ASSIGN_OR_RETURN(const std::string version, next(2));
  const int major = static_cast<uint8_t>(version[0]);
  if (major < 1 || major > 3) {
    return Unsupported("has .npy format version ", major, ", but 1, 2 or 3 was expected");
  }
  ASSIGN_OR_RETURN(const std::string digits, next(major == 1 ? 2 : 4));
  int64_t length = 0;
  for (size_t i = digits.size(); i > 0; --i) {
    length = length * 256 + static_cast<uint8_t>(digits[i - 1]);
  }
  if (length > kMaxHeaderBytes) {
    return Invalid("has a header of ", length, " bytes, past the limit of ", kMaxHeaderBytes);
  }
  return next(length);
}

}  // namespace

absl::StatusOr<Tensor> DecodeNpy(int64_t size, ReadBytes read) {
  ASSIGN_OR_RETURN(const NpyLayout layout, DecodeNpyHeader(size, read));
  return DecodeNpyElements(layout, read);
}

absl::StatusOr<NpyLayout> DecodeNpyHeader(int64_t size, ReadBytes read) {
  ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(size, read));
  ASSIGN_OR_RETURN(const Header header, HeaderParser(text).Parse());
  ASSIGN_OR_RETURN(const DType dtype, ElementType(header.descr));
  RETURN_IF_ERROR(CheckShape(ToShape(header.shape)));
  const int64_t bytes = ByteSize(dtype, ElementCount(header.shape));
  if (bytes != size) {
    return Invalid(size < bytes ? "is cut short: " : "is too long: ", dtype, ToString(header.shape),
                   " takes ", bytes, " bytes, but ", size, " follow the header");
  }
  return NpyLayout{dtype, header.shape, header.descr.starts_with('>'), header.fortran_order};
}

absl::StatusOr<Tensor> DecodeNpyElements(const NpyLayout& layout, ReadBytes read) {
  const DType dtype = layout.dtype;
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, layout.shape));
  const int64_t bytes = tensor.byte_size();
  const absl::Span<std::byte> data(tensor.data(), bytes);
  RETURN_IF_ERROR(read(data));
  if (layout.big_endian) {
    const int64_t width = ByteSize(dtype);
    for (int64_t i = 0; i < bytes; i += width) std::ranges::reverse(data.subspan(i, width));
  }
  if (dtype == DType::kBool) {
    for (std::byte& byte : data) byte = std::min(byte, std::byte{1});
  }
  if (layout.fortran_order) return FromFortranOrder(tensor);
  return tensor;
}

absl::StatusOr<std::string> EncodeNpyHeader(DType dtype, const Ints& shape) {
  const auto* type =
      std::ranges::find_if(kTypeCodes, [&](const auto& entry) { return entry.second == dtype; });
  if (type == std::end(kTypeCodes)) return Unsupported("NumPy has no type ", dtype);
  std::string text = absl::StrCat("{'descr': '", ByteSize(dtype) == 1 ? "|" : "<", type->first,
                                  "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");

  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  std::string header = absl::StrCat(kMagic, std::string_view("\x01\x00", 2));
  const size_t unpadded = header.size() + 2 + text.size() + 1;
  text.append((64 - unpadded % 64) % 64, ' ').push_back('\n');
  header.push_back(static_cast<char>(text.size() % 256));
  header.push_back(static_cast<char>(text.size() / 256));
  return header + text;
}

absl::StatusOr<EncodedNpy> EncodeNpy(const Tensor& tensor) {
  RETURN_IF_ERROR(CheckShape(tensor.type().shape));
  ASSIGN_OR_RETURN(const Tensor plain, tensor.ToPlain());
  Tensor elements = plain;
  if (tensor.dtype() == DType::kBF16 || IsCompact(tensor.dtype())) {
    ASSIGN_OR_RETURN(elements, Tensor::Zeros(DType::kF32, tensor.shape()));
    const absl::Span<float> wide = elements.values<float>();
    for (int64_t i = 0; i < plain.size(); ++i) wide[i] = static_cast<float>(plain.GetAsDouble(i));
  }
  ASSIGN_OR_RETURN(std::string header, EncodeNpyHeader(elements.dtype(), tensor.shape()));
  return EncodedNpy{std::move(header), std::move(elements)};
}

}  // namespace thimble
