#include "passes/train/buckets.h"

#include <algorithm>
#include <map>
#include <utility>

#include "passes/train/backward.h"

namespace thimble {
namespace {

// For each value, the most nodes on a path to it.
std::vector<int> Depths(const Graph& graph) {
  std::vector<int> depths(graph.value_count());
  for (const Node& node : graph.nodes()) {
    int& depth = depths[Index(node.output())];
    for (const ValueId x : node.inputs) depth = std::max(depth, depths[Index(x)] + 1);
  }
  return depths;
}

struct Bucket {
  std::vector<int64_t> members;
  int64_t bytes = 0;
};

}  // namespace

std::vector<ValueId> SumOverProcesses(Builder& b, absl::Span<const ValueId> values,
                                      int64_t bucket_bytes) {
  const std::vector<int> depths = Depths(b.graph());
  Ints order = Axes(static_cast<int>(values.size()));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return depths[Index(values[i])]; });

  std::vector<ValueId> sums(values.size());
  const auto count = [&](int64_t i) { return ElementCount(b.shape(values[i])); };
  const auto send = [&](const Bucket& bucket) {
    if (bucket.members.empty()) return;
    std::vector<ValueId> parts;
    parts.reserve(bucket.members.size());
    for (const int64_t i : bucket.members) {
      parts.push_back(Reshaped(b, values[i], {count(i)}));
    }
    const ValueId all = b.Emit(Op::kAllReduce, {b.Concat(std::move(parts), 0)});
    Dim start = 0;
    for (const int64_t i : bucket.members) {
      sums[i] = Reshaped(b, b.SliceAxis(all, 0, start, count(i)), b.shape(values[i]));
      start = start + count(i);
    }
  };

  std::map<DType, Bucket> open;
  for (const int64_t i : order) {
    const DType dtype = b.dtype(values[i]);
    const int64_t bytes = count(i).value() * ByteSize(dtype);
    if (bytes >= bucket_bytes) {
      sums[i] = b.Emit(Op::kAllReduce, {values[i]});
      continue;
    }
    Bucket& bucket = open[dtype];
    bucket.members.push_back(i);
    bucket.bytes += bytes;
    if (bucket.bytes >= bucket_bytes) send(std::exchange(bucket, {}));
  }
  for (const auto& [dtype, bucket] : open) send(bucket);
  return sums;
}

}  // namespace thimble
