#include "tools/cli/commands.h"

namespace thimble {

absl::StatusOr<DevicesReport> DevicesCommand() {
  DevicesReport report = {ListDevices()};
  if (report.devices.size() == 1) report.advice = OpenDevice("opencl").status().message();
  return report;
}

}  // namespace thimble
