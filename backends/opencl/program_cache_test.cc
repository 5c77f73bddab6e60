#include "backends/opencl/program_cache.h"

#include <memory>

#include "backends/opencl/context.h"
#include "backends/opencl/discovery.h"
#include "backends/opencl/testing/icd_fixture.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"

namespace thimble::opencl {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string Source(int value) {
  return absl::StrCat("__kernel void put(__global int* to) { *to = ", value, "; }");
}

class ProgramCacheTest : public IcdTest {
 protected:
  std::shared_ptr<const Context> NewContext() const {
    return Context::OnDevice(FindDevice(0).value(), {.cache_folder = cache_}).value();
  }

  // Runs the program in a new context. Whether it had to be built from its source.
  bool Compiles(int value) const {
    ForgetCalls();
    const auto context = NewContext();
    const ProgramRef program = context->programs().Get(Source(value)).value();
    EXPECT_EQ(context->programs().Get(Source(value))->get(), program.get());
    const KernelRef kernel = KernelRef::Make("", clCreateKernel, program.get(), "put").value();
    const MemoryRef buffer = context->CreateBuffer(sizeof(int)).value();
    cl_mem raw = buffer.get();
    const size_t one = 1;
    int result = 0;
    clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), static_cast<const void*>(&raw));
    clEnqueueNDRangeKernel(context->queue(), kernel.get(), 1, nullptr, &one, &one, 0, nullptr,
                           nullptr);
    clEnqueueReadBuffer(context->queue(), raw, CL_TRUE, 0, sizeof(int), &result, 0, nullptr,
                        nullptr);
    EXPECT_EQ(result, value);
    return Calls("clCreateProgramWithSource") > 0;
  }

  ScratchFolder folder_;
  std::string cache_ = folder_.path();
};

TEST_F(ProgramCacheTest, KeysEntriesBySourceAndDriver) {
  EXPECT_TRUE(Compiles(1));
  EXPECT_FALSE(Compiles(1));
  EXPECT_TRUE(Compiles(2));
  TestIcd().driver_version = "next";
  EXPECT_TRUE(Compiles(1));
  EXPECT_FALSE(Compiles(1));
  EXPECT_EQ(folder_.List().size(), 3);
}

TEST_F(ProgramCacheTest, ReplacesAnEntryThatIsDamagedOrRefused) {
  ASSERT_TRUE(Compiles(2));
  const std::string other = ReadFile(folder_ / folder_.List()[0]).value();
  std::filesystem::remove(folder_ / folder_.List()[0]);
  ASSERT_TRUE(Compiles(1));
  const std::string file = folder_ / folder_.List()[0];
  const std::string good = ReadFile(file).value();
  std::string flipped = good;
  flipped[good.size() / 2] ^= 1;
  for (const std::string& bad : {std::string(), good.substr(0, good.size() - 1), flipped, other}) {
    ASSERT_EQ(WriteFile(file, bad), absl::OkStatus());
    EXPECT_TRUE(Compiles(1));
    EXPECT_EQ(Calls("clCreateProgramWithBinary"), 0);
    EXPECT_FALSE(Compiles(1));
  }
  for (const char* call : {"clCreateProgramWithBinary", "clBuildProgram"}) {
    TestIcd().failure = {call, CL_INVALID_BINARY};
    EXPECT_TRUE(Compiles(1));
  }
}

TEST_F(ProgramCacheTest, DoesWithoutAFolderThatCannotBeMade) {
  ASSERT_EQ(WriteFile(folder_ / "file", ""), absl::OkStatus());
  cache_ = folder_ / "file/cache";
  EXPECT_TRUE(Compiles(1));
}

TEST_F(ProgramCacheTest, GivesTheLogOfAFailedBuild) {
  EXPECT_THAT(
      NewContext()->programs().Get("__kernel void f() { no_such_name = 1; }").status().message(),
      AllOf(HasSubstr("CL_BUILD_PROGRAM_FAILURE"), HasSubstr("no_such_name")));
  EXPECT_THAT(folder_.List(), testing::IsEmpty());
}

}  // namespace
}  // namespace thimble::opencl
