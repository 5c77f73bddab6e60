// libFuzzer's entry points for the parser that $FUZZ_PARSER names. With none, it lists the names.
// $FUZZ_FOLDER is an empty folder, where it first writes the parser's seeds into `corpus`.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/io/atomic_file.h"
#include "tools/stress/parsers.h"

namespace {

const thimble::FuzzedParser* parser = nullptr;
const char* folder = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const auto parsers = thimble::FuzzedParsers();
  const char* name = std::getenv("FUZZ_PARSER");
  folder = std::getenv("FUZZ_FOLDER");
  if (name == nullptr) {
    for (const thimble::FuzzedParser& each : parsers) std::cout << each.name << "\n";
    std::exit(0);
  }
  parser = std::ranges::find(parsers, name, &thimble::FuzzedParser::name);
  QCHECK(parser != parsers.end()) << "there is no parser '" << name << "'";
  QCHECK(folder != nullptr) << "FUZZ_FOLDER is not set";
  const std::string corpus = absl::StrCat(folder, "/corpus");
  std::filesystem::create_directories(corpus);
  for (int count = 0; const std::string& seed : thimble::SeedsFor(name, folder)) {
    CHECK_OK(thimble::WriteFile(absl::StrCat(corpus, "/seed", count++), seed));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  parser->parse({reinterpret_cast<const char*>(data), size}, folder).IgnoreError();
  return 0;
}
