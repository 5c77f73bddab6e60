#include "exporter/architecture.h"

#include <utility>

#include "exporter/checksum.h"
#include "exporter/codec.h"
#include "exporter/format.pb.h"
#include "ir/control.h"
#include "ir/status.h"

namespace thimble {
namespace {

void AddWeightsOf(const Graph& graph, std::set<std::string_view>& seen,
                  std::vector<Constant>& weights) {
  for (const Node& node : graph.nodes()) {
    for (const std::string_view key : BodyKeys(node)) {
      AddWeightsOf(node.attributes.GetBody(key), seen, weights);
    }
    if (node.op != Op::kConstant) continue;
    const Constant& value = node.attributes.GetConstant("value");
    if (!value.is_literal() && seen.insert(value.name()).second) weights.push_back(value);
  }
}

// Each once, in the order of the graph.
std::vector<Constant> ListWeights(const Graph& graph) {
  std::vector<Constant> weights;
  std::set<std::string_view> seen;
  AddWeightsOf(graph, seen, weights);
  return weights;
}

absl::StatusOr<uint64_t> ChecksumOf(const Constant& weight) {
  ASSIGN_OR_RETURN(const Tensor value, weight.Load());
  return Checksum(BytesOf(value));
}

absl::StatusOr<uint64_t> Fingerprint(const Graph& graph) {
  ASSIGN_OR_RETURN(const std::string bytes, EncodeGraph(graph));
  return Checksum(bytes);
}

}  // namespace

std::map<std::string, Constant, std::less<>> WeightsOf(const Graph& graph) {
  std::map<std::string, Constant, std::less<>> weights;
  for (const Constant& weight : ListWeights(graph)) weights.emplace(weight.name(), weight);
  return weights;
}

absl::StatusOr<Architecture> DescribeArchitecture(const Graph& imported, DimValues dims,
                                                  const std::set<std::string>& weights_read) {
  Architecture architecture = {.dims = std::move(dims)};
  for (const Constant& weight : ListWeights(imported)) {
    architecture.weights.push_back({weight.name(), weight.dtype(), weight.shape()});
    if (!weights_read.contains(weight.name())) continue;
    ASSIGN_OR_RETURN(architecture.weights.back().checksum, ChecksumOf(weight));
  }
  ASSIGN_OR_RETURN(architecture.fingerprint, Fingerprint(imported));
  return architecture;
}

absl::Status CheckArchitecture(const Architecture& expected, const Graph& imported) {
  auto unmatched = WeightsOf(imported);
  for (const Architecture::Weight& weight : expected.weights) {
    const auto found = unmatched.extract(weight.name);
    if (found.empty()) {
      return Invalid("the model has no tensor '", weight.name, "' (", weight.type(), ")");
    }
    const Constant& actual = found.mapped();
    if (actual.dtype() != weight.dtype || actual.shape() != weight.shape) {
      return Invalid("tensor '", weight.name, "' is ", actual.dtype(), ToString(actual.shape()),
                     ", but the executable was compiled for ", weight.type());
    }
    if (!weight.checksum) continue;
    ASSIGN_OR_RETURN(const uint64_t checksum, ChecksumOf(actual));
    if (checksum != weight.checksum) {
      return Invalid("tensor '", weight.name, "' differs from the value that was compiled in");
    }
  }
  for (const Constant& weight : ListWeights(imported)) {
    if (unmatched.contains(weight.name())) {
      return Invalid("the executable has no place for tensor '", weight.name(), "'");
    }
  }
  ASSIGN_OR_RETURN(const uint64_t fingerprint, Fingerprint(imported));
  if (fingerprint != expected.fingerprint) {
    return Invalid("the weights have the same names and types, but the graphs differ in their ",
                   "inputs, outputs, ops, attributes or connections");
  }
  return absl::OkStatus();
}

std::string EncodeArchitecture(const Architecture& architecture) {
  format::Architecture message;
  for (const auto& [name, value] : architecture.dims) {
    format::NamedNumber* to = message.add_dims();
    to->set_name(name);
    to->set_value(value);
  }
  for (const auto& [name, dtype, shape, checksum] : architecture.weights) {
    format::Architecture::Weight* to = message.add_weights();
    to->set_name(name);
    to->set_dtype(Name(dtype));
    to->mutable_shape()->Add(shape.begin(), shape.end());
    if (checksum) to->set_checksum(*checksum);
  }
  message.set_fingerprint(architecture.fingerprint);
  return message.SerializeAsString();
}

absl::StatusOr<Architecture> DecodeArchitecture(std::string_view bytes) {
  format::Architecture message;
  if (!message.ParseFromString(bytes)) return Invalid("its list of weights cannot be parsed");
  Architecture architecture = {.fingerprint = message.fingerprint()};
  for (const auto& dim : message.dims()) architecture.dims.emplace(dim.name(), dim.value());
  for (const format::Architecture::Weight& from : message.weights()) {
    const std::optional<DType> dtype = ParseDType(from.dtype());
    Ints shape(from.shape().begin(), from.shape().end());
    if (!dtype || !CheckShape(ToShape(shape)).ok()) {
      return Invalid("weight '", from.name(), "' has an impossible type");
    }
    architecture.weights.push_back({from.name(), *dtype, std::move(shape)});
    if (from.has_checksum()) architecture.weights.back().checksum = from.checksum();
  }
  return architecture;
}

}  // namespace thimble
