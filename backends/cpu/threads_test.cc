// The pool, and how many threads there should be.
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "backends/cpu/cgroup.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/thread_pool.h"
#include "gtest/gtest.h"

namespace thimble {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndNeverSharesAWorker) {
  for (const int threads : {1, 2, 5}) {
    const auto pool = *ThreadPool::Create(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> runs(round % 23);
      pool->Run(std::ssize(runs), [&](int64_t task, int worker) {
        EXPECT_EQ(++busy.at(worker), 1);
        ++runs[task];
        --busy[worker];
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

// Each task waits for the other, so this ends only if the worker wakes.
TEST(ThreadPool, WakesAWorkerThatHasGoneToSleep) {
  const auto pool = *ThreadPool::Create(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> workers = 0;
  pool->Run(2, [&](int64_t, int worker) {
    workers |= 1 << worker;
    while (workers != 3) std::this_thread::yield();
  });
  EXPECT_EQ(workers, 3);
}

TEST(CpuDevice, RefusesAnUnknownInstructionSetOrThreadCount) {
  EXPECT_FALSE(OpenCpuDevice("MMX").ok());
  EXPECT_FALSE((*OpenCpuDevice())->CreateQueue(0).ok());
  EXPECT_FALSE((*OpenCpuDevice())->CreateQueue(kMaxThreads + 1).ok());
}

std::optional<int> CoresWith(const std::vector<std::pair<std::string, std::string>>& files) {
  const auto root = std::filesystem::path(testing::TempDir()) / "cgroup";
  std::filesystem::remove_all(root);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return CgroupCores(root / "self", root);
}

TEST(Cgroup, TheTightestAncestorCountsAndRoundsUp) {
  EXPECT_EQ(CoresWith({{"self", "0::/a/b/c\n"},
                       {"a/b/c/cpu.max", "max 100000\n"},
                       {"a/b/cpu.max", "800000 100000\n"},
                       {"a/cpu.max", "250000 100000\n"}}),
            3);
}

TEST(Cgroup, VersionOneIsReadThroughItsController) {
  EXPECT_EQ(CoresWith({{"self", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n"},
                       {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                       {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(Cgroup, NoQuotaIsNoLimit) {
  EXPECT_EQ(CoresWith({{"self", "0::/\n"}, {"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(CoresWith({}), std::nullopt);
}

}  // namespace
}  // namespace thimble
