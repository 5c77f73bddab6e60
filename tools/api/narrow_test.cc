// Narrow weights and compact types, from the compiler through an export to the runtime.
#include <filesystem>

#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/io/scratch_folder.h"
#include "ir/testing/tensors.h"
#include "thimble/builder.h"
#include "thimble/compiler.h"

namespace thimble {
namespace {

constexpr int64_t kSide = 512;

// A table of `type` that is both the embedding and the last layer, with an f8 input and output.
Graph TiedModel(DType type) {
  Graph graph;
  Builder b(graph);
  const ValueId codes = b.Const(Constant::Weight("w", RandomTensor(type, {kSide, kSide}, 1)));
  const ValueId scales = b.Const(Constant::Weight("s", RandomTensor(DType::kF32, {kSide, 1}, 2)));
  const ValueId table = b.Mul(b.Cast(codes, DType::kF32), scales);
  const ValueId rows = b.Gather(table, {b.Input("i", {DType::kI64, {3}})}, 0);
  const ValueId x = b.Input("x", {DType::kF8E5M2, {3, kSide}});
  b.Output("y", b.MatMul(b.Add(rows, b.Cast(x, DType::kF32)), b.Transpose(table, {1, 0})));
  b.Output("z", b.Cast(b.Transpose(x, {1, 0}), DType::kF4E2M1));
  return graph;
}

TEST(NarrowExport, HoldsTheWeightsInTheirOwnWidth) {
  const ScratchFolder folder;
  for (const auto& [type, bits] : {std::pair{DType::kF16, 16},
                                   {DType::kBF16, 16},
                                   {DType::kI8, 8},
                                   {DType::kF8E4M3FN, 8},
                                   {DType::kU4, 4}}) {
    SCOPED_TRACE(Name(type));
    const Graph graph = TiedModel(type);
    const std::string place = folder / std::string(Name(type));
    ASSERT_EQ(CompileAndExport(Model::FromGraph(graph, "tied").value(), place, place).status(),
              absl::OkStatus());
    // One copy for the gather and one for the product, after a header of 64 KiB.
    EXPECT_LE(std::filesystem::file_size(place + "/tied.weights.bin"),
              2 * kSide * kSide * bits / 8 + 80 * 1024);

    const std::vector<Tensor> inputs = RandomInputs(graph, 3);
    const auto outputs =
        Runner::Create(Executable::Load(place).value())->Run({{"i", inputs[0]}, {"x", inputs[1]}});
    ASSERT_EQ(outputs.status(), absl::OkStatus());
    EXPECT_TRUE(
        AllClose({outputs->at("y"), outputs->at("z")}, Evaluate(graph, inputs).value(), 1e-5));
  }
}

}  // namespace
}  // namespace thimble
