// PrintGraph.
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/quote.h"
#include "ir/text/constants.h"
#include "ir/text/programs.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

template <typename Range, typename Print>
std::string Join(const Range& items, Print print) {
  return absl::StrJoin(items, ", ", [&](std::string* out, const auto& x) { *out += print(x); });
}

struct AttributePrinter {
  const PrintOptions* options;

  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(double value) const { return text::PrintFloat(value); }
  std::string operator()(const std::string& value) const { return QuoteUnlessIdentifier(value); }
  std::string operator()(const Ints& value) const { return ToString(value); }
  std::string operator()(const Shape& value) const { return ToString(value); }
  std::string operator()(const ScalarProgram& value) const { return text::PrintProgram(value); }
  std::string operator()(const Constant& value) const { return text::PrintConstant(value); }
  std::string operator()(const Subgraph& value) const {
    std::string text = "{\n";
    const std::string inside = PrintGraph(value.graph(), *options);
    for (const std::string_view line : absl::StrSplit(inside, '\n', absl::SkipEmpty())) {
      absl::StrAppend(&text, "  ", line, "\n");
    }
    return text + "}";
  }
};

// In the order of the op table, which reads better than the alphabet's.
std::string PrintAttributes(const Node& node, const PrintOptions& options) {
  std::vector<std::string> entries;
  for (const AttributeSpec& spec : Info(node.op).attributes) {
    if (const Attribute* value = node.attributes.Find(spec.key)) {
      entries.push_back(
          absl::StrCat(spec.key, "=", std::visit(AttributePrinter{&options}, *value)));
    }
  }
  return entries.empty() ? "" : absl::StrCat(" {", absl::StrJoin(entries, ", "), "}");
}

// The instruction of a map that applies one scalar op to its inputs in order, else null.
const ScalarInstruction* SoleInstruction(const Node& node) {
  const auto* program = std::get_if<ScalarProgram>(node.attributes.Find("program"));
  if (node.op != Op::kMap || program == nullptr || program->code.empty()) return nullptr;
  const ScalarInstruction& first = program->code[0];
  return *program == ScalarProgram::Of(first.op, first.type) ? &first : nullptr;
}

std::string PrintNames(const std::vector<TensorName>& names) {
  const auto print = [](const TensorName& name) {
    return Quote(name.name) + (name.perm.empty() ? "" : " " + ToString(name.perm));
  };
  return absl::StrCat(" names [", Join(names, print), "]");
}

class Printer {
 public:
  Printer(const Graph& graph, const PrintOptions& options)
      : graph_(graph), options_(options), labels_(graph.value_count()) {
    for (const Port& input : graph.inputs()) {
      labels_[Index(input.value)] = "%" + QuoteUnlessIdentifier(input.name);
    }
    int count = 0;
    for (const Node& node : graph.nodes())
      labels_[Index(node.output())] = absl::StrCat("%", count++);
  }

  std::string Print() {
    for (const Port& input : graph_.inputs()) PrintInput(input);
    for (const auto& [a, b, source] : graph_.requirements) {
      absl::StrAppend(&text_, "require ", a, " == ", b);
      if (options_.provenance && !source.empty()) absl::StrAppend(&text_, " for ", Quote(source));
      text_ += "\n";
    }
    if (!graph_.weights_read.empty()) {
      absl::StrAppend(&text_, "weights_read [", Join(graph_.weights_read, Quote), "]\n");
    }
    for (const Node& node : graph_.nodes()) PrintNode(node);
    std::map<size_t, size_t> updated;
    for (const StateLink& link : graph_.state) updated[link.output] = link.input;
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Port& output = graph_.outputs[i];
      absl::StrAppend(&text_, "output ", Quote(output.name), " ", Label(output.value));
      if (updated.contains(i) && updated[i] < graph_.inputs().size()) {
        absl::StrAppend(&text_, " updates ", Label(graph_.inputs()[updated[i]].value));
      }
      text_ += "\n";
    }
    return std::move(text_);
  }

 private:
  // A graph that a pass has broken is one that somebody wants to look at.
  std::string Label(ValueId id) const {
    return Index(id) < labels_.size() ? labels_[Index(id)] : "%?";
  }

  std::string Labels(const std::vector<ValueId>& ids) const {
    return Join(ids, [&](ValueId id) { return Label(id); });
  }

  void PrintInput(const Port& input) {
    const Value& value = graph_.value(input.value);
    absl::StrAppend(&text_, "input ", Label(input.value), ": ", value.type);
    if (options_.provenance && value.names != std::vector<TensorName>{{input.name}}) {
      text_ += PrintNames(value.names);
    }
    text_ += "\n";
  }

  void PrintNode(const Node& node) {
    const Value& value = graph_.value(node.output());
    const ScalarInstruction* sole = SoleInstruction(node);
    absl::StrAppend(&text_, Label(node.output()), " = ");
    text_ += sole != nullptr ? text::PrintScalarOp(*sole) : std::string(Name(node.op));
    if (!node.inputs.empty()) absl::StrAppend(&text_, "(", Labels(node.inputs), ")");
    if (sole == nullptr) text_ += PrintAttributes(node, options_);
    absl::StrAppend(&text_, " : ", value.type);
    if (!node.after.empty()) absl::StrAppend(&text_, " after [", Labels(node.after), "]");
    if (node.role != Role::kForward) {
      absl::StrAppend(&text_, " role ", text::kRoleNames[static_cast<size_t>(node.role)]);
    }
    if (options_.provenance && !node.origins.empty()) {
      const auto print = [](const Origin& origin) {
        return absl::StrCat(Quote(origin.name), " ", QuoteUnlessIdentifier(origin.op_type));
      };
      absl::StrAppend(&text_, " from [", Join(node.origins, print), "]");
    }
    if (options_.provenance && !value.names.empty()) text_ += PrintNames(value.names);
    text_ += "\n";
  }

  const Graph& graph_;
  PrintOptions options_;
  std::vector<std::string> labels_;
  std::string text_;
};

}  // namespace

std::string PrintAttribute(const Attribute& value) {
  const PrintOptions options;
  return std::visit(AttributePrinter{&options}, value);
}

std::string PrintGraph(const Graph& graph, const PrintOptions& options) {
  return Printer(graph, options).Print();
}

}  // namespace thimble
