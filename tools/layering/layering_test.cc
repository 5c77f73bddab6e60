#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "ir/io/file.h"

namespace thimble {
namespace {

using Edges = std::multimap<std::string, std::string>;
using Labels = std::vector<std::string_view>;

// No target under `from` may reach one under `forbidden`, unless that is under `allowed`.
struct Rule {
  std::string_view from;
  Labels forbidden;
  Labels allowed;
};

std::vector<Rule> Rules() {
  const Labels opencl = {"//backends/opencl", "//third_party:opencl"};
  const Labels compiler = {"//passes", "//ir/onnx", "//third_party:onnx", "//third_party:protobuf"};
  const Labels mpi = {"//backends/mpi", "//third_party:mpi"};
  return {
      {"//:training", mpi, {}},
      {"//tools/cli", mpi, {}},
      {"//ir", {"/"}, {"//ir", "//third_party"}},
      {"//passes", {"/"}, {"//passes", "//ir", "//third_party"}},
      {"//backends", {"/"}, {"//backends", "//ir", "//third_party"}},
      {"//exporter", {"/"}, {"//exporter", "//ir", "//third_party"}},
      {"//tools/api", {"//tools"}, {"//tools/api"}},
      {"//:runtime", compiler, {}},
      {"//tools:thimble-run", compiler, {}},
      {"//:opencl", compiler, {}},
      {"//:trainer", compiler, {}},
      {"//:training", opencl, {}},
      {"//backends/opencl/kernels", {"//third_party:opencl"}, {}},
      {"//:runtime", opencl, {}},
      {"//:compiler", opencl, {}},
      {"//backends/cpu", opencl, {}},
      {"//backends/cpu/kernels",
       {"/"},
       {"//backends/cpu/kernels", "//ir:scalar", "//ir:scalar.join", "//third_party:highway",
        "//third_party/precompiled"}},
  };
}

// Whether `label` is `scope` or lies in that folder. "/" holds all of this repository.
bool IsUnder(std::string_view label, std::string_view scope) {
  if (!label.starts_with(scope)) return false;
  return label.size() == scope.size() || label[scope.size()] == '/' || label[scope.size()] == ':';
}

bool IsUnderAny(std::string_view label, const Labels& scopes) {
  return std::ranges::any_of(scopes, [&](auto scope) { return IsUnder(label, scope); });
}

// Bazel's answer has a line `"from" -> "to"` for each edge.
Edges RealEdges() {
  const std::string text = ReadFile("tools/layering/dependencies").value();
  Edges edges;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const Labels parts = absl::StrSplit(line, '"');
    if (parts.size() >= 5 && parts[2] == " -> ") edges.emplace(parts[1], parts[3]);
  }
  return edges;
}

// Adds a line for each edge from `label` on that leads where `rule` forbids.
void Follow(const Edges& edges, const Rule& rule, const std::string& label,
            std::set<std::string>& seen, std::string& faults) {
  if (!seen.insert(label).second) return;
  for (auto [edge, end] = edges.equal_range(label); edge != end; ++edge) {
    if (IsUnderAny(edge->second, rule.forbidden) && !IsUnderAny(edge->second, rule.allowed)) {
      absl::StrAppend(&faults, rule.from, " must not reach ", edge->second, " (from ", label,
                      ")\n");
    } else {
      Follow(edges, rule, edge->second, seen, faults);
    }
  }
}

std::string Faults(const Edges& edges) {
  std::string faults;
  for (const Rule& rule : Rules()) {
    std::set<std::string> seen;
    for (const auto& [from, to] : edges) {
      if (IsUnder(from, rule.from)) Follow(edges, rule, from, seen, faults);
    }
  }
  // The rules speak of //third_party, so nothing may go round it.
  for (const auto& [from, to] : edges) {
    if (to.starts_with('@') && !from.starts_with('@') && !IsUnder(from, "//third_party")) {
      absl::StrAppend(&faults, from, " must not reach ", to, " except through //third_party\n");
    }
  }
  return faults;
}

TEST(Layering, Holds) { EXPECT_EQ(Faults(RealEdges()), ""); }

// Most of these show only along a path of real edges, so they also prove that the query saw them.
TEST(Layering, CatchesEachKindOfBreach) {
  const std::vector<std::array<std::string, 3>> breaches = {
      {"//ir:graph", "//passes:pipeline", "//ir must not reach //passes:pipeline"},
      {"//ir:graph", "//backends:device", "//passes must not reach //backends:device"},
      {"//ir:plan", "//passes/lower:lower", "//backends must not reach //passes/lower:lower"},
      {"//ir:tensor", "//tools/cli:main", "//tools/api must not reach //tools/cli:main"},
      {"//ir:tensor", "//passes:pipeline", "//:runtime must not reach //passes:pipeline"},
      {"//ir:plan", "//ir/onnx:import", "//:runtime must not reach //ir/onnx:import"},
      {"//ir:plan", "//third_party:onnx", "//:runtime must not reach //third_party:onnx"},
      {"//exporter:format", "//third_party:protobuf",
       "//:runtime must not reach //third_party:protobuf"},
      {"//tools/cli:run", "//ir/onnx:import", "thimble-run must not reach //ir/onnx:import"},
      {"//tools/api:trainer_internal", "//passes/train:train",
       "//:trainer must not reach //passes/train"},
      {"//backends:device", "//third_party:opencl", "//backends/cpu must not reach"},
      {"//tools/api:runtime_internal", "//backends/opencl:opencl",
       "//:runtime must not reach //backends/opencl"},
      {"//backends/opencl:context", "//passes:pipeline",
       "//:opencl must not reach //passes:pipeline"},
      {"//backends:collectives", "//backends/mpi:mpi", "//:training must not reach //backends/mpi"},
      {"//ir:scalar", "//ir:graph", "//backends/cpu/kernels must not reach //ir:graph"},
      {"//ir:scalar", "//third_party:protobuf", "kernels must not reach //third_party:protobuf"},
      {"//ir:plan", "@thimble_prefix//:onnx", "except through //third_party"},
  };
  for (const auto& [from, to, message] : breaches) {
    Edges edges = RealEdges();
    edges.emplace(from, to);
    EXPECT_TRUE(absl::StrContains(Faults(edges), message)) << message;
  }
}

}  // namespace
}  // namespace thimble
