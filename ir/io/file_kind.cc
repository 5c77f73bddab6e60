#include "ir/io/file_kind.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace thimble {
namespace {

struct KnownFile {
  size_t offset;
  std::string_view magic;
  std::string_view kind;
  std::string_view to_model;
  std::string_view to_arrays;  // Empty if there is no way, or no need.
  std::string_view also;       // What else the first bytes hold.
};

constexpr std::string_view kExport = "export the model to ONNX";
constexpr std::string_view kResave = "load it in Python, and save its arrays with numpy.savez";

constexpr auto kKnownFiles = std::to_array<KnownFile>({
    {0, "PK\x03\x04", "a PyTorch checkpoint", "load it, and export it with torch.onnx.export",
     kResave, "/data.pkl"},
    {0, "PK\x03\x04", "a zip archive", "unpack it"},
    {0, "\x80\x02", "a pickle, such as an old PyTorch checkpoint", kExport, kResave},
    {0, "\x80\x03", "a pickle", kExport, kResave},
    {0, "\x80\x04", "a pickle", kExport, kResave},
    {0, "\x80\x05", "a pickle", kExport, kResave},
    {0, "\x1f\x8b", "a gzip archive", "unpack it", "unpack it"},
    {0, "\x89HDF", "an HDF5 file", kExport, kResave},
    {0, "\x93NUMPY", "a NumPy array", "give it as an input"},
    {0, "GGUF", "a GGUF file", kExport},
    {4, "TFL3", "a TensorFlow Lite model", "convert it to ONNX"},
    {4, "ORTM", "a model in ONNX Runtime's own format", "use the .onnx file that it was made from"},
    // The top of a 64-bit length, then JSON.
    {4, std::string_view("\0\0\0\0{", 5), "a safetensors file, which holds only tensors", kExport,
     kResave},
});

}  // namespace

std::optional<std::string> GuessFileKind(const ByteSource& source, WantedFile wanted) {
  std::string head(std::min<int64_t>(source.size(), 256), '\0');
  if (!source.Read(0, {reinterpret_cast<std::byte*>(head.data()), head.size()}).ok()) {
    return std::nullopt;
  }
  if (head.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer; fetch the real file with `git lfs pull`";
  }
  const std::string_view text = absl::StripLeadingAsciiWhitespace(head);
  if (absl::StartsWithIgnoreCase(text, "<!doctype html") ||
      absl::StartsWithIgnoreCase(text, "<html")) {
    return "an HTML page; download the raw file instead of the page that shows it";
  }
  for (const KnownFile& known : kKnownFiles) {
    const std::string_view way = wanted == WantedFile::kModel ? known.to_model : known.to_arrays;
    if (wanted != WantedFile::kOther && !way.empty() && head.size() > known.offset &&
        head.compare(known.offset, known.magic.size(), known.magic) == 0 &&
        absl::StrContains(head, known.also)) {
      return absl::StrCat(known.kind, "; ", way);
    }
  }
  return std::nullopt;
}

}  // namespace thimble
