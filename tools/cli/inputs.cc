#include "tools/cli/inputs.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <random>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "ir/io/tensor_file.h"
#include "ir/status.h"
#include "thimble/npy.h"

namespace thimble {
namespace {

// Both a name and a path may hold `=`, so the model's own names settle where to split.
size_t NameLength(std::string_view argument, absl::Span<const ModelPort> ports) {
  size_t length = argument.find('=');
  for (const ModelPort& port : ports) {
    if (argument.starts_with(port.name + "=")) length = std::max(length, port.name.size());
  }
  return length;
}

absl::StatusOr<TensorMap> ReadInputs(absl::Span<const ModelPort> ports, const InputRequest& request,
                                     TensorMap inputs) {
  for (const std::string& argument : request.files) {
    const std::string name = argument.substr(0, NameLength(argument, ports));
    const std::string path = argument.substr(name.size() + 1);
    const std::string context = absl::StrCat("input '", name, "'");
    ASSIGN_OR_RETURN(Tensor tensor, WithContext(ReadTensorFile(path), context));
    if (!inputs.emplace(name, std::move(tensor)).second) return Invalid(context, " is given twice");
  }
  if (request.archive) {
    ASSIGN_OR_RETURN(TensorMap archive, ReadNpz(*request.archive));
    inputs.merge(archive);
  }
  return inputs;
}

// NumPy makes f64 unless it is told otherwise.
absl::Status NarrowDoubles(absl::Span<const ModelPort> ports, TensorMap& inputs) {
  for (const ModelPort& port : ports) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end() || given->second.dtype() != DType::kF64 || !port.type ||
        port.type->dtype != DType::kF32) {
      continue;
    }
    ASSIGN_OR_RETURN(Tensor narrow, Tensor::Zeros(DType::kF32, given->second.shape()));
    std::ranges::transform(given->second.values<double>(), narrow.values<float>().begin(),
                           [](double value) { return static_cast<float>(value); });
    given->second = std::move(narrow);
    absl::FPrintF(stderr, "thimble: note: converting input '%s' from f64 to f32\n", port.name);
  }
  return absl::OkStatus();
}

// A value for each symbol: that of the given inputs, else of --dim, else of --max-dim, else
// the default, else 1.
DimValues ChooseDims(absl::Span<const ModelPort> ports, const TensorMap& given,
                     const InputRequest& request) {
  DimValues dims;
  std::set<std::string> symbols;
  for (const auto& [name, type, is_sequence, is_optional] : ports) {
    if (!type) continue;
    const auto tensor = given.find(name);
    for (int axis = 0; axis < type->rank(); ++axis) {
      type->shape[axis].CollectSymbols(symbols);
      const auto symbol = type->shape[axis].symbol();
      if (symbol && tensor != given.end() && axis < tensor->second.rank()) {
        dims.emplace(*symbol, tensor->second.shape()[axis]);
      }
    }
  }
  dims.insert(request.dims.begin(), request.dims.end());
  dims.insert(request.max_dims.begin(), request.max_dims.end());
  dims.insert(request.default_dims.begin(), request.default_dims.end());
  for (const std::string& symbol : symbols) {
    if (!dims.emplace(symbol, 1).second) continue;
    absl::FPrintF(stderr, "thimble: note: taking dimension '%s' as 1; set it with --dim\n", symbol);
  }
  return dims;
}

// A mask hides nothing, since a row that is all hidden gives NaN. Wide integers are mostly indices,
// and only 0 is inside every table.
void Fill(Tensor& tensor, std::string_view name, std::mt19937_64& random) {
  const DType dtype = tensor.dtype();
  const bool is_mask = dtype == DType::kBool || absl::StrContainsIgnoreCase(name, "mask");
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (is_mask) {
      tensor.SetFromDouble(i, 1);
    } else if (IsFloat(dtype) || IsCompact(dtype)) {
      // The standard's distributions differ between libraries; its engines do not.
      tensor.SetFromDouble(i, static_cast<double>(random() >> 11) * 0x1p-52 - 1);
    } else if (BitWidth(dtype) == 8) {
      tensor.data()[i] = static_cast<std::byte>(random());
    }
  }
}

}  // namespace

absl::StatusOr<TensorMap> GatherInputs(absl::Span<const ModelPort> ports,
                                       const InputRequest& request, TensorMap item) {
  ASSIGN_OR_RETURN(TensorMap inputs, ReadInputs(ports, request, std::move(item)));
  RETURN_IF_ERROR(NarrowDoubles(ports, inputs));
  if (!request.random) return inputs;

  const DimValues dims = ChooseDims(ports, inputs, request);
  std::mt19937_64 random(request.seed);
  for (const auto& [name, type, is_sequence, is_optional] : ports) {
    if (inputs.contains(name)) continue;
    const std::string context = absl::StrCat("cannot make up input '", name, "'");
    if (!type) {
      return Invalid(context, ": it has no declared shape, or a type that Thimble lacks");
    }
    ASSIGN_OR_RETURN(Tensor tensor,
                     WithContext(Tensor::Zeros(type->dtype, Evaluate(type->shape, dims)), context));
    Fill(tensor, name, random);
    inputs.emplace(name, std::move(tensor));
  }
  return inputs;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto place = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "";
  };
  return fs::equivalent(a, b, ignored) || (!place(a).empty() && place(a) == place(b));
}

absl::Status CheckOutputIsNoSource(const std::string& output,
                                   absl::Span<const std::optional<std::string>> sources) {
  for (const std::optional<std::string>& source : sources) {
    if (source && IsSameFile(output, *source)) {
      return Invalid(output, ": writing this would replace a file that the command needs");
    }
  }
  return absl::OkStatus();
}

}  // namespace thimble
