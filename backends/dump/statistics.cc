#include "backends/dump/statistics.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/dump/manifest.h"
#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble {
namespace {

// A task takes some microseconds, which is worth waking a thread for.
constexpr int64_t kTaskElements = 16 << 10;
constexpr int64_t kMaxTasks = 256;
// What is gathered or converted at a time, on the stack.
constexpr int64_t kPieceElements = 1024;

absl::Status TallyRange(const Elements& elements, int64_t first, int64_t end, double scale,
                        Tally& tally) {
  const KernelTable& kernels = SupportedKernels().front();
  const DType dtype = elements.dtype;
  if (dtype == DType::kF32 && elements.data != nullptr && elements.is_dense()) {
    kernels.tally_floats(reinterpret_cast<const float*>(elements.data) + elements.origin + first,
                         end - first, tally);
    return absl::OkStatus();
  }
  const DType wide = dtype == DType::kF64 || IsInteger(dtype) ? DType::kF64 : DType::kF32;
  const ElementwiseFn cast =
      wide == dtype ? nullptr : kernels.find_elementwise(ScalarOp::kCast, dtype, wide);
  alignas(64) std::array<std::byte, kPieceElements * sizeof(double)> piece;
  alignas(64) std::array<std::byte, kPieceElements * sizeof(double)> widened;
  for (; first < end; first += kPieceElements) {
    const int64_t count = std::min(kPieceElements, end - first);
    RETURN_IF_ERROR(elements.Read(first, count, wide == dtype ? widened.data() : piece.data()));
    if (wide != dtype) cast(piece.data(), piece.data(), piece.data(), widened.data(), count);
    if (wide == DType::kF32) {
      kernels.tally_floats(reinterpret_cast<const float*>(widened.data()), count, tally);
    } else {
      kernels.tally_doubles(reinterpret_cast<const double*>(widened.data()), count, scale, tally);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tally> TallyAll(const Elements& elements, double scale, Queue& queue) {
  const int64_t count = elements.count();
  const int64_t length = kTaskElements * DivideUp(count, kTaskElements * kMaxTasks);
  std::vector<std::pair<Tally, absl::Status>> parts(count == 0 ? 0 : DivideUp(count, length));
  queue.RunOnHost(std::ssize(parts), [&](int64_t i) {
    Tally tally;
    parts[i].second =
        TallyRange(elements, i * length, std::min(count, (i + 1) * length), scale, tally);
    parts[i].first = tally;
  });
  Tally total;
  for (const auto& [part, status] : parts) {
    RETURN_IF_ERROR(status);
    total = {std::min(total.least, part.least),
             std::max(total.most, part.most),
             total.sum + part.sum,
             total.squares + part.squares,
             total.nans + part.nans,
             total.negative_infinities + part.negative_infinities,
             total.positive_infinities + part.positive_infinities,
             total.zeros + part.zeros};
  }
  return total;
}

// A spreadsheet would compute a cell that starts like a formula, quoted or not.
std::string TextCell(std::string_view text) {
  const size_t start = text.find_first_not_of(' ');
  const bool is_formula =
      start != std::string_view::npos &&
      std::string_view("=+-@\t\r\n").find(text[start]) != std::string_view::npos;
  return absl::StrCat(is_formula ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

// The shortest text that reads back as the same number.
std::string NumberCell(double value) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

absl::StatusOr<TensorStatistics> StatisticsOf(Elements elements, Queue& queue) {
  if (elements.is_gapless()) {
    elements.shape = {elements.count()};
    elements.layout = StridedLayout({1});
  }
  ASSIGN_OR_RETURN(Tally tally, TallyAll(elements, 1, queue));
  const int64_t finite =
      elements.count() - tally.nans - tally.negative_infinities - tally.positive_infinities;
  // Only the squares of an f64 can leave the range of a double.
  double scale = 1;
  const double largest = finite == 0 ? 0 : std::max(-tally.least, tally.most);
  if (largest > 0x1p400 || (largest > 0 && largest < 0x1p-400)) {
    scale = largest > 1 ? 0x1p-600 : 0x1p600;
    ASSIGN_OR_RETURN(tally, TallyAll(elements, scale, queue));
  }
  const double none = std::nan("");
  return TensorStatistics{finite == 0 ? none : tally.least,
                          finite == 0 ? none : tally.most,
                          finite == 0 ? none : tally.sum / static_cast<double>(finite) / scale,
                          std::sqrt(tally.squares) / scale,
                          tally.nans,
                          tally.negative_infinities,
                          tally.positive_infinities,
                          tally.zeros};
}

std::string_view StatisticsHeader() {
  return "iteration,order,kernel,op_type,node,kind,index,tensor,dtype,shape,count,least,most,mean,"
         "l2_norm,nans,negative_infinities,positive_infinities,zeros\n";
}

std::string StatisticsRow(int64_t iteration, const DumpedKernel& record,
                          const DumpedTensor& tensor) {
  if (!tensor.statistics) return "";
  const auto joined = [&](std::string Origin::* field) {
    return TextCell(absl::StrJoin(
        record.nodes, "|", [&](std::string* out, const Origin& node) { *out += node.*field; }));
  };
  const TensorStatistics& of = *tensor.statistics;
  return absl::StrCat(iteration, ",", record.order, ",", TextCell(record.kernel), ",",
                      joined(&Origin::op_type), ",", joined(&Origin::name), ",", Name(tensor.kind),
                      ",", tensor.index, ",", TextCell(LabelOf(tensor)), ",", tensor.dtype, ",",
                      TextCell(ToString(tensor.shape)), ",", ElementCount(tensor.shape), ",",
                      NumberCell(of.least), ",", NumberCell(of.most), ",", NumberCell(of.mean), ",",
                      NumberCell(of.l2_norm), ",", of.nans, ",", of.negative_infinities, ",",
                      of.positive_infinities, ",", of.zeros, "\n");
}

}  // namespace thimble
