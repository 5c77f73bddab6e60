// ParseGraph.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "ir/control.h"
#include "ir/quote.h"
#include "ir/status.h"
#include "ir/text/constants.h"
#include "ir/text/programs.h"
#include "ir/text/scanner.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

struct Label {
  size_t position;
  std::string name;
  // As PrintGraph writes it. %0 and %"0" differ, so that an input may have any name.
  std::string spelling;
};

// Gives the types that the text leaves out to the instructions of the node's program or epilogue.
absl::Status AssignProgramTypes(const Graph& graph, Node& node) {
  const bool is_epilogue = node.attributes.Has("epilogue");
  const std::string_view key = is_epilogue ? "epilogue" : "program";
  if (!node.attributes.Has(key)) return absl::OkStatus();
  ScalarProgram program = node.attributes.GetProgram(key);
  const int own = is_epilogue ? Info(node.op).min_inputs : 0;
  std::vector<TensorType> own_types;
  std::vector<DType> inputs;
  for (const ValueId input : node.inputs) {
    if (std::ssize(own_types) < own) {
      own_types.push_back(graph.type(input));
    } else {
      inputs.push_back(graph.type(input).dtype);
    }
  }
  if (is_epilogue) {
    node.attributes.Erase(key);
    ASSIGN_OR_RETURN(const TensorType result, InferType(node.op, own_types, node.attributes));
    inputs.insert(inputs.begin(), result.dtype);
  }
  RETURN_IF_ERROR(text::AssignTypes(program, std::move(inputs)));
  node.attributes.Set(key, std::move(program));
  return absl::OkStatus();
}

class Parser {
 public:
  Parser(std::string_view source, const std::string& folder) : scanner_(source), files_{folder} {}

  absl::StatusOr<Graph> Parse() {
    while (!scanner_.AtEnd()) ParseStatement();
    RETURN_IF_ERROR(scanner_.status());
    return std::move(graph_);
  }

 private:
  void ParseStatement() {
    if (scanner_.Peek("%")) {
      ParseNode();
    } else if (scanner_.Accept("input")) {
      ParseInput();
    } else if (scanner_.Accept("output")) {
      graph_.outputs.push_back({scanner_.Name(), ParseUse()});
      if (scanner_.Accept("updates")) ParseStateLink();
    } else if (scanner_.Accept("require")) {
      const Dim a = scanner_.Size();
      scanner_.Expect("==");
      graph_.requirements.push_back(
          {a, scanner_.Size(), scanner_.Accept("for") ? scanner_.Name() : ""});
    } else if (scanner_.Accept("weights_read")) {
      scanner_.List("[", "]", [&] { graph_.weights_read.insert(scanner_.Name()); });
    } else {
      scanner_.FailExpecting("input, output, require, weights_read or a label");
    }
  }

  Label ParseLabel() {
    const size_t position = scanner_.Position();
    scanner_.Expect("%");
    const std::string_view word = scanner_.PeekWord();
    const bool is_number = !word.empty() && std::ranges::all_of(word, absl::ascii_isdigit);
    const std::string name = is_number ? std::string(scanner_.Word()) : scanner_.Name();
    return {position, name, "%" + (is_number ? name : QuoteUnlessIdentifier(name))};
  }

  void Define(const Label& label, ValueId value) {
    if (!values_.emplace(label.spelling, value).second) {
      scanner_.Fail(label.position, Invalid(label.spelling, " is defined twice"));
    }
  }

  ValueId ParseUse() {
    const Label label = ParseLabel();
    if (const auto found = values_.find(label.spelling); found != values_.end()) {
      return found->second;
    }
    scanner_.Fail(label.position, Invalid(label.spelling, " is not defined"));
    return kNoValue;
  }

  std::vector<TensorName> ParseNames() {
    std::vector<TensorName> names;
    scanner_.List("[", "]", [&] {
      names.push_back({scanner_.Name(), scanner_.Peek("[") ? scanner_.Integers() : Ints()});
    });
    return names;
  }

  void ParseInput() {
    const Label label = ParseLabel();
    scanner_.Expect(":");
    const ValueId value = graph_.AddInput(label.name, scanner_.Type());
    Define(label, value);
    if (scanner_.Accept("names")) graph_.value(value).names = ParseNames();
  }

  void ParseStateLink() {
    const size_t position = scanner_.Position();
    const auto input = std::ranges::find(graph_.inputs(), ParseUse(), &Port::value);
    if (input == graph_.inputs().end()) {
      scanner_.Fail(position, Invalid("an output can update only an input"));
      return;
    }
    graph_.state.push_back({static_cast<int>(input - graph_.inputs().begin()),
                            static_cast<int>(graph_.outputs.size()) - 1});
  }

  // Returns kNoValue on failure.
  ValueId AddNode(size_t position, Node node) {
    if (scanner_.ok()) scanner_.Fail(position, AssignProgramTypes(graph_, node));
    if (!scanner_.ok()) return kNoValue;
    const absl::StatusOr<ValueId> value = graph_.AddNode(std::move(node));
    scanner_.Fail(position, value.status());
    return value.value_or(kNoValue);
  }

  ValueId ParseOperand() {
    if (!scanner_.Peek("weight") && !ParseDType(scanner_.PeekWord())) return ParseUse();
    const size_t position = scanner_.Position();
    Node node = {.op = Op::kConstant};
    node.attributes.Set("value", text::ParseConstant(scanner_, files_));
    return AddNode(position, std::move(node));
  }

  // It has labels of its own.
  Subgraph ParseBody() {
    if (depth_ == kMaxBodyDepth) {
      scanner_.Fail(scanner_.Position(), Invalid("bodies nest more than ", kMaxBodyDepth, " deep"));
    }
    Graph outer = std::exchange(graph_, {});
    std::map<std::string, ValueId> outer_values = std::exchange(values_, {});
    ++depth_;
    scanner_.Expect("{");
    while (!scanner_.AtEnd() && !scanner_.Peek("}")) ParseStatement();
    scanner_.Expect("}");
    --depth_;
    values_ = std::move(outer_values);
    return Subgraph(std::exchange(graph_, std::move(outer)));
  }

  Attribute ParseAttributeValue(const Node& node, const AttributeSpec& spec) {
    switch (spec.kind) {
      case AttributeKind::kInt:
        return scanner_.Integer();
      case AttributeKind::kFloat:
        return text::ParseFloat(scanner_);
      case AttributeKind::kString:
        return scanner_.Name();
      case AttributeKind::kInts:
        return scanner_.Integers();
      case AttributeKind::kDims:
        return scanner_.Sizes();
      case AttributeKind::kProgram: {
        const int inputs = static_cast<int>(node.inputs.size());
        const int further = std::max(inputs - Info(node.op).min_inputs, 0);
        return text::ParseProgram(scanner_, spec.key == "epilogue" ? 1 + further : inputs);
      }
      case AttributeKind::kBody:
        return ParseBody();
      case AttributeKind::kConstant:
        break;
    }
    return text::ParseConstant(scanner_, files_);
  }

  void ParseAttribute(Node& node) {
    const size_t position = scanner_.Position();
    const std::string key = scanner_.Name();
    const std::vector<AttributeSpec>& specs = Info(node.op).attributes;
    const auto spec = std::ranges::find(specs, key, &AttributeSpec::key);
    if (spec == specs.end()) {
      scanner_.Fail(position, Invalid(Name(node.op), " has no attribute '", key, "'"));
    } else if (node.attributes.Has(key)) {
      scanner_.Fail(position, Invalid("attribute '", key, "' is given twice"));
    } else {
      scanner_.Expect("=");
      node.attributes.Set(key, ParseAttributeValue(node, *spec));
    }
  }

  Role ParseRole() {
    for (size_t i = 0; i < text::kRoleNames.size(); ++i) {
      if (scanner_.Accept(text::kRoleNames[i])) return static_cast<Role>(i);
    }
    scanner_.FailExpecting("forward, gradient or update");
    return Role::kForward;
  }

  void ParseAnnotations(Node& node, std::vector<TensorName>& names) {
    while (true) {
      if (scanner_.Accept("names")) {
        std::ranges::move(ParseNames(), std::back_inserter(names));
      } else if (scanner_.Accept("from")) {
        scanner_.List("[", "]",
                      [&] { node.origins.push_back({scanner_.Name(), scanner_.Name()}); });
      } else if (scanner_.Accept("after")) {
        scanner_.List("[", "]", [&] { node.after.push_back(ParseUse()); });
      } else if (scanner_.Accept("role")) {
        node.role = ParseRole();
      } else {
        return;
      }
    }
  }

  void ParseNode() {
    const Label label = ParseLabel();
    scanner_.Expect("=");
    const size_t position = scanner_.Position();
    Node node = {.op = Op::kMap};
    if (const std::optional<Op> op = ParseOp(scanner_.PeekWord())) {
      node.op = *op;
      scanner_.Word();
    } else {
      const ScalarInstruction instruction = text::ParseScalarOpName(scanner_);
      node.attributes.Set("program", ScalarProgram::Of(instruction.op, instruction.type));
    }
    if (scanner_.Peek("(")) scanner_.List("(", ")", [&] { node.inputs.push_back(ParseOperand()); });
    if (scanner_.Peek("{")) scanner_.List("{", "}", [&] { ParseAttribute(node); });
    std::optional<TensorType> stated;
    if (scanner_.Accept(":")) stated = scanner_.Type();
    std::vector<TensorName> names;
    ParseAnnotations(node, names);

    const ValueId value = AddNode(position, std::move(node));
    if (value == kNoValue) return;
    if (stated && *stated != graph_.type(value)) {
      scanner_.Fail(position, Invalid("the result is ", graph_.type(value), ", not ", *stated));
    }
    graph_.value(value).names = std::move(names);
    Define(label, value);
  }

  text::Scanner scanner_;
  text::OpenFiles files_;
  Graph graph_;
  int depth_ = 0;
  std::map<std::string, ValueId> values_;
};

}  // namespace

absl::StatusOr<Graph> ParseGraph(std::string_view text, const std::string& folder) {
  return Parser(text, folder).Parse();
}

}  // namespace thimble
