#include "backends/dump/config.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/dump/kernel_filter.h"
#include "gmock/gmock.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kEnabled = R"("e2e_dump_settings": {"enable": true})";

std::string Settings(std::string_view common, std::string_view modes = kEnabled) {
  return absl::StrCat(R"({"common_dump_settings": {"path": "p")", common.empty() ? "" : ", ",
                      common, "}", modes.empty() ? "" : ", ", modes, "}");
}

TEST(DumpConfig, ReadsEveryKey) {
  const DumpConfig expected = {.mode = DumpConfig::Mode::kAsynchronous,
                               .path = "p",
                               .net_name = "Réseau",
                               .iterations = {{1, 1}, {5, 8}},
                               .operands = DumpConfig::Operands::kOutputs,
                               .kernels = {{"Conv", "name-regex(a|b)"}},
                               .devices = {{0, 3}},
                               .saved_data = DumpConfig::SavedData::kFull,
                               .only_non_finite = true,
                               .onnx_layout = false};
  const std::string text = Settings(
      R"-("dump_mode": 1, "net_name": "Réseau", "iteration": "1 | 5-8", "input_output": 2,
          "kernels": ["Conv", "name-regex(a|b)"], "support_device": [0, 3], "saved_data": "full")-",
      R"("e2e_dump_settings": {"enable": false, "trans_flag": true},
         "async_dump_settings": {"enable": true, "trans_flag": false, "op_debug_mode": 3})");
  EXPECT_EQ(DumpConfig::Parse(text).value(), expected);
  EXPECT_EQ(DumpConfig::Parse(absl::StrCat("\xEF\xBB\xBF\r\n", text, "\r\n")).value(), expected);
}

TEST(DumpConfig, HasDefaults) {
  for (const char* common :
       {"", R"("iteration": 0)", R"("iteration": "all")", R"("iteration": "0")",
        R"("dump_mode": 0, "kernels": ["Conv"], "op_debug_mode": 0)"}) {
    EXPECT_EQ(DumpConfig::Parse(Settings(common)).value(), DumpConfig{.path = "p"}) << common;
  }
  EXPECT_THAT(DumpConfig::Parse(Settings(R"("iteration": 4)")).value().iterations,
              ElementsAre(DumpConfig::Range{4, 4}));
  EXPECT_TRUE(DumpConfig::Parse(Settings(R"("op_debug_mode": 1)")).value().only_non_finite);
  EXPECT_EQ(DumpConfig::Parse(Settings("", R"("e2e_dump_settings": {"enable": false})"))->mode,
            DumpConfig::Mode::kOff);
}

TEST(DumpConfig, NamesTheKeyOfEachFault) {
  std::vector<std::pair<std::string, std::string>> faults = {
      {"", "is not valid JSON"},
      {"[]", "expected an object with common_dump_settings"},
      {std::string("{\0}\0", 4), "save it as UTF-8"},
      {Settings(R"("dump_mode": 0,)"), "is not valid JSON after the key 'dump_mode'"},
      {Settings(R"("dump_mode": 1e999)"), "is not valid JSON after the key 'dump_mode'"},
      {Settings(R"("kernels": )" + std::string(5000, '[') + std::string(5000, ']')),
       "kernels: is nested too deeply"},
      {Settings(R"("path": "q")"), "path: is given twice"},
      {Settings(R"("dump_mod": 0)"), "common_dump_settings.dump_mod: is an unknown key"},
      {Settings(R"("dump_mode": 1)"), "kernels: is missing"},
      {Settings("", R"("e2e": {})"), "e2e: is an unknown key"},
      {Settings("", ""), "expected e2e_dump_settings or async_dump_settings"},
      {Settings("", R"("e2e_dump_settings": true)"), "e2e_dump_settings: expected an object"},
      {Settings("", R"("e2e_dump_settings": {})"), "e2e_dump_settings.enable: is missing"},
      {Settings("", R"("async_dump_settings": {"enable": 1})"), "async_dump_settings.enable: exp"},
      {Settings("", R"("e2e_dump_settings": {"enable": false, "x": 1})"), "settings.x: is an unk"},
      {Settings("", absl::StrCat(kEnabled, R"(, "async_dump_settings": {"enable": true})")),
       "e2e_dump_settings.enable and async_dump_settings.enable"},
      {absl::StrCat("{", kEnabled, "}"), "common_dump_settings: is missing"},
      {R"({"common_dump_settings": {}})", "common_dump_settings.path: is missing"},
      {R"({"common_dump_settings": {"path": ""}})", "common_dump_settings.path: expected"},
  };
  const std::vector<std::pair<std::string, std::vector<std::string>>> values = {
      {"dump_mode", {"2", "-1", "0.5", R"("0")", "null"}},
      {"net_name", {"1", R"("")", R"("..")", R"("a/b")", R"("a\u0000")"}},
      {"iteration",
       {"-1", "1.5", "[1]", R"("")", R"("8-5")", R"("0-3")", R"("1|")", R"("1,2")", R"("1-2-3")",
        "18446744073709551615"}},
      {"input_output", {"3", "true"}},
      {"kernels", {R"("Conv")", "[1]", R"(["name-regex(a"])", R"-(["name-regex([)"])-"}},
      {"support_device", {"0", "[-1]", R"(["0"])"}},
      {"saved_data", {R"("statistics")", "0"}},
      {"op_debug_mode", {"-1", "true"}},
  };
  for (const auto& [key, bad] : values) {
    for (const std::string& value : bad) {
      faults.emplace_back(Settings(absl::StrCat("\"", key, "\": ", value)),
                          absl::StrCat("common_dump_settings.", key, ": "));
    }
  }
  for (const auto& [text, message] : faults) {
    EXPECT_THAT(DumpConfig::Parse(text).status().message(), HasSubstr(message))
        << text.substr(0, 200);
  }
}

TEST(KernelFilter, MatchesNamesTypesAndExpressions) {
  KernelFilter filter =
      KernelFilter::Create({{"a.b", "Relu", R"(name-regex(^/layer\d/))", "name-regex((x*)*z)"}})
          .value();
  EXPECT_TRUE(filter.Accepts({{"conv", "Conv"}, {"act", "Relu"}}));
  EXPECT_TRUE(filter.Accepts({{"/layer1/conv", "Conv"}}));
  EXPECT_FALSE(filter.Accepts({{"axb", "LeakyRelu"}, {"/top/layer1/conv", "Conv"}}));
  EXPECT_FALSE(filter.Accepts({{std::string(100, 'x'), "Add"}}));
  EXPECT_FALSE(filter.Accepts({}));
  EXPECT_THAT(filter.Unmatched(), ElementsAre("a.b", "name-regex((x*)*z)"));
}

}  // namespace
}  // namespace thimble
