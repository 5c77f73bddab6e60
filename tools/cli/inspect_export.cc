#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "exporter/checkpoint_file.h"
#include "exporter/checksum.h"
#include "exporter/container.h"
#include "exporter/dataset_file.h"
#include "exporter/paths.h"
#include "exporter/weights_file.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "tools/api/load.h"
#include "tools/cli/exports.h"
#include "tools/cli/json_values.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

// Both forms of a report, while it grows.
struct Description {
  void Line(std::string_view title, std::string_view words) {
    absl::StrAppendFormat(&text, "%-10s%s\n", title, words);
  }

  void Tensors(const std::string& title, absl::Span<const TensorInfo> tensors) {
    absl::StrAppend(&text, title, "\n");
    json[title] = Json::array();
    for (const auto& [name, type] : tensors) {
      absl::StrAppend(&text, "  ", name, ": ", type, "\n");
      json[title].push_back(FromTensor(name, type));
    }
  }

  std::string text;
  Json json;
};

std::vector<TensorInfo> WithoutState(const std::vector<TensorInfo>& ports,
                                     const Signature& signature, int StateLink::* side) {
  std::vector<TensorInfo> rest;
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (std::ranges::count(signature.state, i, side) == 0) rest.push_back(ports[i]);
  }
  return rest;
}

void DescribeSteps(const Plan& plan, const DimValues& dims, Description& out) {
  Dim flops;
  std::map<std::string, int64_t> kernels;
  for (const Step& step : plan.steps) {
    flops = flops + step.flops.Substitute(dims);
    ++kernels[step.kernel];
  }
  out.Line("FLOPs", flops.ToString());
  out.json["flops"] = FromDim(flops);
  out.Tensors("inputs", WithoutState(plan.signature.inputs, plan.signature, &StateLink::input));
  out.Tensors("outputs", WithoutState(plan.signature.outputs, plan.signature, &StateLink::output));
  if (!plan.signature.state.empty()) {
    std::vector<TensorInfo> state;
    state.reserve(plan.signature.state.size());
    for (const StateLink& link : plan.signature.state) {
      state.push_back(plan.signature.inputs[link.input]);
    }
    out.Tensors("state", state);
  }
  out.text += "ops\n";
  for (const auto& [kernel, count] : kernels) {
    absl::StrAppendFormat(&out.text, "%7d %s\n", count, kernel);
  }
  out.json["ops"] = kernels;
}

// Gives the weights file that it has verified, if any.
absl::StatusOr<std::optional<std::string>> DescribeExecutable(
    const std::string& path, const DimValues& dims, bool verify,
    const std::optional<std::string>& weights, Description& out) {
  ASSIGN_OR_RETURN(const ExecutableFile executable, ReadExecutable(path));
  ASSIGN_OR_RETURN(const CheckedPlan checked, DecodeAndCheck(executable, path));
  ASSIGN_OR_RETURN(const Architecture architecture,
                   WithContext(DecodeArchitecture(executable.architecture), path));
  const Plan& plan = checked.plan;
  int64_t elements = 0;
  for (const Architecture::Weight& weight : architecture.weights) {
    elements += ElementCount(weight.shape);
  }
  out.Line("id", ToHex(executable.id()));
  out.Line("target", plan.target);
  if (!architecture.dims.empty()) out.Line("fixed", ToString(architecture.dims));
  if (!plan.bounds.empty()) out.Line("bounds", ToString(plan.bounds));
  out.Line("weights", absl::StrCat(Count(elements, "element"), " in ",
                                   Count(std::ssize(architecture.weights), "tensor"), ", ",
                                   Bytes(plan.weight_bytes), " packed"));
  out.json.update({{"id", ToHex(executable.id())},
                   {"target", plan.target},
                   {"dims", architecture.dims},
                   {"max_dims", plan.bounds},
                   {"weight_count", architecture.weights.size()},
                   {"weight_elements", elements},
                   {"weight_bytes", plan.weight_bytes}});
  DescribeSteps(plan, dims, out);

  if (!verify && !weights) return std::nullopt;
  const auto file = FindWeights(weights.value_or(""), path, executable.id());
  if (!weights && absl::IsNotFound(file.status())) return std::nullopt;
  RETURN_IF_ERROR(file.status());
  RETURN_IF_ERROR(MapWeights(*file, executable.id(), plan, verify).status());
  return *file;
}

absl::Status DescribeWeights(const ByteSource& file, bool verify, Description& out) {
  ASSIGN_OR_RETURN(const WeightsInfo info, ReadWeightsInfo(file));
  if (verify) RETURN_IF_ERROR(VerifyWeights(file, info));
  out.Line("for", absl::StrCat("the executable ", ToHex(info.executable_id)));
  out.Line("packed",
           absl::StrCat(Count(std::ssize(info.entries), "tensor"), ", ", Bytes(info.bytes)));
  out.json.update({{"executable_id", ToHex(info.executable_id)},
                   {"weight_count", info.entries.size()},
                   {"weight_bytes", info.bytes}});
  std::vector<TensorInfo> tensors;
  tensors.reserve(info.entries.size());
  for (const WeightsInfo::Entry& entry : info.entries) tensors.push_back({entry.name, entry.type});
  out.Tensors("weights", tensors);
  return absl::OkStatus();
}

absl::Status DescribeDataset(const std::string& path, bool verify, Description& out) {
  ASSIGN_OR_RETURN(DatasetFile dataset, DatasetFile::Open(path));
  for (bool more = verify; more;) {
    ASSIGN_OR_RETURN(const std::optional<TensorMap> item, dataset.Next());
    more = item.has_value();
  }
  out.Line("items", absl::StrCat(dataset.info().count));
  out.json["count"] = dataset.info().count;
  out.text += "inputs\n";
  for (const auto& [name, dtype, smallest, largest] : dataset.info().inputs) {
    absl::StrAppend(&out.text, "  ", name, ": ", dtype, ToString(smallest),
                    smallest == largest ? "" : " to " + ToString(largest), "\n");
    out.json["inputs"].push_back(FromTensor(name, TensorType{dtype, ToShape(largest)}));
    out.json["inputs"].back()["smallest_shape"] = smallest;
  }
  return absl::OkStatus();
}

absl::Status DescribeCheckpoint(const std::string& path, bool verify, Description& out) {
  ASSIGN_OR_RETURN(const CheckpointFile file, CheckpointFile::Open(path));
  if (verify) RETURN_IF_ERROR(file.Verify());
  const CheckpointInfo& info = file.info();
  const DataPlace& place = info.place;
  out.Line("steps", absl::StrCat(info.updates));
  out.Line("loss", Name(info.step.loss));
  out.Line("optimiser", info.step.optimizer);
  out.Line("seed", absl::StrCat(info.seed));
  if (place.examples > 0) {
    out.Line("data", absl::StrCat(Count(place.epoch, "epoch"), " and ", place.offset, " of ",
                                  Count(place.examples, "example"), " done, ",
                                  place.shuffled ? "shuffled" : "in order"));
  }
  out.json.update({{"steps", info.updates},
                   {"loss", Name(info.step.loss)},
                   {"optimizer", info.step.optimizer},
                   {"seed", info.seed},
                   {"epoch", place.epoch},
                   {"offset", place.offset},
                   {"examples", place.examples},
                   {"shuffled", place.shuffled}});
  std::vector<TensorInfo> state;
  state.reserve(info.entries.size());
  for (const CheckpointInfo::Entry& entry : info.entries)
    state.push_back({entry.name, entry.type()});
  out.Tensors("state", state);
  out.Tensors("frozen", info.step.frozen);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExportReport> InspectExport(const std::string& path, const DimValues& dims,
                                           bool verify, const std::optional<std::string>& weights) {
  ASSIGN_OR_RETURN(const std::string found, FindExportedFile(path));
  ASSIGN_OR_RETURN(const auto file, OpenFile(found));
  const FileKind kind = SniffKind(*file).value_or(FileKind::kExecutable);
  ASSIGN_OR_RETURN(const Container container, ReadContainer(*file, kind));
  if (weights && kind != FileKind::kExecutable) {
    return Invalid(found, ": is no executable, so --weights does not apply");
  }
  Description out = {.json = {{"kind", Name(kind)}, {"format_version", container.version}}};
  out.Line("kind", absl::StrCat(Name(kind), ", format version ", container.version));

  std::vector<std::string> verified = {found};
  if (kind == FileKind::kExecutable) {
    ASSIGN_OR_RETURN(const auto other, DescribeExecutable(found, dims, verify, weights, out));
    if (other) verified.push_back(*other);
  } else if (kind == FileKind::kWeights) {
    RETURN_IF_ERROR(DescribeWeights(*file, verify, out));
  } else if (kind == FileKind::kCheckpoint) {
    RETURN_IF_ERROR(DescribeCheckpoint(found, verify, out));
  } else {
    RETURN_IF_ERROR(DescribeDataset(found, verify, out));
  }
  if (verify) {
    out.Line("verified", absl::StrJoin(verified, ", "));
    out.json["verified"] = verified;
  }
  return ExportReport{out.text, Dump(out.json)};
}

std::string ToJson(const FilesReport& report) { return Dump({{"files", report.files}}); }

}  // namespace thimble
