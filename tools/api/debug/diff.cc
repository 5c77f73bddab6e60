// Diff: aligns two sides and compares them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "backends/dump/statistics.h"
#include "ir/status.h"
#include "thimble/debug.h"
#include "tools/api/debug/difference.h"
#include "tools/api/debug/side.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

// Rounding accumulates along the graph, so these are looser than those of a check.
Limits LimitsAlongGraph(const Tolerance& tolerance, std::initializer_list<DType> types) {
  double epsilon = 0;
  for (const DType dtype : types) epsilon = std::max(epsilon, EpsilonOf(dtype));
  return {tolerance.relative.value_or(std::max(1e-3, 32 * epsilon)),
          tolerance.absolute.value_or(epsilon == 0 ? 0 : 1e-6)};
}

struct Summary {
  TensorType type;
  TensorStatistics statistics;

  Tensor Sizes() const {
    const auto count = static_cast<double>(std::max<int64_t>(1, ElementCount(type.shape).value()));
    return Tensor::Of<double>({4}, {statistics.least, statistics.most, statistics.mean,
                                    statistics.l2_norm / std::sqrt(count)});
  }
  std::string NonFinite() const {
    return absl::StrCat(statistics.nans, " NaN, ", statistics.negative_infinities, " -inf, ",
                        statistics.positive_infinities, " inf");
  }
};

absl::StatusOr<Summary> Summarize(const SavedTensor& saved) {
  if (saved.statistics) return Summary{saved.row.type, *saved.statistics};
  ASSIGN_OR_RETURN(const Tensor tensor, saved.read());
  Elements elements = Elements::Dense(tensor.dtype(), tensor.shape());
  elements.data = tensor.data();
  ASSIGN_OR_RETURN(const auto cpu, DeviceOrCpu(nullptr));
  ASSIGN_OR_RETURN(const auto queue, cpu->OpenQueue({}));
  ASSIGN_OR_RETURN(const TensorStatistics statistics, StatisticsOf(std::move(elements), *queue));
  return Summary{tensor.type(), statistics};
}

absl::StatusOr<Difference> CompareStatistics(const SavedTensor& a, const SavedTensor& b,
                                             const Tolerance& tolerance) {
  ASSIGN_OR_RETURN(const Summary x, Summarize(a));
  ASSIGN_OR_RETURN(const Summary r, Summarize(b));
  Difference difference = Measure(
      x.Sizes(), r.Sizes(), LimitsAlongGraph(tolerance, {x.type.dtype, r.type.dtype, DType::kF32}));
  difference.mismatches = difference.non_finite = 0;  // They would count statistics.
  difference.note = "by statistics alone";
  if (x.type.shape != r.type.shape) {
    difference.agrees = false;
    difference.note = absl::StrCat("shape: ", x.type, " against ", r.type);
  } else if (x.NonFinite() != r.NonFinite()) {
    difference.agrees = false;
    difference.relative = difference.cosine = std::numeric_limits<double>::infinity();
    difference.note = absl::StrCat(x.NonFinite(), " against ", r.NonFinite());
  }
  return difference;
}

class Aligner {
 public:
  Aligner(const Tolerance& tolerance, DiffReport& report)
      : tolerance_(tolerance), report_(report) {}

  // `b_leads` takes the order and the nodes from `b`.
  absl::Status CompareRuns(const SavedRun& a, const SavedRun& b, bool b_leads) {
    std::map<std::pair<std::string_view, int64_t>, const SavedTensor*> others;
    for (const SavedTensor& other : (b_leads ? a : b).tensors) {
      others[{other.key, other.row.repeat}] = &other;
    }
    for (const SavedTensor& leader : (b_leads ? b : a).tensors) {
      const auto found = others.find({leader.key, leader.row.repeat});
      if (found == others.end()) continue;
      const SavedTensor& x = b_leads ? *found->second : leader;
      const SavedTensor& r = b_leads ? leader : *found->second;
      ASSIGN_OR_RETURN(ComparedTensor row, Compare(x, r, leader.row));
      if (!row.difference.agrees) NoteDivergence(row, leader.kernel);
      report_.tensors.push_back(std::move(row));
    }
    open_kernel_ = -1;
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<ComparedTensor> Compare(const SavedTensor& a, const SavedTensor& b,
                                         ComparedTensor row) const {
    if (!a.read || !b.read) {
      ASSIGN_OR_RETURN(row.difference, CompareStatistics(a, b, tolerance_));
      return row;
    }
    ASSIGN_OR_RETURN(const Tensor x, a.read());
    ASSIGN_OR_RETURN(const Tensor r, b.read());
    // A file's type may be wider than the one that the tensor was rounded to.
    const bool is_float = IsFloat(r.dtype());
    row.difference = Measure(
        x, r,
        LimitsAlongGraph(tolerance_, {x.dtype(), r.dtype(), is_float ? a.row.type.dtype : r.dtype(),
                                      is_float ? b.row.type.dtype : r.dtype()}));
    if (row.kernel.empty()) row.type = x.type();
    return row;
  }

  void NoteDivergence(const ComparedTensor& row, int64_t kernel) {
    const bool is_first = !report_.first_divergence;
    if (is_first) report_.first_divergence = row;
    if (!is_first && (kernel < 0 || kernel != open_kernel_)) return;
    if (row.kind == ComparedTensor::Kind::kWeight) {
      report_.differing_weights.push_back(row.name);
      open_kernel_ = kernel;
    } else if (row.kind == ComparedTensor::Kind::kOutput) {
      report_.first_divergence = row;
      open_kernel_ = -1;
    }
  }

  const Tolerance& tolerance_;
  DiffReport& report_;
  int64_t open_kernel_ = -1;  // The first divergence is a weight of this kernel.
};

struct RunPair {
  const SavedRun* a;
  const SavedRun* b;
};

absl::StatusOr<std::vector<RunPair>> PairRuns(const Side& a, const Side& b) {
  // A .npz file has one run, and goes with the first.
  if (!a.is_dump || !b.is_dump) {
    return std::vector<RunPair>{{&a.parts[0].runs[0], &b.parts[0].runs[0]}};
  }
  if (a.parts.size() != b.parts.size()) {
    return Invalid(
        "the two hold different numbers of dumps, so name one of ",
        absl::StrJoin((a.parts.size() > b.parts.size() ? a : b).parts, ", ",
                      [](std::string* out, const Side::Part& part) { *out += part.path; }));
  }
  std::vector<RunPair> pairs;
  for (size_t i = 0; i < a.parts.size(); ++i) {
    const std::vector<SavedRun>& others = b.parts[i].runs;
    const bool are_single = a.parts[i].runs.size() == 1 && others.size() == 1;
    for (const SavedRun& run : a.parts[i].runs) {
      const auto other = are_single
                             ? others.begin()
                             : std::ranges::find(others, run.iteration, &SavedRun::iteration);
      if (other != others.end()) pairs.push_back({&run, &*other});
    }
  }
  if (pairs.empty()) return Invalid("the dumps have no iteration in common; name a folder of each");
  std::ranges::stable_sort(pairs, {}, [](const RunPair& pair) { return pair.a->iteration; });
  return pairs;
}

int64_t TensorCount(const Side& side) {
  int64_t count = 0;
  for (const Side::Part& part : side.parts) {
    for (const SavedRun& run : part.runs) count += std::ssize(run.tensors);
  }
  return count;
}

std::string SomeNames(const SavedRun& run) {
  constexpr size_t kShown = 3;
  std::vector<std::string> names;
  for (const SavedTensor& tensor : run.tensors) {
    if (names.size() < kShown && tensor.row.kind == ComparedTensor::Kind::kOutput) {
      names.push_back(absl::StrCat("'", tensor.row.name, "'"));
    }
  }
  return names.empty() ? "no result with a name" : absl::StrJoin(names, ", ");
}

}  // namespace

absl::StatusOr<DiffReport> Diff(const std::string& a, const std::string& b,
                                const Tolerance& tolerance) {
  return NoThrow([&]() -> absl::StatusOr<DiffReport> {
    RETURN_IF_ERROR(CheckTolerance(tolerance));
    ASSIGN_OR_RETURN(const Side side_a, Side::Open(a));
    ASSIGN_OR_RETURN(const Side side_b, Side::Open(b));
    ASSIGN_OR_RETURN(const std::vector<RunPair> pairs, PairRuns(side_a, side_b));
    DiffReport report = {a, b};
    Aligner aligner(tolerance, report);
    for (const RunPair& pair : pairs) {
      RETURN_IF_ERROR(aligner.CompareRuns(*pair.a, *pair.b, side_b.is_dump && !side_a.is_dump));
    }
    if (std::ranges::all_of(report.tensors, [](const ComparedTensor& row) {
          return row.kind == ComparedTensor::Kind::kGraphInput ||
                 row.kind == ComparedTensor::Kind::kWeight;
        })) {
      return Invalid("the two have no computed tensor in common by ONNX name: ", a, " starts with ",
                     SomeNames(*pairs[0].a), ", and ", b, " with ", SomeNames(*pairs[0].b));
    }
    report.only_in_a = TensorCount(side_a) - std::ssize(report.tensors);
    report.only_in_b = TensorCount(side_b) - std::ssize(report.tensors);
    return report;
  });
}

}  // namespace thimble
