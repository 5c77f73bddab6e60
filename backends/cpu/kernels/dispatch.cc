#include "backends/cpu/kernels/dispatch.h"

#include <utility>

#include "hwy/targets.h"

namespace thimble {
namespace {

// In the order of Registrars.
constexpr auto kTargets = std::to_array<std::pair<int64_t, std::string_view>>({
    {HWY_AVX3, "AVX-512"},
    {HWY_AVX2, "AVX2"},
    {HWY_SSE2, "SSE2"},
    {HWY_NEON_WITHOUT_AES, "NEON"},
});

struct Tables {
  std::array<KernelTable, kTargets.size()> entries;
  size_t count = 0;
};

Tables MakeTables() {
  Tables tables;
  const int64_t supported = HWY_SUPPORTED_TARGETS;
  for (size_t i = 0; i < kTargets.size(); ++i) {
    if ((supported & kTargets[i].first) == 0 || kGemmRegistrars[i] == nullptr) continue;
    KernelTable& table = tables.entries[tables.count++];
    table.name = kTargets[i].second;
    for (const Registrars* registrars :
         {&kCopyRegistrars, &kElementwiseRegistrars, &kGemmRegistrars, &kNarrowRegistrars,
          &kRowsRegistrars, &kTallyRegistrars, &kWindowRegistrars, &kWinogradRegistrars}) {
      (*registrars)[i](table);
    }
  }
  return tables;
}

}  // namespace

std::span<const KernelTable> SupportedKernels() {
  static const Tables tables = MakeTables();
  return {tables.entries.data(), tables.count};
}

}  // namespace thimble
