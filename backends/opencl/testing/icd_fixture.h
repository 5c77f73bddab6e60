// A test on the test ICD, which fails if it leaves a reference to an OpenCL object behind.
#pragma once

#include <algorithm>
#include <string_view>

#include "backends/opencl/testing/test_icd.h"
#include "gtest/gtest.h"

namespace thimble::opencl {

// The members of a derived fixture are gone by the time of the check.
class IcdTest : public testing::Test {
 protected:
  IcdTest() { TestIcd() = {}; }
  ~IcdTest() override { EXPECT_EQ(TestIcd().references, 0) << "references to OpenCL objects"; }

  static void ForgetCalls() { TestIcd().calls.clear(); }
  static int64_t Calls(std::string_view name) {
    return std::ranges::count(TestIcd().calls, name, &IcdCall::name);
  }
  static int64_t HostTransfers() {
    return std::ranges::count_if(TestIcd().calls, &IcdCall::is_host_transfer);
  }
};

}  // namespace thimble::opencl
