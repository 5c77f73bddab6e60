#include "backends/cpu/kernels/vector_program.h"

#include <algorithm>
#include <cstddef>

namespace thimble {
namespace {

// Long enough to hide the cost of a call, and short enough for a dozen slots to stay in L1.
constexpr int64_t kSlotBytes = 2048;
// Rows at least this long are swept one at a time where they lie, and shorter ones are gathered.
constexpr int64_t kLongRow = 64;
constexpr int kMaxSlots = kMaxScalarInputs + kMaxScalarInstructions;

template <typename Pointer>
bool IsDense(const BasicTile<Pointer>& tile, int64_t rows, int64_t columns) {
  return (columns == 1 || tile.column_stride == 1) && (rows == 1 || tile.row_stride == columns);
}

}  // namespace

// Input i has slot i, for when it must be gathered. Results share the slots after those.
struct VectorProgram::Frame {
  // What an input's slot holds. A broadcast operand is often the same from block to block.
  struct Held {
    const void* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
  };

  // The extra cache line keeps slots from lying 4 KiB apart, where loads would wait for stores.
  alignas(64) std::byte slots[kMaxSlots][kSlotBytes + 64];
  std::array<Held, kMaxScalarInputs> held;
};

VectorProgram::VectorProgram(const KernelTable& kernels, const ScalarProgram& program,
                             std::span<const DType> inputs)
    : kernels_(&kernels),
      input_bytes_(inputs.size()),
      out_bytes_(ByteSize(program.code.back().type)) {
  std::vector<DType> types(inputs.begin(), inputs.end());
  std::vector<int> last_read(inputs.size() + program.code.size(), -1);
  for (int i = 0; i < std::ssize(program.code); ++i) {
    const ScalarInstruction& instruction = program.code[i];
    for (int a = 0; a < Arity(instruction.op); ++a) last_read[instruction.args[a]] = i;
    types.push_back(instruction.type);
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    input_bytes_[i] = last_read[i] < 0 ? 0 : ByteSize(inputs[i]);
  block_elements_ = kSlotBytes / ByteSize(std::ranges::max(types, {}, BitWidth));

  // A slot is taken again only after its last reader, since a cast that widens cannot work in
  // place.
  std::vector<int> busy_until;
  for (int i = 0; i < std::ssize(program.code); ++i) {
    const ScalarInstruction& instruction = program.code[i];
    const auto free =
        std::ranges::find_if(busy_until, [&](int until) { return until < i; }) - busy_until.begin();
    busy_until.resize(std::max<size_t>(busy_until.size(), free + 1));
    busy_until[free] = last_read[program.input_count + i];
    const DType operand = types[instruction.args[Arity(instruction.op) - 1]];
    code_.push_back({kernels.find_elementwise(instruction.op, operand, instruction.type),
                     instruction.args, program.input_count + static_cast<int>(free)});
  }
}

void VectorProgram::RunBlock(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out,
                             Frame& frame) const {
  const void* registers[kMaxSlots];
  const size_t input_count = input_bytes_.size();
  for (size_t i = 0; i < input_count; ++i) {
    const Tile& input = inputs[i];
    registers[i] = input.data;
    if (input_bytes_[i] == 0 || IsDense(input, rows, columns)) continue;
    registers[i] = frame.slots[i];
    Frame::Held& held = frame.held[i];
    if (held.data == input.data && held.columns == columns && held.rows >= rows) continue;
    kernels_->copy(input_bytes_[i], rows, columns, input, {frame.slots[i], columns});
    held = {input.data, rows, columns};
  }
  const bool direct = IsDense(out, rows, columns);
  void* result = nullptr;
  for (size_t i = 0; i < code_.size(); ++i) {
    const auto& [function, args, slot] = code_[i];
    result = direct && i + 1 == code_.size() ? out.data : frame.slots[slot];
    function(registers[args[0]], registers[args[1]], registers[args[2]], result, rows * columns);
    registers[input_count + i] = result;
  }
  if (!direct) kernels_->copy(out_bytes_, rows, columns, {result, columns}, out);
}

void VectorProgram::Run(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out) const {
  if (rows == 0 || columns == 0) return;
  const size_t input_count = input_bytes_.size();
  // Rows go together unless that would mean gathering something anew for each block.
  bool together = IsDense(out, rows, columns);
  for (size_t i = 0; i < input_count; ++i) {
    together = together && (inputs[i].column_stride != 1 || inputs[i].row_stride == 0 ||
                            inputs[i].row_stride == columns);
  }
  const int64_t parts = (columns + block_elements_ - 1) / block_elements_;
  // Whole cache lines, so that only the last block of a row has a ragged end.
  const int64_t width =
      parts == 1 ? columns : std::min(block_elements_, (columns / parts + 64) / 64 * 64);
  const int64_t height = together || columns < kLongRow ? block_elements_ / width : 1;

  Frame frame;
  std::array<Tile, kMaxScalarInputs> tiles;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      for (size_t i = 0; i < input_count; ++i)
        tiles[i] = inputs[i].At(row, column, input_bytes_[i]);
      RunBlock(std::min(height, rows - row), std::min(width, columns - column), tiles.data(),
               out.At(row, column, out_bytes_), frame);
    }
  }
}

}  // namespace thimble
