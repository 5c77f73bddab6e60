#include <algorithm>
#include <utility>

#include "exporter/dataset_file.h"
#include "exporter/metadata.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

// Whether `actual` is `declared` with a size for each bare symbol. `sizes` remembers them.
bool IsInstance(const Shape& actual, const Shape& declared,
                std::map<std::string, Dim, std::less<>>& sizes) {
  return std::ranges::equal(actual, declared, [&](const Dim& size, const Dim& expected) {
    const auto symbol = expected.symbol();
    return size == (symbol ? sizes.emplace(*symbol, size).first->second : expected);
  });
}

// Models often declare their outputs' shapes loosely, so only numbers that differ count there.
bool OutputAgrees(const TensorType& actual, const TensorType& declared, bool has_fixed_dims) {
  if (actual.dtype != declared.dtype) return false;
  return has_fixed_dims || actual.rank() != declared.rank() ||
         std::ranges::equal(actual.shape, declared.shape, [](const Dim& a, const Dim& b) {
           return !a.is_static() || !b.is_static() || a == b;
         });
}

template <typename Agrees>
absl::Status ComparePorts(std::string_view role, absl::Span<const ModelPort> ports,
                          absl::Span<const TensorInfo> listed, const Agrees& agrees) {
  constexpr std::string_view kWords = " doesn't match the info from the metadata";
  for (const auto& [name, type, is_sequence, is_optional] : ports) {
    const auto found = std::ranges::find(listed, MetadataName(name), &TensorInfo::name);
    if (found == listed.end()) {
      return Invalid("the model's ", role, " '", name, "'", kWords, ", which has no such ", role);
    }
    if (type && !agrees(found->type, *type)) {
      return Invalid("the model's ", role, " '", name, "' (", *type, ")", kWords, " (", found->type,
                     ")");
    }
  }
  if (ports.size() == listed.size()) return absl::OkStatus();
  return Invalid("the model's number of ", role, "s (", ports.size(), ")", kWords, " (",
                 listed.size(), ")");
}

absl::Status CompareWithMetadata(const ModelState& model, const Metadata& metadata) {
  std::map<std::string, Dim, std::less<>> sizes;
  RETURN_IF_ERROR(ComparePorts("input", model.inputs, metadata.inputs,
                               [&](const TensorType& actual, const TensorType& declared) {
                                 return actual.dtype == declared.dtype &&
                                        IsInstance(actual.shape, declared.shape, sizes);
                               }));
  const bool has_fixed_dims =
      std::ranges::any_of(sizes, [](const auto& entry) { return entry.second.is_static(); });
  return ComparePorts("output", model.outputs, metadata.outputs,
                      [&](const TensorType& actual, const TensorType& declared) {
                        return OutputAgrees(actual, declared, has_fixed_dims);
                      });
}

// One input of the dataset.
struct Column {
  std::string name;
  const ItemSource* source;
  std::optional<TensorType> type;  // If the model declares none, the first item sets it.
};

// `sizes` holds the symbols that the item's earlier tensors have set.
absl::Status CheckTensor(Column& column, const Tensor& tensor, const DimValues& max_dims,
                         std::map<std::string, Dim, std::less<>>& sizes) {
  if (!column.type) {
    column.type = {tensor.dtype()};
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      column.type->shape.push_back(Dim::Symbol(absl::StrCat(column.name, "_", axis)));
    }
  }
  DimValues known;
  for (const auto& [symbol, size] : sizes) known.emplace(symbol, size.value());
  if (!IsInstance(ToShape(tensor.shape()), column.type->shape, sizes)) {
    Shape expected = column.type->shape;
    for (Dim& size : expected) size = size.Substitute(known);
    return Invalid("The shape provided ", ToString(tensor.shape()),
                   " didn't match the one expected ", ToString(expected));
  }
  for (const auto& [symbol, size] : sizes) {
    const auto bound = max_dims.find(symbol);
    if (bound != max_dims.end() && size.value() > bound->second) {
      return Invalid("dimension '", symbol, "' is ", size,
                     ", but the model was compiled for at most ", bound->second);
    }
  }
  if (tensor.dtype() != column.type->dtype) {
    return Invalid("Type discrepancy for tensor ", column.name, ": expected ", column.type->dtype,
                   ", but got ", tensor.dtype());
  }
  return CheckShape(ToShape(tensor.shape()));
}

absl::StatusOr<std::vector<Column>> FindColumns(const ModelState& model, const ItemSources& inputs,
                                                const std::optional<Metadata>& metadata) {
  for (const auto& [name, source] : inputs) {
    if (std::ranges::count(model.inputs, name, &ModelPort::name) == 0) {
      return Invalid(model.name, ": the model has no input '", name, "'");
    }
    if (!source) return Invalid("input '", name, "' has no source of items");
  }
  std::vector<Column> columns;
  for (const auto& [name, type, is_sequence, is_optional] : model.inputs) {
    const auto source = inputs.find(name);
    if (source == inputs.end()) continue;
    columns.push_back({name, &source->second, type});
    if (!metadata) continue;
    columns.back().type =
        std::ranges::find(metadata->inputs, MetadataName(name), &TensorInfo::name)->type;
  }
  return columns;
}

absl::StatusOr<std::vector<Tensor>> NextItem(std::vector<Column>& columns, int64_t index,
                                             int64_t count, const DimValues& max_dims) {
  std::vector<Tensor> item;
  std::map<std::string, Dim, std::less<>> sizes;
  for (Column& column : columns) {
    const std::string context = absl::StrCat("input '", column.name, "', item ", index);
    ASSIGN_OR_RETURN(std::optional<Tensor> tensor, WithContext((*column.source)(), context));
    if (!tensor) {
      return absl::OutOfRangeError(absl::StrCat("Unexpectedly reached the end of input '",
                                                column.name, "' after ", index, " of ", count,
                                                " items"));
    }
    RETURN_IF_ERROR(WithContext(CheckTensor(column, *tensor, max_dims, sizes), context));
    item.push_back(*std::move(tensor));
  }
  return item;
}

}  // namespace

absl::Status ExportDataset(const Model& model, const ItemSources& inputs, int64_t count,
                           const std::string& file, const std::optional<std::string>& metadata,
                           const ItemSources& labels) {
  return NoThrow([&]() -> absl::Status {
    const ModelState& state = ModelState::Of(model);
    if (count < 1) return Invalid("a dataset needs at least one item, but the count is ", count);
    std::optional<Metadata> info;
    if (metadata) {
      ASSIGN_OR_RETURN(info, ReadMetadata(*metadata));
      RETURN_IF_ERROR(WithContext(CompareWithMetadata(state, *info), *metadata));
    }
    ASSIGN_OR_RETURN(std::vector<Column> columns, FindColumns(state, inputs, info));
    for (const auto& [name, source] : labels) {
      if (!source) return Invalid("the labels '", name, "' have no source of items");
      if (std::ranges::count(state.inputs, name, &ModelPort::name) > 0) {
        return Invalid("'", name, "' is an input of the model, and so cannot name the labels");
      }
      columns.push_back({name, &source});
    }
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), &Column::name);

    const DimValues max_dims = info ? info->max_dims : DimValues();
    ASSIGN_OR_RETURN(DatasetWriter writer, DatasetWriter::Create(file, names, std::ssize(labels)));
    for (int64_t index = 0; index < count; ++index) {
      ASSIGN_OR_RETURN(std::vector<Tensor> item, NextItem(columns, index, count, max_dims));
      for (Tensor& tensor : item) {
        ASSIGN_OR_RETURN(tensor, tensor.ToPlain());
      }
      RETURN_IF_ERROR(writer.Add(item));
    }
    return writer.Commit();
  });
}

}  // namespace thimble
