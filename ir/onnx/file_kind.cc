#include "ir/onnx/file_kind.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace thimble {
namespace {

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr auto kMagics = std::to_array<Magic>({
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04",
     "a zip archive, such as a PyTorch checkpoint; unpack it, or export it with torch.onnx.export"},
    {0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint; export it to ONNX"},
    {0, "\x80\x04", "a Python pickle; export the model to ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF file; export the model to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "a model in ONNX Runtime's own format; use the .onnx file that it was made from"},
    // The top of a 64-bit length, then JSON.
    {4, std::string_view("\0\0\0\0{", 5),
     "a safetensors file, which holds weights but no graph; export the model to ONNX"},
});

}  // namespace

std::optional<std::string_view> GuessFileKind(const ByteSource& source) {
  std::string head(std::min<int64_t>(source.size(), 256), '\0');
  if (!source.Read(0, {reinterpret_cast<std::byte*>(head.data()), head.size()}).ok()) {
    return std::nullopt;
  }
  for (const auto& [offset, bytes, kind] : kMagics) {
    if (head.size() > offset && head.compare(offset, bytes.size(), bytes) == 0) return kind;
  }
  const std::string_view text = absl::StripLeadingAsciiWhitespace(head);
  if (absl::StartsWithIgnoreCase(text, "<!doctype html") ||
      absl::StartsWithIgnoreCase(text, "<html")) {
    return "an HTML page; download the raw file instead of the page that shows it";
  }
  return std::nullopt;
}

}  // namespace thimble
