#include "backends/dump/config.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backends/dump/kernel_filter.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "nlohmann/json.hpp"

namespace thimble {
namespace {

using Settings = nlohmann::json;

constexpr std::string_view kCommon = "common_dump_settings";
constexpr std::string_view kSynchronous = "e2e_dump_settings";
constexpr std::string_view kAsynchronous = "async_dump_settings";
// Leaves room for `_graph_N` in a file name.
constexpr size_t kMaxNetName = 200;
constexpr int kMaxNesting = 16;
constexpr int64_t kAnyNumber = std::numeric_limits<int64_t>::max();

absl::Status Expected(std::string_view what, const Settings& value) {
  constexpr size_t kShown = 80;
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  if (text.size() > kShown) text = text.substr(0, kShown) + "...";
  return Invalid("expected ", what, ", but got ", text);
}

// The parser itself would keep the last of two equal keys.
absl::StatusOr<Settings> ParseStrictly(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Invalid("is not valid JSON: it holds zero bytes; save it as UTF-8");
  }
  absl::Status fault;
  std::string last_key;
  std::vector<std::set<std::string>> objects;
  const auto watch = [&](int depth, Settings::parse_event_t event, const Settings& parsed) {
    using enum Settings::parse_event_t;
    if (depth > kMaxNesting) fault.Update(Invalid(last_key, ": is nested too deeply"));
    if (!fault.ok()) return false;
    if (event == object_start) objects.emplace_back();
    if (event == object_end) objects.pop_back();
    if (event == key) {
      last_key = parsed.get<std::string>();
      if (!objects.back().insert(last_key).second) fault = Invalid(last_key, ": is given twice");
    }
    return true;
  };
  try {
    Settings settings = Settings::parse(text, watch);
    RETURN_IF_ERROR(fault);
    return settings;
  } catch (const Settings::exception& error) {
    const std::string_view why = error.what();
    return Invalid("is not valid JSON", last_key.empty() ? "" : " after the key '" + last_key + "'",
                   ": ", why.substr(why.find("] ") + 2, 300));
  }
}

absl::StatusOr<int64_t> WholeNumber(const Settings& value, int64_t most, std::string_view what) {
  if (!value.is_number_unsigned() || std::cmp_greater(value.get<uint64_t>(), most)) {
    return Expected(what, value);
  }
  return value.get<int64_t>();
}

absl::StatusOr<bool> Boolean(const Settings& value) {
  if (!value.is_boolean()) return Expected("true or false", value);
  return value.get<bool>();
}

absl::StatusOr<std::vector<DumpConfig::Range>> Iterations(const Settings& value) {
  constexpr std::string_view kForms =
      R"(0 or "all", a number from 1, or rising ranges such as "1|5-8")";
  if (!value.is_string() && !value.is_number_unsigned()) return Expected(kForms, value);
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  std::vector<DumpConfig::Range> ranges;
  if (text == "all" || text == "0") return ranges;
  const auto number = [](std::string_view word) {
    word = absl::StripAsciiWhitespace(word);
    int64_t result = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), result);
    return error == std::errc() && end == word.end() ? result : 0;
  };
  for (const std::string_view part : absl::StrSplit(text, '|')) {
    const size_t dash = part.find('-');
    const int64_t first = number(part.substr(0, dash));
    const int64_t last = dash == std::string_view::npos ? first : number(part.substr(dash + 1));
    if (first < 1 || last < first) return Expected(kForms, value);
    ranges.push_back({first, last});
  }
  return ranges;
}

absl::Status UnknownKey(std::initializer_list<std::string_view> known) {
  return Invalid("is an unknown key; expected one of ", absl::StrJoin(known, ", "));
}

absl::Status ReadDebugMode(const Settings& value, DumpConfig& config) {
  ASSIGN_OR_RETURN(const int64_t mode, WholeNumber(value, kAnyNumber, "a whole number from 0"));
  config.only_non_finite |= mode != 0;
  return absl::OkStatus();
}

absl::Status ReadCommon(const std::string& key, const Settings& value, DumpConfig& config,
                        int64_t& dump_mode) {
  if (key == "dump_mode") {
    ASSIGN_OR_RETURN(dump_mode, WholeNumber(value, 1, "0 (every kernel) or 1 (those in kernels)"));
  } else if (key == "path" || key == "net_name") {
    if (!value.is_string()) return Expected("a string", value);
    (key == "path" ? config.path : config.net_name) = value.get<std::string>();
  } else if (key == "iteration") {
    ASSIGN_OR_RETURN(config.iterations, Iterations(value));
  } else if (key == "input_output") {
    ASSIGN_OR_RETURN(const int64_t which,
                     WholeNumber(value, 2, "0 (both), 1 (inputs) or 2 (outputs)"));
    config.operands = static_cast<DumpConfig::Operands>(which);
  } else if (key == "kernels") {
    if (!value.is_array() || !std::ranges::all_of(value, &Settings::is_string)) {
      return Expected("a list of strings", value);
    }
    config.kernels = value.get<std::vector<std::string>>();
  } else if (key == "support_device") {
    if (!value.is_array()) return Expected("a list of device ids", value);
    std::vector<int64_t>& devices = config.devices.emplace();
    for (const Settings& id : value) {
      ASSIGN_OR_RETURN(devices.emplace_back(), WholeNumber(id, kAnyNumber, "a device id from 0"));
    }
  } else if (key == "saved_data") {
    const std::vector<Settings> words = {"tensor", "statistic", "full"};
    const auto found = std::ranges::find(words, value);
    if (found == words.end()) return Expected(R"("tensor", "statistic" or "full")", value);
    config.saved_data = static_cast<DumpConfig::SavedData>(found - words.begin());
  } else if (key == "op_debug_mode") {
    return ReadDebugMode(value, config);
  } else {
    return UnknownKey({"dump_mode", "path", "net_name", "iteration", "input_output", "kernels",
                       "support_device", "saved_data", "op_debug_mode"});
  }
  return absl::OkStatus();
}

absl::Status ReadMode(const std::string& key, const Settings& value, DumpConfig& config,
                      bool& is_enabled) {
  if (key == "enable") {
    ASSIGN_OR_RETURN(is_enabled, Boolean(value));
  } else if (key == "trans_flag") {
    ASSIGN_OR_RETURN(config.onnx_layout, Boolean(value));
  } else if (key == "op_debug_mode") {
    return ReadDebugMode(value, config);
  } else {
    return UnknownKey({"enable", "trans_flag", "op_debug_mode"});
  }
  return absl::OkStatus();
}

template <typename Read>
absl::Status ReadSection(const Settings& root, std::string_view name, std::string_view required,
                         const Read& read) {
  const auto section = root.find(name);
  if (section == root.end()) return Invalid(name, ": is missing");
  if (!section->is_object()) return WithContext(Expected("an object", *section), name);
  for (const auto& [key, value] : section->items()) {
    RETURN_IF_ERROR(WithContext(read(key, value), absl::StrCat(name, ".", key)));
  }
  if (!section->contains(required)) return Invalid(name, ".", required, ": is missing");
  return absl::OkStatus();
}

}  // namespace

absl::Status DumpConfig::Check() const {
  if (path.empty() || path.find('\0') != std::string::npos) {
    return Invalid(kCommon, ".path: expected the path of a folder");
  }
  if (net_name.empty() || net_name == "." || net_name == ".." || net_name.size() > kMaxNetName ||
      std::ranges::any_of(net_name, [](char c) { return c == '/' || absl::ascii_iscntrl(c); })) {
    return Invalid(kCommon, ".net_name: expected the name of one folder, of 1 to ", kMaxNetName,
                   " bytes and with no slash or control character");
  }
  for (const Range& range : iterations) {
    if (range.first >= 1 && range.last >= range.first) continue;
    return Invalid(kCommon, ".iteration: expected rising ranges of numbers from 1");
  }
  return WithContext(KernelFilter::Create(kernels).status(), absl::StrCat(kCommon, ".kernels"));
}

absl::StatusOr<DumpConfig> DumpConfig::Parse(std::string_view json) {
  ASSIGN_OR_RETURN(const Settings root, ParseStrictly(json));
  if (!root.is_object()) return Expected(absl::StrCat("an object with ", kCommon), root);
  for (const auto& [key, value] : root.items()) {
    if (key == kCommon || key == kSynchronous || key == kAsynchronous) continue;
    return WithContext(UnknownKey({kCommon, kSynchronous, kAsynchronous}), key);
  }
  DumpConfig config = {.mode = Mode::kOff};
  int64_t dump_mode = 0;
  RETURN_IF_ERROR(ReadSection(root, kCommon, "path", [&](const auto& key, const auto& value) {
    return ReadCommon(key, value, config, dump_mode);
  }));
  RETURN_IF_ERROR(config.Check());
  if (dump_mode == 0) config.kernels.reset();
  if (dump_mode == 1 && !config.kernels) {
    return Invalid(kCommon, ".kernels: is missing, but dump_mode is 1");
  }
  if (!root.contains(kSynchronous) && !root.contains(kAsynchronous)) {
    return Invalid("expected ", kSynchronous, " or ", kAsynchronous, R"( with "enable": true)");
  }
  for (const std::string_view name : {kSynchronous, kAsynchronous}) {
    if (!root.contains(name)) continue;
    DumpConfig with_mode = config;
    bool is_enabled = false;
    RETURN_IF_ERROR(ReadSection(root, name, "enable", [&](const auto& key, const auto& value) {
      return ReadMode(key, value, with_mode, is_enabled);
    }));
    if (!is_enabled) continue;
    if (config.mode != Mode::kOff) {
      return Invalid(kSynchronous, ".enable and ", kAsynchronous,
                     ".enable: both are true, but only one mode may be");
    }
    config = std::move(with_mode);
    config.mode = name == kSynchronous ? Mode::kSynchronous : Mode::kAsynchronous;
  }
  return config;
}

absl::StatusOr<DumpConfig> DumpConfig::Load(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return WithContext(Parse(text), path);
}

}  // namespace thimble
