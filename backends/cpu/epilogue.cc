#include "backends/cpu/epilogue.h"

#include <array>
#include <limits>

namespace thimble {
namespace {

bool Reads(const ScalarInstruction& instruction, int reg) {
  return std::count(instruction.args.begin(), instruction.args.begin() + Arity(instruction.op),
                    reg) > 0;
}

// Whether an instruction from `first` on reads `reg`.
bool IsReadFrom(const ScalarProgram& program, int first, int reg) {
  return std::any_of(program.code.begin() + first, program.code.end(),
                     [&](const ScalarInstruction& later) { return Reads(later, reg); });
}

// What is left after the first `taken` instructions, the last of which has replaced input 0.
ScalarProgram After(const ScalarProgram& program, int taken) {
  ScalarProgram rest = {program.input_count, {program.code.begin() + taken, program.code.end()}};
  for (ScalarInstruction& instruction : rest.code) {
    for (int& arg : instruction.args) {
      if (arg >= program.input_count)
        arg = arg == program.input_count + taken - 1 ? 0 : arg - taken;
    }
  }
  return rest;
}

}  // namespace

Epilogue::Epilogue(const KernelTable& kernels, const KernelCall& call, bool in_registers)
    : kernels_(&kernels) {
  if (!call.attributes.Has("epilogue")) return;
  ScalarProgram program = call.attributes.GetProgram("epilogue");
  const int64_t columns = call.outputs[0].shape.back();
  std::vector<DType> types = {DType::kF32};
  sources_.push_back({call.inputs.size(), sizeof(float), columns, 1});
  for (size_t i = call.inputs.size() - (program.input_count - 1); i < call.inputs.size(); ++i) {
    const Operand& operand = call.inputs[i];
    const int64_t width = operand.rank() == 0 ? 1 : operand.shape.back();
    types.push_back(operand.dtype);
    sources_.push_back({i, ByteSize(operand.dtype), ElementCount(operand.shape) > width ? width : 0,
                        width == columns ? 1 : 0});
  }
  if (in_registers) program = TakePrefix(program);
  program = TakeActivation(program);
  // The result itself is in the cache.
  int64_t largest = 0;
  for (size_t i = 1; i < sources_.size(); ++i)
    largest = std::max(largest, ElementCount(call.inputs[sources_[i].operand].shape));
  if (!program.code.empty()) rest_.emplace(kernels, program, types, largest);
}

ScalarProgram Epilogue::TakePrefix(const ScalarProgram& program) {
  int taken = 0;
  int current = 0;  // The register that holds the result so far.
  // Takes the next instruction if it is `op` of the current value, which nothing else reads, and of
  // an input that `fits`. Returns that input, or 0.
  const auto take = [&](ScalarOp op, auto fits) {
    if (taken == std::ssize(program.code)) return 0;
    const ScalarInstruction& next = program.code[taken];
    const int other = next.args[0] == current ? next.args[1] : next.args[0];
    if (next.op != op || !Reads(next, current) || other == 0 || other >= program.input_count ||
        !fits(sources_[other]) || IsReadFrom(program, taken + 1, current)) {
      return 0;
    }
    current = program.input_count + taken++;
    return other;
  };
  const int64_t columns = sources_[0].row_stride;
  const auto is_scalar = [&](const Source& s) {
    return s.row_stride == 0 && (s.column_stride == 0 || columns == 1);
  };
  bias_ = take(ScalarOp::kAdd,
               [](const Source& s) { return s.row_stride == 0 && s.column_stride == 1; });
  residual_ = take(ScalarOp::kAdd, [](const Source& s) { return s.column_stride == 1; });
  low_ = take(ScalarOp::kMax, is_scalar);
  high_ = take(ScalarOp::kMin, is_scalar);
  return After(program, taken);
}

ScalarProgram Epilogue::TakeActivation(const ScalarProgram& program) {
  const auto is = [&](int index, ScalarOp op) {
    return index < std::ssize(program.code) && program.code[index].op == op &&
           Reads(program.code[index], 0);
  };
  const int first_result = program.input_count;
  if (is(0, ScalarOp::kSigmoid) && is(1, ScalarOp::kMul) && Reads(program.code[1], first_result) &&
      !IsReadFrom(program, 2, first_result) && !IsReadFrom(program, 2, 0)) {
    activation_ = Activation::kSilu;
    return After(program, 2);
  }
  if ((is(0, ScalarOp::kGelu) || is(0, ScalarOp::kGeluTanh)) && !IsReadFrom(program, 1, 0)) {
    activation_ = is(0, ScalarOp::kGelu) ? Activation::kGelu : Activation::kGeluTanh;
    return After(program, 1);
  }
  return program;
}

Tile Epilogue::TileAt(Operands operands, int input, int64_t row, int64_t column) const {
  const Source& source = sources_[input];
  return Tile{operands[source.operand], source.row_stride, source.column_stride}.At(
      row, column, source.element_bytes);
}

Finish Epilogue::FinishAt(Operands operands, int64_t row, int64_t column) const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto at = [&](int input) {
    return input == 0 ? nullptr
                      : static_cast<const float*>(TileAt(operands, input, row, column).data);
  };
  const float* low = at(low_);
  const float* high = at(high_);
  return {.bias = at(bias_),
          .residual = at(residual_),
          .residual_stride = residual_ == 0 ? 0 : sources_[residual_].row_stride,
          .clamp = low != nullptr || high != nullptr,
          .low = low != nullptr ? *low : -kInfinity,
          .high = high != nullptr ? *high : kInfinity};
}

void Epilogue::ApplyRest(Operands operands, int64_t row, int64_t column, int64_t rows,
                         int64_t columns) const {
  if (activation_) {
    const int64_t stride = sources_[0].row_stride;
    kernels_->activate(*activation_, rows, columns,
                       As<float>(operands.back()) + row * stride + column, stride);
  }
  if (!rest_) return;
  std::array<Tile, kMaxScalarInputs> inputs;
  for (int i = 0; i < std::ssize(sources_); ++i) inputs[i] = TileAt(operands, i, row, column);
  const MutableTile out = {operands.back(), sources_[0].row_stride};
  rest_->Run(rows, columns, inputs.data(), out.At(row, column, sizeof(float)));
}

}  // namespace thimble
