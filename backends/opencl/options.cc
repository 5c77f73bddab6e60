#include "backends/opencl/options.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/opencl/discovery.h"
#include "ir/status.h"

namespace thimble::opencl {
namespace {

bool ReadLimit(std::string_view word, std::string_view key, int64_t& limit) {
  return absl::ConsumePrefix(&word, key) && absl::SimpleAtoi(word, &limit) && limit > 0;
}

}  // namespace

absl::StatusOr<DeviceOptions> DeviceOptions::FromEnvironment() {
  DeviceOptions options = {.cache_folder = CacheFolder()};
  const char* words = std::getenv("THIMBLE_OPENCL_TEST");
  if (words == nullptr) return options;
  bool is_gpu = false;
  bool allows_doubles = true;
  int64_t work_group = std::numeric_limits<int64_t>::max();
  int64_t local_memory = std::numeric_limits<int64_t>::max();
  for (const std::string_view word : absl::StrSplit(words, ',', absl::SkipEmpty())) {
    if (word == "gpu") {
      is_gpu = true;
    } else if (word == "no_doubles") {
      allows_doubles = false;
    } else if (word == "buffer_per_tensor") {
      options.block_per_tensor = true;
    } else if (!ReadLimit(word, "work_group=", work_group) &&
               !ReadLimit(word, "local_memory=", local_memory) &&
               !ReadLimit(word, "max_buffer=", options.max_block_bytes)) {
      return Invalid("THIMBLE_OPENCL_TEST holds '", word, "'; expected gpu, no_doubles, ",
                     "buffer_per_tensor, work_group=N, local_memory=N or max_buffer=N");
    }
  }
  options.adjust_traits = [=](DeviceTraits& traits) {
    if (is_gpu) {
      traits.is_cpu = false;
      traits.float_vector_width = 1;
    }
    traits.has_doubles &= allows_doubles;
    traits.max_work_group_size = std::min(traits.max_work_group_size, work_group);
    for (int64_t& size : traits.max_work_item_sizes) size = std::min(size, work_group);
    traits.local_memory_bytes = std::min(traits.local_memory_bytes, local_memory);
  };
  return options;
}

}  // namespace thimble::opencl
