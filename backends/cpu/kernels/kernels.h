// The vector kernels of each instruction set. They run on the calling thread, allocate nothing, and
// touch no byte outside their operands. Strides count elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>

#include "ir/scalar_op.h"

namespace thimble {

// out[i] = op(a[i], b[i], c[i]) for i < count. `out` may be an operand with elements of its size.
using ElementwiseFn = void (*)(const void* a, const void* b, const void* c, void* out,
                               int64_t count);

// sum[i] += *scale * x[i] for i < count.
using AddScaledFn = void (*)(const void* scale, const void* x, void* sum, int64_t count);

// Rows and columns in memory.
template <typename Pointer>
struct BasicTile {
  // The tile that starts at this element.
  BasicTile At(int64_t row, int64_t column, int64_t element_bytes) const {
    using Byte = std::conditional_t<std::is_same_v<Pointer, void*>, std::byte, const std::byte>;
    const int64_t offset = (row * row_stride + column * column_stride) * element_bytes;
    return {static_cast<Byte*>(data) + offset, row_stride, column_stride};
  }

  Pointer data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};
using Tile = BasicTile<const void*>;
using MutableTile = BasicTile<void*>;

// What a kernel does to its results while they are still in registers, in this order.
struct Finish {
  const float* bias = nullptr;  // Added to each row.
  const float* residual =
      nullptr;  // Added; it has the rows of the result, `residual_stride` apart.
  int64_t residual_stride = 0;
  bool clamp = false;  // min(max(x, low), high)
  float low = 0;
  float high = 0;
};

// The functions that follow a product so often, and cost so much, that they have a kernel.
enum class Activation : uint8_t {
  kSilu,  // x * sigmoid(x)
  kGelu,
  kGeluTanh,
};

// A packed matrix [K, N] is [N / kPanelWidth][K][kPanelWidth], padded with zeros. A panel's row is
// one cache line, and a whole number of vectors on every instruction set.
inline constexpr int64_t kPanelWidth = 16;

// out[rows, columns] = A * B. Row r of A is the `run_length` floats at rows[r] + offset, for each
// of `run_offsets` in turn, which lets a convolution read its input where it lies. A may be a
// transposed matrix: runs of one float are quick too, if most rows lie one float after the row
// before.
struct GemmBlock {
  std::span<const float* const> rows;
  std::span<const int64_t> run_offsets;
  int64_t run_length = 0;
  const float* panels = nullptr;  // B, packed and aligned to 64 bytes.
  int64_t columns = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
  Finish finish;
  // The panels that this thread will probably want next, which are fetched meanwhile. May be null.
  const float* next_panels = nullptr;
  // From one panel to the next, if B is only some of the rows of a packed matrix.
  int64_t panel_stride = 0;
  // If not null, the offset of each row from `out`, in place of `out_stride`.
  const int64_t* out_offsets = nullptr;
  bool accumulate = false;  // Whether the product is added to what `out` holds.
};

// Narrow weights are packed as f32 ones are, in their own type, or else in *pairs* of rows, as
// [N / kPanelWidth][K / 2][kPanelWidth]. A pair of compact integers is a byte, with the first row
// in its low half, and a pair of bytes is two. This turns the first kind into unsigned codes, and
// the second into signed ones, when it is xored in.
constexpr uint8_t PairedFlip(DType type) {
  return type == DType::kU8 ? 0x80 : (type == DType::kI4 ? 8 : (type == DType::kI2 ? 2 : 0));
}

// Some columns of a packed matrix that stands for (codes - zeros) * scales.
struct NarrowPanels {
  DType type = DType::kI8;
  const std::byte* codes = nullptr;
  int64_t panel_bytes = 0;
  int64_t columns = 0;
  // These have a row, `block_stride` after the one before, for each `block` rows of the codes.
  const void* scales = nullptr;
  const void* zeros = nullptr;
  int64_t block = 1, block_stride = 0;
};

// out[rows, columns] = (A * (codes - zeros)) * scales, for pairs of bytes in one block. The sums
// wrap around in 32 bits.
struct IntegerProduct {
  std::span<const int16_t* const> rows;
  int64_t depth = 0;
  NarrowPanels weights;
  bool gives_floats = true;  // Otherwise `scales` and `out` are i32, and there is no `finish`.
  void* out = nullptr;
  int64_t out_stride = 0;
  Finish finish;
};

// out[rows, columns] = A' * B, or += with `accumulate`, for two packed matrices of one small depth.
// Both sizes are multiples of kPanelWidth.
struct PanelProduct {
  const float* a = nullptr;
  const float* b = nullptr;
  int64_t panel_stride = 0;
  int64_t depth = 0, rows = 0, columns = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
  bool accumulate = false;
};

// out[rows, columns] = A * B, or += with `accumulate`, where A is [depth / kPanelWidth][rows]
// [kPanelWidth] and B is packed. The depth and the columns are multiples of kPanelWidth.
struct TileProduct {
  const float* a = nullptr;
  const float* b = nullptr;
  int64_t a_stride = 0, b_stride = 0;  // Along the outermost axis of each.
  int64_t depth = 0, rows = 0, columns = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
  bool accumulate = false;
  std::span<const std::byte> ahead;  // Fetched meanwhile, as far as there is time.
};

// The taps, from `first` until before `end`, of a window that starts at `start` and that fall
// inside an axis of `size`.
struct TapRange {
  int64_t first, end;
};
inline TapRange TapsInside(int64_t start, int64_t window, int64_t dilation, int64_t size) {
  const auto taps_before = [&](int64_t position) {
    return position <= start ? 0 : std::min(window, (position - start + dilation - 1) / dilation);
  };
  return {taps_before(0), taps_before(size)};
}

// One output row of a depthwise convolution or a pool over [..., width, channels]. The window's
// outer two axes have already been clipped to the input; the kernel clips along the width.
struct WindowRow {
  enum class Kind : uint8_t { kFilter, kSum, kMax };
  struct Outer {
    int64_t count = 1;
    int64_t in_stride = 0;
    int64_t filter_stride = 0;
  };

  Kind kind = Kind::kFilter;
  const float* in = nullptr;      // The start of the first input row in the window.
  const float* filter = nullptr;  // [window, channels] for that row, with taps `tap_stride` apart.
  int64_t tap_stride = 0;
  Outer depth, height;
  int64_t width = 0, channels = 0;
  int64_t window = 1, stride = 1, dilation = 1, low = 0;
  float* out = nullptr;  // [out_width, channels], with pixels `out_stride` apart.
  int64_t out_width = 0, out_stride = 0;
  Finish finish;
};

// One of the linear maps of Winograd's convolution, from a square of pixels to another, for each
// channel. A 4x4 tile of the result of a 3x3 filter is kOutput(kInput(x) * kFilter(w)).
struct TileTransform {
  enum class Kind : uint8_t {
    kInput,       // 6x6 to 6x6
    kFilter,      // 3x3 to 6x6
    kOutput,      // 6x6 to 4x4
    kOutputGrad,  // The adjoint of kOutput.
    kFilterGrad,  // The adjoint of kFilter.
  };

  Kind kind = Kind::kInput;
  // Each pixel, in row-major order. Its channels are `panels` runs of kPanelWidth, a stride apart.
  const float* const* from = nullptr;
  float* const* to = nullptr;
  int64_t panels = 0;
  int64_t from_stride = kPanelWidth, to_stride = kPanelWidth;
  // From a pixel to one that a later call will probably take, which is fetched meanwhile.
  int64_t from_ahead = 0, to_ahead = 0;
  // Only for kOutput, whose residual is that of each pixel in `residuals`, if that is not null.
  Finish finish;
  const float* const* residuals = nullptr;
};

// For softmax(scale * x + mask).
struct SoftmaxOptions {
  float scale = 1;
  const float* mask = nullptr;
  // Where the mask is at most this, x counts as 0, whatever it holds. NaN hides nothing.
  float hide_at_most = std::numeric_limits<float>::quiet_NaN();
  bool zero_nans = false;  // Whether a row that would be NaN is 0.
};

// What is known of the elements so far. The first four are over the finite ones.
struct Tally {
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  double sum = 0;
  double squares = 0;
  int64_t nans = 0, negative_infinities = 0, positive_infinities = 0, zeros = 0;
};

struct KernelTable {
  std::string_view name;
  // The tile that `gemm` holds in registers. Blocks that are multiples of it waste nothing.
  int64_t gemm_rows = 0;
  int64_t gemm_columns = 0;

  // The function for `op` on operands of type `operand`, giving `result`. On f16, bf16 and the
  // compact types there are only casts and select; the last are cast only to and from f32.
  ElementwiseFn (*find_elementwise)(ScalarOp op, DType operand, DType result) = nullptr;
  // For f64 and the integers.
  AddScaledFn (*find_add_scaled)(DType type) = nullptr;
  // For elements of 1, 2, 4 or 8 bytes. The tiles must not overlap.
  void (*copy)(int64_t element_bytes, int64_t rows, int64_t columns, Tile from,
               MutableTile to) = nullptr;
  // In place, on rows that are `stride` apart.
  void (*activate)(Activation activation, int64_t rows, int64_t columns, float* x,
                   int64_t stride) = nullptr;
  void (*gemm)(const GemmBlock& block) = nullptr;
  // Writes `depth` rows from `first` on as a packed f32 matrix. Compact integers lie in pairs.
  void (*widen_panels)(const NarrowPanels& weights, int64_t first, int64_t depth,
                       float* to) = nullptr;
  void (*multiply_integers)(const IntegerProduct& product) = nullptr;
  void (*multiply_panels)(const PanelProduct& product) = nullptr;
  void (*window_row)(const WindowRow& row) = nullptr;
  // For the first `channels` of a max pool's row: adds each of `dy`, which is laid out as row.out,
  // to `dx`, which is laid out as row.in, at its window's first NaN or else first largest element.
  void (*max_grad_row)(const WindowRow& row, int64_t channels, const float* dy,
                       float* dx) = nullptr;
  // sums[c] += a[r, c] * b[r, c] over the rows r of two f32 tiles whose rows are dense.
  void (*add_products)(int64_t rows, int64_t columns, Tile a, Tile b, float* sums) = nullptr;
  // False if a kOutput met an infinity or NaN, before its finish.
  bool (*transform_tile)(const TileTransform& tile) = nullptr;
  void (*multiply_tiles)(const TileProduct& product) = nullptr;
  // These add to `tally`. Its two sums take the elements times `scale`.
  void (*tally_floats)(const float* x, int64_t count, Tally& tally) = nullptr;
  void (*tally_doubles)(const double* x, int64_t count, double scale, Tally& tally) = nullptr;

  // In these, `out` may be `x`.

  void (*softmax)(const float* x, const SoftmaxOptions& options, float* out,
                  int64_t count) = nullptr;
  // out = y / sqrt(mean(y * y) + epsilon), where y is x, less its mean if `center`.
  void (*norm)(const float* x, bool center, double epsilon, float* out, int64_t count) = nullptr;
  double (*sum)(const float* x, int64_t count) = nullptr;
  // NaN if there is one, and -infinity for no elements.
  double (*max)(const float* x, int64_t count) = nullptr;

  // The gradients for x, given the result `y` of softmax, or the operand of norm. `out` may be any
  // operand.

  void (*softmax_grad)(const float* y, const float* dy, const SoftmaxOptions& options, float* out,
                       int64_t count) = nullptr;
  void (*norm_grad)(const float* x, const float* dy, bool center, double epsilon, float* out,
                    int64_t count) = nullptr;
};

// The tables that this CPU can run, best first. There is at least one.
std::span<const KernelTable> SupportedKernels();

}  // namespace thimble
