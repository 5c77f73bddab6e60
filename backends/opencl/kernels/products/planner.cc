#include "backends/opencl/kernels/products/planner.h"

#include <algorithm>
#include <bit>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/opencl/kernels/products/index_map.h"
#include "backends/opencl/kernels/products/sources.h"
#include "backends/opencl/kernels/scalar_source.h"
#include "ir/op.h"

namespace thimble::opencl::products {
namespace {

std::string_view File(std::string_view stem) {
  static const absl::NoDestructor files(Sources());
  return files->at(absl::StrCat(stem, ".cl"));
}

// What result.cl needs before it.
std::string PrintEpilogue(const Result& result, int width) {
  std::string text = "#define EACH_OPERAND(X)";
  for (size_t i = 0; i < result.operands.size(); ++i) absl::StrAppend(&text, " X(operand", i, ")");
  if (result.epilogue == nullptr) return text + "\n#define epilogue(value) value\n";
  const std::vector inputs(result.operands.size() + 1, DType::kF32);
  return absl::StrCat(text, "\n", PrintFunction("epilogue", *result.epilogue, inputs, width), "\n");
}

}  // namespace

Ints BroadcastStrides(const Operand& operand) {
  Ints strides = operand.strides;
  for (int i = 0; i < operand.rank(); ++i) {
    if (operand.shape[i] <= 1) strides[i] = 0;
  }
  return strides;
}

Result Result::Of(const KernelCall& call) {
  const size_t inputs = call.inputs.size();
  Result result = {.memory = OperandAt(inputs), .row_stride = call.outputs[0].shape.back()};
  if (call.attributes.Has("epilogue")) result.epilogue = &call.attributes.GetProgram("epilogue");
  for (size_t i = inputs - EpilogueOperandCount(call.attributes); i < inputs; ++i) {
    const Ints& shape = call.inputs[i].shape;
    const int64_t columns = shape.empty() ? 1 : shape.back();
    result.operands.push_back(
        {OperandAt(i), ElementCount(shape) > columns ? columns : 0, columns > 1 ? 1 : 0});
  }
  return result;
}

int64_t Planner::width() const {
  // A GPU computes in scalars, but moves four floats at a time.
  if (!device_->is_cpu) return 4;
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(device_->float_vector_width, 4, kPanel));
}

int64_t Planner::Items(int64_t on_gpu) const {
  if (device_->is_cpu) return 1;
  return std::bit_floor<uint64_t>(
      std::min({on_gpu, device_->max_work_group_size, device_->max_work_item_sizes[0]}));
}

MemoryArgument Planner::Reserve(int64_t floats) {
  const MemoryArgument memory = {.kind = MemoryArgument::Kind::kScratch,
                                 .byte_offset = scratch_bytes_};
  scratch_bytes_ += RoundUp(ByteSize(DType::kF32, floats), 64);
  launches_->scratch_bytes = std::max(launches_->scratch_bytes, scratch_bytes_);
  return memory;
}

void Planner::Add(Invocation invocation) {
  if (invocation.groups == 0) return;
  Launch& launch = launches_->launches.emplace_back();
  launch.entry = invocation.kernel;
  launch.local[0] = invocation.items;
  launch.global[0] = invocation.items * invocation.groups;
  launch.arguments = std::move(invocation.arguments);

  invocation.macros.insert(invocation.macros.end(),
                           {{"WIDTH", width()}, {"ITEMS", invocation.items}, {"PANEL", kPanel}});
  for (const auto& [name, value] : invocation.macros) {
    absl::StrAppend(&launch.source, "#define ", name, " ", value, "\n");
  }
  launch.source += File("vectors");
  if (const Result* result = invocation.result) {
    absl::StrAppend(&launch.source, PrintEpilogue(*result, static_cast<int>(width())),
                    File("result"));
    const auto pass = [&](const auto& operand) {
      launch.arguments.insert(
          launch.arguments.end(),
          {operand.memory, IntVector(operand.row_stride, operand.column_stride)});
    };
    pass(*result);
    std::ranges::for_each(result->operands, pass);
  }
  for (const std::string_view file : absl::StrSplit(invocation.includes, ' ', absl::SkipEmpty())) {
    launch.source += File(file);
  }
  launch.source += File(invocation.kernel);
}

void Planner::AddItems(int64_t count, Invocation invocation) {
  invocation.items = Items(64);
  invocation.groups = DivideUp(count, invocation.items);
  Add(std::move(invocation));
}

}  // namespace thimble::opencl::products
