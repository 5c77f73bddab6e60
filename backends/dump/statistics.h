// A tensor's statistics, and their rows in statistic.csv.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/dump/elements.h"
#include "backends/dump/records.h"

namespace thimble {

inline constexpr std::string_view kStatisticsName = "statistic.csv";

// On the host threads of `queue`, whose number does not change the result.
absl::StatusOr<TensorStatistics> StatisticsOf(Elements elements, Queue& queue);

// Both end in a newline. A tensor without statistics has no row.
std::string_view StatisticsHeader();
std::string StatisticsRow(int64_t iteration, const DumpedKernel& record,
                          const DumpedTensor& tensor);

}  // namespace thimble
