#include "tools/bench/digest.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_format.h"
#include "ir/io/file.h"
#include "ir/status.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBlockBytes = 1 << 20;
// Blocks overlap by this much, so that each name of external data lies whole in one of them.
constexpr int64_t kOverlapBytes = 1 << 13;

// Finds the entries that name external data by their bytes on the wire, which also works for a
// model that Thimble cannot read. A chance match only adds a name that is not there.
void CollectExternalData(std::string_view bytes, std::set<std::string>& names) {
  constexpr std::string_view kEntry = "\x0a\x08location\x12";
  for (size_t at = bytes.find(kEntry); at != std::string_view::npos; at = bytes.find(kEntry)) {
    bytes.remove_prefix(at + kEntry.size());
    if (bytes.size() < 2) return;
    const size_t low = static_cast<uint8_t>(bytes[0]);
    const size_t high = static_cast<uint8_t>(bytes[1]);
    names.emplace(low < 128 ? bytes.substr(1, low) : bytes.substr(2, low - 128 + high * 128));
  }
}

absl::StatusOr<std::string> DigestOfFile(const std::string& path, std::set<std::string>* external) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  uint64_t hash = 0;
  std::string block;
  for (int64_t offset = 0; offset < file->size(); offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes + kOverlapBytes, file->size() - offset));
    RETURN_IF_ERROR(file->Read(offset, {reinterpret_cast<std::byte*>(block.data()), block.size()}));
    hash = XXH3_64bits_withSeed(block.data(), block.size(), hash);
    if (external != nullptr) CollectExternalData(block, *external);
  }
  return absl::StrFormat("%016x", hash);
}

}  // namespace

std::string DigestOfParts(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) absl::StrAppend(&text, part.size(), ":", part);
  return absl::StrFormat("%016x", XXH3_64bits(text.data(), text.size()));
}

absl::StatusOr<std::string> DigestOfPath(const std::string& path) {
  std::error_code error;
  std::vector<std::string> parts;
  std::set<std::string> names;
  fs::path folder = path;
  if (fs::is_directory(path, error)) {
    for (fs::recursive_directory_iterator it(path, error), end; !error && it != end;
         it.increment(error)) {
      names.insert(it->path().lexically_relative(path));
    }
    if (error) return absl::ErrnoToStatus(error.value(), path);
  } else {
    ASSIGN_OR_RETURN(std::string digest,
                     DigestOfFile(path, path.ends_with(".onnx") ? &names : nullptr));
    if (names.empty()) return digest;
    parts.push_back(digest);
    folder = folder.parent_path();
  }
  for (const std::string& name : names) {
    if (!fs::is_regular_file(folder / name, error)) continue;
    ASSIGN_OR_RETURN(std::string digest, DigestOfFile(folder / name, nullptr));
    parts.insert(parts.end(), {name, digest});
  }
  return DigestOfParts(parts);
}

}  // namespace thimble
