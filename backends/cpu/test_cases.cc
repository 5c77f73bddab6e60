#include "backends/cpu/test_cases.h"

#include "absl/log/check.h"

namespace thimble {
namespace {

struct EpilogueCase {
  std::string_view program;
  // A letter for each operand: a (b)ias along the last axis, (f)ull, one for each (r)ow, a
  // (s)calar.
  std::string_view operands;
};

constexpr auto kEpilogues = std::to_array<EpilogueCase>({
    {"", ""},
    {"add($0, $1)", "b"},
    {"max(add(add($0, $1), $2), $3)", "bfs"},
    {"max(add($2, add($1, $0)), $3)", "fbs"},
    {"min(max($0, $1), abs($2))", "ss"},
    {"min($0, $1)", "s"},
    {"max($0, $1)", "b"},
    {"gelu(add($0, $1))", "b"},
    {"$t = add($0, $1); mul($t, sigmoid($t))", "b"},
    {"mul(mul(sigmoid($0), $0), $1)", "f"},
    {"add(gelu_tanh($0), $1)", "f"},
    {"add(gelu($0), $0)", ""},
    {"$s = sigmoid($0); add(mul($0, $s), $s)", ""},
    {"add(mul($0, sigmoid($0)), $0)", ""},
    {"mul(sigmoid($0), $1)", "f"},
    {"$t = add($0, $1); add(max($t, $2), $t)", "bs"},
    {"mul(add($0, $1), $0)", "f"},
    {"add(mul(add($0, $1), $2), $1)", "br"},
    {"add($0, $0)", ""},
    {"add($0, $1)", "r"},
    {"$unused = add($0, $1); neg($1)", "f"},
});

}  // namespace

Ints ResultShape(Op op, const Attributes& attributes, const std::vector<Tensor>& inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Tensor& input : inputs) types.push_back(input.type());
  const absl::StatusOr<TensorType> result = InferType(op, types, attributes);
  CHECK_OK(result);
  return Evaluate(result->shape, {});
}

testing::AssertionResult AgreesWithEpilogue(Op op, Attributes attributes,
                                            std::vector<Tensor> inputs, Dice& dice) {
  const EpilogueCase& epilogue = kEpilogues[dice.Between(0, kEpilogues.size() - 1)];
  const Ints result = ResultShape(op, attributes, inputs);
  for (const char kind : epilogue.operands) {
    Ints shape = result;
    if (kind == 'b') std::fill(shape.begin(), shape.end() - 1, 1);
    if (kind == 'r') shape.back() = 1;
    inputs.push_back(dice.Random(kind == 's' ? Ints{} : shape));
  }
  if (!epilogue.program.empty()) {
    attributes.Set("epilogue", ProgramOf(epilogue.program,
                                         std::vector(epilogue.operands.size() + 1, DType::kF32)));
  }
  return KernelAgrees(op, attributes, inputs, 5e-5) << "\nepilogue: " << epilogue.program;
}

WindowCase RandomWindow(Dice& dice, int64_t channels) {
  const int64_t rank = dice.OneOf({1, 2, 2, 2, 3});
  WindowCase result = {.input = {dice.OneOf({1, 1, 2})}};
  Ints strides;
  Ints dilations;
  Shape low;
  Shape high;
  const bool padded = dice.Between(0, 2) > 0;
  for (int64_t i = 0; i < rank; ++i) {
    result.window.push_back(rank == 3 ? dice.Between(1, 2) : dice.OneOf({1, 2, 3, 3, 5}));
    strides.push_back(dice.OneOf({1, 1, 2, 3}));
    dilations.push_back(dice.OneOf({1, 1, 1, 2}));
    low.emplace_back(padded ? dice.Between(0, 3) : 0);
    high.emplace_back(padded ? dice.Between(0, 2) : 0);
    const int64_t least =
        (result.window[i] - 1) * dilations[i] + 1 - low[i].value() - high[i].value();
    result.input.push_back(std::max<int64_t>(least, 1) + dice.Between(0, i + 1 == rank ? 16 : 4));
  }
  result.input.push_back(channels);
  result.attributes = {{"strides", strides},
                       {"dilations", dilations},
                       {"low", low},
                       {"high", high},
                       {"channels_last", int64_t{1}}};
  return result;
}

}  // namespace thimble
