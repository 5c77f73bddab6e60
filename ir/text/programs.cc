#include "ir/text/programs.h"

#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "ir/status.h"

namespace thimble::text {
namespace {

// Prints from the last instruction back. An operand is nested if it has one reader and is the next
// to be printed, for then the parser gives it the same register.
class ProgramPrinter {
 public:
  explicit ProgramPrinter(const ScalarProgram& program)
      : program_(program), next_(static_cast<int>(program.code.size()) - 1) {
    for (const ScalarInstruction& instruction : program.code) {
      for (int i = 0; i < Arity(instruction.op); ++i) ++reads_[instruction.args[i]];
    }
  }

  std::string Print() {
    std::string text = next_ >= 0 ? NextCall() : "";
    while (next_ >= 0) {
      const std::string name = Register(program_.input_count + next_);
      text = absl::StrCat(name, " = ", NextCall(), "; ", text);
    }
    return text;
  }

 private:
  std::string Register(int r) const {
    return absl::StrCat(r < program_.input_count ? "$" : "$t", r);
  }

  std::string NextCall() {
    const ScalarInstruction& instruction = program_.code[next_--];
    std::vector<std::string> operands(Arity(instruction.op));
    for (size_t i = operands.size(); i-- > 0;) {
      const int r = instruction.args[i];
      const bool nests = next_ >= 0 && r == program_.input_count + next_ && reads_[r] == 1;
      operands[i] = nests ? NextCall() : Register(r);
    }
    return absl::StrCat(PrintScalarOp(instruction), "(", absl::StrJoin(operands, ", "), ")");
  }

  const ScalarProgram& program_;
  int next_;
  std::map<int, int> reads_;
};

class ProgramParser {
 public:
  ProgramParser(Scanner& scanner, int input_count) : scanner_(scanner), program_{input_count} {}

  ScalarProgram Parse() {
    do {
      const size_t start = scanner_.Position();
      if (!scanner_.Accept("$")) {
        Call();
        continue;
      }
      const std::string name = scanner_.Name();
      scanner_.Expect("=");
      if (!named_.emplace(name, Call()).second) {
        scanner_.Fail(start, Invalid("$", name, " is defined twice"));
      }
    } while (scanner_.Accept(";"));
    return program_;
  }

 private:
  // These two return a register.
  int Operand() {
    const size_t start = scanner_.Position();
    if (!scanner_.Accept("$")) return Call();
    if (const std::string_view word = scanner_.PeekWord();
        !word.empty() && absl::ascii_isdigit(word[0])) {
      const int64_t input = scanner_.Integer();
      if (input < program_.input_count) return static_cast<int>(input);
      scanner_.Fail(start,
                    Invalid("there is no $", input, " among ", program_.input_count, " inputs"));
      return 0;
    }
    const std::string name = scanner_.Name();
    if (!named_.contains(name)) scanner_.Fail(start, Invalid("$", name, " is not defined"));
    return named_[name];
  }

  int Call() {
    const size_t start = scanner_.Position();
    // Counting calls as they open also bounds the recursion.
    if (++calls_ > kMaxScalarInstructions) {
      scanner_.Fail(start,
                    Invalid("a program has at most ", kMaxScalarInstructions, " instructions"));
    }
    ScalarInstruction instruction = ParseScalarOpName(scanner_);
    const int arity = Arity(instruction.op);
    int count = 0;
    scanner_.List("(", ")", [&] {
      const int operand = Operand();
      if (count < arity) instruction.args[count] = operand;
      ++count;
    });
    if (count != arity) {
      scanner_.Fail(start,
                    Invalid(Name(instruction.op), " takes ", arity, " operands, not ", count));
    }
    program_.code.push_back(instruction);
    return program_.input_count + static_cast<int>(program_.code.size()) - 1;
  }

  Scanner& scanner_;
  ScalarProgram program_;
  std::map<std::string, int> named_;
  int calls_ = 0;
};

}  // namespace

std::string PrintScalarOp(const ScalarInstruction& instruction) {
  if (instruction.op != ScalarOp::kCast) return std::string(Name(instruction.op));
  return absl::StrCat(Name(instruction.op), "<", instruction.type, ">");
}

std::string PrintProgram(const ScalarProgram& program) { return ProgramPrinter(program).Print(); }

ScalarInstruction ParseScalarOpName(Scanner& scanner) {
  const std::optional<ScalarOp> op = ParseScalarOp(scanner.PeekWord());
  if (!op) scanner.FailExpecting("the name of an op");
  scanner.Word();
  ScalarInstruction instruction = {op.value_or(ScalarOp::kNeg), DType::kF32};
  if (op == ScalarOp::kCast) {
    scanner.Expect("<");
    instruction.type = scanner.ElementType();
    scanner.Expect(">");
  }
  return instruction;
}

ScalarProgram ParseProgram(Scanner& scanner, int input_count) {
  return ProgramParser(scanner, input_count).Parse();
}

absl::Status AssignTypes(ScalarProgram& program, std::vector<DType> inputs) {
  if (program.input_count != std::ssize(inputs)) {
    return Invalid("expected ", program.input_count, " operands, but found ", inputs.size());
  }
  std::vector<DType> registers = std::move(inputs);
  for (ScalarInstruction& instruction : program.code) {
    std::vector<DType> operands(Arity(instruction.op));
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = registers[instruction.args[i]];
    const std::optional<DType> type = ResultType(instruction.op, operands);
    if (!type) {
      return Invalid(Name(instruction.op), " does not take (", absl::StrJoin(operands, ", "), ")");
    }
    if (instruction.op != ScalarOp::kCast) instruction.type = *type;
    registers.push_back(instruction.type);
  }
  return absl::OkStatus();
}

}  // namespace thimble::text
