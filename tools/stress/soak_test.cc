#include <unistd.h>

#include <fstream>
#include <iostream>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "ir/random.h"
#include "thimble/compiler.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 10;
constexpr int kRunsOfAThread = 2500;  // In a round.
// A leak of one 32-byte block a run would add more than twice as much.
constexpr int64_t kAllowedGrowth = 1 << 20;

// The axis is compiled in, so a session that keeps one executable compiles whenever it changes.
constexpr std::string_view kSums = R"(
    g (float[rows, columns] x, int64 axis) => (float[rows, rows] y) {
      sums = CumSum(x, axis)
      turned = Transpose(x)
      y = MatMul(sums, turned)
    })";

int64_t ResidentBytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void RunOnRandomShapes(const Session& session, uint64_t seed) {
  Random random(seed);
  for (int run = 0; run < kRunsOfAThread; ++run) {
    const int64_t rows = random.Int(1, 64);
    const int64_t columns = random.Int(1, 64);
    const int64_t axis = random.OneIn(200) ? 1 : 0;
    const Tensor x = Tensor::Of<float>({rows, columns}, std::vector<float>(rows * columns, 1));
    const auto y = session.Run({x, Tensor::Of<int64_t>({}, {axis})});
    ASSERT_EQ(y.status(), absl::OkStatus());
    ASSERT_EQ(y->front().GetAsDouble(rows * rows - 1),
              axis == 0 ? rows * columns : columns * (columns + 1) / 2);
  }
}

TEST(Soak, MemoryStaysFlatOverManyRunsAndThreadsAndShapes) {
  const Model model = Model::FromBytes(OnnxModelBytes(kSums)).value();
  const Session session = Session::Create(model, {.threads = 2, .max_executables = 1}).value();
  std::vector<int64_t> resident;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::thread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back(RunOnRandomShapes, std::cref(session), round * kThreads + i);
    }
    for (std::thread& thread : threads) thread.join();
    resident.push_back(ResidentBytes());
    std::cout << (round + 1) * kThreads * kRunsOfAThread << " runs, " << session.compilations()
              << " compilations: " << resident.back() / 1024 << " KiB resident\n";
  }
  // The allocator takes two rounds to settle.
  EXPECT_LT(resident.back() - resident[1], kAllowedGrowth);
}

}  // namespace
}  // namespace thimble
