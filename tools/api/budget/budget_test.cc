// Budgets with bounded sizes, and exports that were made without one.
#include <string_view>

#include "gmock/gmock.h"
#include "ir/io/scratch_folder.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "thimble/memory.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

using testing::HasSubstr;

struct BoundedModel {
  std::string_view graph;
  DimValues bounds;
};

// Each needs more, somewhere, for a smaller size than for the largest.
std::vector<BoundedModel> BoundedModels() {
  return {
      // Only an odd size is padded, and the filters are not constant.
      {R"(g (float[1, 16, h, w] x, float[16, 16, 3, 3] f, float[8, 16, 2, 2] k)
            => (float[1, 8, a, b] y) {
          c = Conv<pads = [1, 1, 1, 1]>(x, f)
          y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(c, k)
        })",
       {{"h", 64}, {"w", 48}}},
      // Threads share a sum only if there are few.
      {R"(g (float[n, m, 8] x) => (float[n, 1, 1] y, float[1, m, 1] z)
          <int64[2] inner = {1, 2}, int64[2] outer = {0, 2}> {
          square = Mul(x, x)
          y = ReduceSum(square, inner)
          z = ReduceSum(x, outer)
        })",
       {{"n", 24}, {"m", 6000}}},
      {R"(g (float[b, n, 200] x, float[b, 200, m] v) => (float[b, n, m] y) {
          p = MatMul(x, v)
          y = Tanh(p)
        })",
       {{"b", 3}, {"n", 60}, {"m", 500}}},
      // The rest of a table, from the input's length on.
      {R"(g (float[n] x, float[300, 200] table) => (float[r, r] y) <int64[1] end = {300}> {
          start = Shape(x)
          rest = Slice(table, start, end)
          turned = Transpose(rest)
          y = MatMul(rest, turned)
        })",
       {{"n", 290}}},
  };
}

std::vector<Tensor> InputsOfSize(const Executable& executable, const DimValues& dims) {
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : executable.inputs()) {
    inputs.push_back(RandomTensor(type.dtype, Evaluate(type.shape, dims), inputs.size()));
  }
  return inputs;
}

TEST(BoundedBudget, EverySizeRunsInThePlannedPlacement) {
  for (const auto& [graph, bounds] : BoundedModels()) {
    SCOPED_TRACE(graph);
    const Model model = Model::FromBytes(OnnxModelBytes(graph)).value();
    Runner plain = Runner::Create(Compile(model).value(), {.threads = 1}).value();
    CompileOptions options = {.max_dims = bounds, .memory_budget = {{.threads = 3}}};
    const MemoryPlan whole = PlanMemory(model, {options}).value();
    Random random(1);
    for (const int64_t bytes : {whole.minimum_budget_bytes, 2 * whole.peak_bytes()}) {
      options.memory_budget->bytes = bytes;
      const int64_t planned = PlanMemory(model, {options})->planned_bytes;
      const Executable executable = Compile(model, options).value();
      Runner runner = Runner::Create(executable, {.threads = 3}).value();
      for (int trial = 0; trial < 12; ++trial) {
        DimValues dims = bounds;
        for (auto& [name, size] : dims) {
          if (!random.OneIn(3)) size = random.OneIn(2) ? size - 1 : random.Int(2, size);
        }
        const std::vector<Tensor> inputs = InputsOfSize(executable, dims);
        const auto actual = runner.Run(inputs);
        ASSERT_EQ(actual.status(), absl::OkStatus()) << ToString(dims);
        EXPECT_TRUE(AllClose(*actual, plain.Run(inputs).value(), 1e-4)) << ToString(dims);
        EXPECT_EQ(runner.planned_bytes(), planned) << ToString(dims);
      }
    }
  }
}

TEST(BoundedBudget, AnExportWithoutOneIsAcceptedIfItFits) {
  const auto [graph, bounds] = BoundedModels()[2];
  const Model model = Model::FromBytes(OnnxModelBytes(graph)).value();
  const ScratchFolder folder;
  const auto load = [&](const DimValues& max_dims, int64_t bytes) {
    EXPECT_EQ(
        CompileAndExport(model, folder.path(), folder.path(), {.max_dims = max_dims}).status(),
        absl::OkStatus());
    return Executable::Load(folder.path(), {.memory_budget = {{bytes, 1}}});
  };
  const int64_t need =
      PlanMemory(model, {{.max_dims = bounds, .memory_budget = {{.threads = 1}}}})->peak_bytes();
  EXPECT_THAT(load({}, 2 * need).status().message(), HasSubstr("a bound for dimension 'b'"));
  EXPECT_THAT(load(bounds, need / 2).status().message(), HasSubstr("needs a memory budget of"));

  const Executable executable = load(bounds, need + 4096).value();
  EXPECT_EQ(executable.memory_budget(), need + 4096);
  Runner runner = Runner::Create(executable, {.threads = 1}).value();
  Runner plain = Runner::Create(Compile(model).value(), {.threads = 1}).value();
  const std::vector<Tensor> inputs = InputsOfSize(executable, bounds);
  EXPECT_TRUE(AllClose(runner.Run(inputs).value(), plain.Run(inputs).value(), 0));
  EXPECT_LT(runner.planned_bytes(), need);
}

}  // namespace
}  // namespace thimble
