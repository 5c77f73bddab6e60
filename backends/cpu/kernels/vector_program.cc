#include "backends/cpu/kernels/vector_program.h"

#include <algorithm>
#include <cstddef>

namespace thimble {
namespace {

// Long enough to hide the cost of a call, and short enough for a dozen slots to stay in L1.
constexpr int64_t kSlotBytes = 2048;
// Rows at least this long are swept one at a time where they lie, and shorter ones are gathered.
// A long program pays for more calls on each row, and for the same gathering.
constexpr int64_t kLongRow = 64;
constexpr int64_t kLongRowForEachInstruction = 32;
// Operands of this many elements have left L2, and are fetched this far ahead. The hardware would
// do so only while an instruction reads them, and not while the others compute.
constexpr int64_t kUncachedElements = 256 * 1024;
constexpr int64_t kPrefetchBytes = 4096;
constexpr int64_t kLineBytes = 64;
constexpr int kMaxSlots = kMaxScalarInputs + kMaxScalarInstructions;

int64_t LongRow(size_t instructions) {
  return std::max(kLongRow, kLongRowForEachInstruction * static_cast<int64_t>(instructions));
}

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

  // An operand that is fetched ahead. These are addresses, since they may lie past its end.
  struct Stream {
    uintptr_t start;
    int64_t row_bytes, element_bytes;
    int64_t share;  // The bytes to fetch during each instruction.
  };

  void Prefetch(int64_t row, int64_t column, int64_t instruction) const {
    for (const Stream& stream : std::span(streams).first(stream_count)) {
      const uintptr_t first = stream.start + row * stream.row_bytes +
                              column * stream.element_bytes + instruction * stream.share;
      for (int64_t offset = 0; offset < stream.share; offset += kLineBytes) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const void*>(first + offset), /*rw=*/0, /*locality=*/2);
      }
    }
  }

  // The extra cache line keeps slots from lying 4 KiB apart, where loads would wait for stores.
  alignas(64) std::byte slots[kMaxSlots][kSlotBytes + 64];
  std::array<Held, kMaxScalarInputs> held;
  std::array<Stream, kMaxScalarInputs + 1> streams;
  size_t stream_count = 0;
};

VectorProgram::VectorProgram(const KernelTable& kernels, const ScalarProgram& program,
                             std::span<const DType> inputs, int64_t elements)
    : kernels_(&kernels),
      input_bytes_(inputs.size()),
      out_bytes_(ByteSize(program.code.back().type)),
      prefetches_(elements >= kUncachedElements) {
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

bool VectorProgram::RowsGoTogether(int64_t columns, const Tile* inputs) const {
  return std::all_of(inputs, inputs + input_bytes_.size(), [&](const Tile& input) {
    return input.column_stride != 1 || input.row_stride == 0 || input.row_stride == columns;
  });
}

void VectorProgram::FindStreams(int64_t rows, int64_t columns, int64_t height, int64_t width,
                                const Tile* inputs, const MutableTile* out, Frame& frame) const {
  if (!prefetches_) return;
  const auto consider = [&](const auto& tile, int64_t bytes) {
    if (bytes == 0 || !IsDense(tile, height, width) || (rows > 1 && tile.row_stride == 0)) return;
    const int64_t ahead = IsDense(tile, rows, columns)
                              ? kPrefetchBytes
                              : (kPrefetchBytes / (columns * bytes) + 1) * tile.row_stride * bytes;
    const int64_t step = std::ssize(code_) * kLineBytes;
    frame.streams[frame.stream_count++] = {reinterpret_cast<uintptr_t>(tile.data) + ahead,
                                           tile.row_stride * bytes, bytes,
                                           (height * width * bytes + step - 1) / step * kLineBytes};
  };
  for (size_t i = 0; i < input_bytes_.size(); ++i) consider(inputs[i], input_bytes_[i]);
  const auto is_out = [&](const Tile& input) { return input.data == out->data; };
  if (out != nullptr && std::none_of(inputs, inputs + input_bytes_.size(), is_out))
    consider(*out, out_bytes_);
}

void* VectorProgram::RunBlock(int64_t row, int64_t column, int64_t rows, int64_t columns,
                              const Tile* inputs, void* out, Frame& frame) const {
  const void* registers[kMaxSlots];
  const size_t input_count = input_bytes_.size();
  for (size_t i = 0; i < input_count; ++i) {
    const Tile input = inputs[i].At(row, column, input_bytes_[i]);
    registers[i] = input.data;
    if (input_bytes_[i] == 0 || IsDense(input, rows, columns)) continue;
    registers[i] = frame.slots[i];
    Frame::Held& held = frame.held[i];
    if (held.data == input.data && held.rows >= rows &&
        (held.columns == columns || (rows == 1 && held.columns > columns))) {
      continue;
    }
    kernels_->copy(input_bytes_[i], rows, columns, input, {frame.slots[i], columns});
    held = {input.data, rows, columns};
  }
  void* result = nullptr;
  for (size_t i = 0; i < code_.size(); ++i) {
    const auto& [function, args, slot] = code_[i];
    result = out != nullptr && i + 1 == code_.size() ? out : frame.slots[slot];
    frame.Prefetch(row, column, static_cast<int64_t>(i));
    function(registers[args[0]], registers[args[1]], registers[args[2]], result, rows * columns);
    registers[input_count + i] = result;
  }
  return result;
}

void VectorProgram::Run(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out) const {
  if (rows == 0 || columns == 0) return;
  const bool together = IsDense(out, rows, columns) && RowsGoTogether(columns, inputs);
  const int64_t parts = (columns + block_elements_ - 1) / block_elements_;
  // Whole cache lines, so that only the last block of a row has a ragged end.
  const int64_t width =
      parts == 1 ? columns : std::min(block_elements_, (columns / parts + 64) / 64 * 64);
  const int64_t height = together || columns < LongRow(code_.size()) ? block_elements_ / width : 1;

  Frame frame;
  FindStreams(rows, columns, std::min(height, rows), width, inputs, &out, frame);
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t down = std::min(height, rows - row);
      const int64_t across = std::min(width, columns - column);
      const MutableTile place = out.At(row, column, out_bytes_);
      const bool direct = IsDense(place, down, across);
      const void* result =
          RunBlock(row, column, down, across, inputs, direct ? place.data : nullptr, frame);
      if (!direct) kernels_->copy(out_bytes_, down, across, {result, across}, place);
    }
  }
}

// Whole blocks are combined with each other, and what that leaves is then folded in halves.
void VectorProgram::FoldRows(int64_t rows, int64_t columns, const Tile* inputs,
                             ElementwiseFn combine, float* totals) const {
  const bool together = columns < LongRow(code_.size()) || RowsGoTogether(columns, inputs);
  int64_t height = together ? std::min(rows, block_elements_ / columns) : 1;
  Frame frame;
  FindStreams(rows, columns, height, columns, inputs, nullptr, frame);
  alignas(64) float block[kSlotBytes / sizeof(float)];
  RunBlock(0, 0, height, columns, inputs, block, frame);
  for (int64_t row = height; row < rows; row += height) {
    const int64_t down = std::min(height, rows - row);
    combine(block, RunBlock(row, 0, down, columns, inputs, nullptr, frame), nullptr, block,
            down * columns);
  }
  while (height > 1) {
    const int64_t half = height / 2;
    height -= half;
    combine(block, block + height * columns, nullptr, block, half * columns);
  }
  std::copy_n(block, columns, totals);
}

}  // namespace thimble
