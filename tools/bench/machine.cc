#include "tools/bench/machine.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backends/cpu/cpu_device.h"
#include "nlohmann/json.hpp"
#include "tools/bench/child.h"
#include "tools/bench/digest.h"

namespace thimble {
namespace {

constexpr double kQueryTimeout = 30;
// How the kernel's names for vector and matrix extensions begin, on x86 and on Arm.
constexpr std::string_view kVectorFlags[] = {"sse4",  "avx", "fma", "f16c", "amx",
                                             "asimd", "sve", "sme", "bf16", "i8mm"};

void ReadCpuInfo(BenchMachine& machine) {
  std::map<std::string, std::string> facts;  // Of the first core.
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::pair<std::string_view, std::string_view> fact =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    facts.emplace(absl::StripAsciiWhitespace(fact.first), absl::StripAsciiWhitespace(fact.second));
  }
  machine.cpu = facts["model name"];
  if (machine.cpu.empty() && facts.contains("CPU part")) {
    machine.cpu =
        absl::StrCat("implementer ", facts["CPU implementer"], ", part ", facts["CPU part"]);
  }
  const std::string flags = facts["flags"] + facts["Features"];
  for (const std::string_view flag : absl::StrSplit(flags, ' ')) {
    if (flag == "smep") continue;  // A protection of x86's, and no part of Arm's SME.
    if (std::ranges::any_of(kVectorFlags, [&](auto start) { return flag.starts_with(start); })) {
      machine.instruction_sets.emplace_back(flag);
    }
  }
}

std::vector<std::string> Accelerators(const std::string& thimble) {
  std::vector<std::string> found;
  const auto nvidia =
      RunChild({.words = {"nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"},
                .timeout = kQueryTimeout});
  if (nvidia.ok()) found = absl::StrSplit(nvidia->out, '\n', absl::SkipWhitespace());

  const auto listed = RunChild({.words = {thimble, "devices", "--json"}, .timeout = kQueryTimeout});
  if (!listed.ok()) return found;
  const auto json = nlohmann::json::parse(listed->out, nullptr, /*allow_exceptions=*/false);
  if (!json.contains("devices")) return found;
  for (const auto& device : json["devices"]) {
    const std::string name = device.value("name", "");
    if (!name.starts_with("cpu")) found.push_back(name + ": " + device.value("description", ""));
  }
  return found;
}

}  // namespace

BenchMachine ProbeMachine(const std::string& thimble) {
  BenchMachine machine = {.cores = sysconf(_SC_NPROCESSORS_ONLN),
                          .usable_cores = AvailableCores(),
                          .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                          .accelerators = Accelerators(thimble)};
  ReadCpuInfo(machine);
  if (utsname system = {}; uname(&system) == 0) {
    machine.system = absl::StrCat(system.sysname, " ", system.release, " ", system.machine);
  }
  // Not the host's name, which a container changes at every start. The memory is rounded because
  // the kernel keeps a little more or less of it from one boot to the next.
  std::string installation;
  std::ifstream("/etc/machine-id") >> installation;
  machine.id = DigestOfParts(
      {installation, machine.cpu, machine.system, absl::StrJoin(machine.instruction_sets, " "),
       absl::StrJoin(machine.accelerators, "\n"),
       absl::StrCat(machine.cores, " ", machine.usable_cores, " ", machine.memory_bytes >> 30)});
  return machine;
}

}  // namespace thimble
