#include "tools/conformance/report.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "ir/io/file.h"
#include "ir/onnx/supported_ops.h"
#include "ir/status.h"
#include "onnx/defs/schema.h"
#include "onnx/onnx_pb.h"
#include "tools/conformance/draws.h"

namespace thimble {
namespace {

struct Tally {
  void Add(bool passes) {
    passed += passes ? 1 : 0;
    ++all;
  }
  std::string Text() const { return absl::StrCat(passed, " of ", all); }

  int passed = 0;
  int all = 0;
};

std::string FullName(const std::string& domain, const std::string& op) {
  return domain.empty() ? op : absl::StrCat(domain, ".", op);
}

// Whether NumPy itself has the type of each input and output.
bool HasPlainPorts(const onnx::GraphProto& graph) {
  const auto is_plain = [](const onnx::ValueInfoProto& port) {
    const int type = port.type().tensor_type().elem_type();
    return type > 0 && type != onnx::TensorProto::STRING && type < onnx::TensorProto::BFLOAT16;
  };
  return std::ranges::all_of(graph.input(), is_plain) &&
         std::ranges::all_of(graph.output(), is_plain);
}

// The end of the message, without the names of nodes.
std::string CauseOf(const absl::Status& refusal) {
  std::string_view cause = refusal.message();
  cause = cause.substr(0, cause.find(" (node"));
  const size_t colon = cause.rfind(": ");
  if (colon == std::string_view::npos) return std::string(cause);
  const bool names_op = absl::StrContains(cause, "unsupported op");
  return absl::StrCat(names_op ? "no lowering for " : "", cause.substr(colon + 2));
}

}  // namespace

std::string UnsupportedList(const SuiteResults& results) {
  std::map<std::string, std::string> by_cause;
  for (const auto& [name, status] : results.cases) {
    if (absl::IsUnimplemented(status)) absl::StrAppend(&by_cause[CauseOf(status)], name, "\n");
  }
  std::string text =
      "# The cases that Thimble refuses as unsupported. tools/conformance/update writes this.\n";
  for (const auto& [cause, names] : by_cause) absl::StrAppend(&text, "\n# ", cause, "\n", names);
  return text;
}

absl::StatusOr<std::string> OpsPage(const SuiteResults& results) {
  const std::set<std::string> supported = SupportedOnnxOps();
  std::map<std::string, Tally> ops;
  for (const std::string& op : supported) ops[op];
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    ops[FullName(schema.domain(), schema.Name())];
  }
  std::map<std::string, Tally> groups;
  int drawn = 0;
  for (const auto& [name, status] : results.cases) {
    const std::string group = name.substr(0, name.find('/'));
    const std::string leaf = name.substr(group.size() + 1);
    const bool passes = status.ok() && !ExpectsRoundingNoise(leaf);
    groups[group].Add(passes);
    if (group != "node") continue;
    onnx::ModelProto model;
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(results.root + "/" + name + "/model.onnx"));
    if (!model.ParseFromString(bytes)) return Invalid("cannot parse ", name);
    if (HasPlainPorts(model.graph())) groups["plain"].Add(passes);
    drawn += passes && ExpectsParticularDraws(leaf) ? 1 : 0;
    const auto& nodes = model.graph().node();
    if (nodes.size() == 1 && !absl::StrContains(leaf, "_expanded")) {
      ops[FullName(nodes[0].domain(), nodes[0].op_type())].Add(passes);
    }
  }
  std::string rows;
  for (const auto& [op, tally] : ops) {
    const std::string_view status = !supported.contains(op)     ? "refused"
                                    : tally.passed == tally.all ? "yes"
                                                                : "partly";
    absl::StrAppend(&rows, "| `", op, "` | ", status, " | ", status, " | ",
                    tally.all > 0 ? tally.Text() : "none", " |\n");
  }
  ASSIGN_OR_RETURN(const std::string page, ReadFile("tools/conformance/ops.md.in"));
  std::map<std::string, std::string> blanks = {{"{rows}\n", rows},
                                               {"{drawn}", absl::StrCat(drawn)}};
  for (const auto& [group, tally] : groups) blanks["{" + group + "}"] = tally.Text();
  return absl::StrReplaceAll(page, blanks);
}

}  // namespace thimble
