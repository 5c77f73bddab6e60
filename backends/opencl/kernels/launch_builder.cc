#include "backends/opencl/kernels/launch_builder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "backends/opencl/kernels/scalar_source.h"
#include "backends/opencl/kernels/sources.h"

namespace thimble::opencl {
namespace {

// A layout has room for a multiple of this many axes, so that most ranks share one program.
constexpr int kAxisGrain = 4;

std::string Identity(ScalarOp op, DType dtype) {
  if (op == ScalarOp::kAdd) return "0";
  if (op == ScalarOp::kMul) return "1";
  const bool is_min = op == ScalarOp::kMin;
  if (IsFloat(dtype)) return is_min ? "INFINITY" : "-INFINITY";
  if (dtype == DType::kBool) return is_min ? "1" : "0";
  if (!IsSignedInteger(dtype)) return is_min ? absl::StrCat("(", ValueType(dtype), ")-1") : "0";
  const std::string name = dtype == DType::kI16 ? "SHRT" : absl::AsciiStrToUpper(ValueType(dtype));
  return absl::StrCat(name, is_min ? "_MAX" : "_MIN");
}

// $0 is the memory, $1 the offset, and $2 the type of an element in registers.
std::string_view LoadPattern(DType dtype, bool repeats) {
  if (dtype == DType::kF16) return "vload_half(0, (global const half*)AT(ushort, $0, $1))";
  if (dtype == DType::kBF16) return "as_float((uint)*AT(ushort, $0, $1) << 16)";
  return repeats ? "(VECTOR($2))(*AT($2, $0, $1))" : "LOAD(AT($2, $0, $1))";
}

std::vector<DType> TypesOf(absl::Span<const Array> arrays) {
  std::vector<DType> types;
  for (const Array& array : arrays) types.push_back(array.dtype);
  return types;
}

}  // namespace

std::string PrintStore(DType dtype) {
  if (dtype == DType::kF16) {
    return "vstore_half_rte(value, 0, (global half*)AT(ushort, result, offset))";
  }
  if (dtype == DType::kBF16) return "*AT(ushort, result, offset) = as_uint(value) >> 16";
  return absl::StrCat("STORE(AT(", ValueType(dtype), ", result, offset), value)");
}

LaunchBuilder::LaunchBuilder(Planner& planner, std::string_view entry, int width)
    : planner_(&planner), width_(width) {
  launch_.entry = entry;
  SetGroupItems(planner.group_items());
}

void LaunchBuilder::Define(std::string_view name, std::string_view value) {
  absl::StrAppend(&definitions_, "#define ", name, " ", value, "\n");
}

void LaunchBuilder::Include(std::string_view file) {
  absl::StrAppend(&includes_, KernelSources().at(file));
}

void LaunchBuilder::DefineElement(DType dtype) {
  if (dtype == DType::kF64) definitions_ += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
  Define("ELEMENT", ValueType(dtype));
}

void LaunchBuilder::DefineCombination(ScalarOp op, DType dtype) {
  DefineElement(dtype);
  Define("IDENTITY", absl::StrCat("((ELEMENT)(", Identity(op, dtype), "))"));
  DefineFunction("combine", ScalarProgram::Of(op, dtype), {dtype, dtype}, width_);
}

void LaunchBuilder::DefineFunction(std::string_view name, const ScalarProgram& program,
                                   absl::Span<const DType> inputs, int width) {
  definitions_ += PrintFunction(name, program, inputs, width);
}

std::vector<std::string> LaunchBuilder::AddOperands(absl::Span<const Array> operands,
                                                    const Layout& vectors) {
  std::string parameters;
  std::vector<std::string> loads;
  int stream = vectors.streams() - static_cast<int>(operands.size());
  for (const Array& operand : operands) {
    const std::string name = absl::StrCat("x", loads.size());
    const bool repeats = width_ > 1 && vectors.inner().strides[stream] == 0;
    absl::StrAppend(&parameters, "MEMORY(", name, "), ");
    loads.push_back(absl::Substitute(LoadPattern(operand.dtype, repeats), name,
                                     absl::StrCat("at.of[", stream++, "]"),
                                     ValueType(operand.dtype)));
    Add(operand);
  }
  Define("OPERANDS", parameters);
  return loads;
}

void LaunchBuilder::AddFormula(const ScalarProgram& program, absl::Span<const Array> operands,
                               const Layout& vectors) {
  DefineFunction("formula", program, TypesOf(operands), width_);
  Define("FORMULA(at)",
         absl::StrCat("formula(", absl::StrJoin(AddOperands(operands, vectors), ", "), ")"));
}

void LaunchBuilder::AddEpilogue(const Layout& vectors) {
  const absl::Span<const Array> operands = planner_->epilogue_operands();
  std::vector<std::string> arguments = AddOperands(operands, vectors);
  arguments.insert(arguments.begin(), "value");
  std::vector<DType> types = TypesOf(operands);
  types.insert(types.begin(), planner_->result().dtype);
  const Attributes& attributes = planner_->attributes();
  DefineFunction("epilogue",
                 attributes.Has("epilogue") ? attributes.GetProgram("epilogue")
                                            : ScalarProgram::Of(ScalarOp::kCast, types[0]),
                 types, width_);
  Define("EPILOGUE(value, at)", absl::StrCat("epilogue(", absl::StrJoin(arguments, ", "), ")"));
}

void LaunchBuilder::Add(const Layout& layout) {
  layouts_.emplace_back(launch_.arguments.size(), layout);
  launch_.arguments.emplace_back();
}

void LaunchBuilder::Add(const Team& team) {
  includes_.insert(0, KernelSources().at("teams.cl"));
  SetGroupItems(team.group_items);
  AddStruct(std::vector<int32_t>{team.size, team.spacing});
}

void LaunchBuilder::RunGroups(int64_t groups) {
  int streams = 1;
  int64_t rank = 1;
  for (const auto& [place, layout] : layouts_) {
    streams = layout.streams();
    rank = std::max(rank, std::ssize(layout.axes()));
  }
  const int axes = static_cast<int>(DivideUp(rank, kAxisGrain)) * kAxisGrain;
  for (const auto& [place, layout] : layouts_)
    launch_.arguments[place] = BytesOf(layout.Words(axes));
  Include(launch_.entry + ".cl");
  launch_.source = absl::StrCat(
      absl::Substitute("#define ITEMS $0\n#define WIDTH $1\n#define STREAMS $2\n#define AXES $3\n",
                       launch_.local[0], width_, streams, axes),
      KernelSources().at("common.cl"), definitions_, includes_);
  launch_.global[0] = groups * launch_.local[0];
  planner_->launches.launches.push_back(std::move(launch_));
}

}  // namespace thimble::opencl
