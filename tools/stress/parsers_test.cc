#include "tools/stress/parsers.h"

#include "gtest/gtest.h"
#include "ir/io/scratch_folder.h"
#include "ir/random.h"

namespace thimble {
namespace {

// A parser that refused its seeds, or took anything, would show the fuzzer little.
TEST(FuzzedParsers, AcceptTheirSeedsAndRefuseSomeOfTheirMutants) {
  const ScratchFolder folder;
  Random random(1);
  for (const auto& [name, parse] : FuzzedParsers()) {
    int refused = 0;
    for (const std::string& seed : SeedsFor(name, folder.path())) {
      EXPECT_EQ(parse(seed, folder.path()), absl::OkStatus()) << name;
      for (int i = 0; i < 10; ++i) {
        std::string mutant = seed;
        mutant[random.Bits() % seed.size()] ^= static_cast<char>(1 << random.Int(0, 7));
        if (i == 0) mutant.resize(seed.size() / 8);
        refused += parse(mutant, folder.path()).ok() ? 0 : 1;
      }
    }
    EXPECT_GT(refused, 0) << name;
  }
}

}  // namespace
}  // namespace thimble
