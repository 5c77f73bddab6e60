#include <fstream>
#include <set>

#include "gmock/gmock.h"
#include "ir/io/scratch_folder.h"
#include "tools/testing/subprocess.h"

namespace thimble {
namespace {

TEST(Pipeline, StaysOnTheDeviceAndOnOneQueue) {
  const ScratchFolder folder;
  const Outcome outcome =
      RunSubprocess({"tools/examples/pipeline"}, {{"THIMBLE_TEST_ICD_LOG=" + folder / "calls"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "This is a 6, with probability 0.9994.\n");

  // From the application's first kernel on. Before it, the weights go up.
  std::ifstream log(folder / "calls");
  std::vector<std::string> work;
  std::set<std::string> queues;
  for (std::string name, object; log >> name >> object;) {
    if (work.empty() && name != "clEnqueueNDRangeKernel") continue;
    if (name.starts_with("clEnqueue")) queues.insert(object);
    if (name != "clSetKernelArg" && name != "clFlush" && name != "clEnqueueMarkerWithWaitList")
      work.push_back(name);
  }
  EXPECT_EQ(queues.size(), 1);
  ASSERT_GT(work.size(), 5);
  // The application reads its answer, and then asks the runner for errors.
  std::vector<std::string> expected(work.size() - 2, "clEnqueueNDRangeKernel");
  expected.insert(expected.end(), {"clEnqueueReadBuffer", "clWaitForEvents"});
  EXPECT_EQ(work, expected);
}

}  // namespace
}  // namespace thimble
