#include "tools/placer/problem.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace thimble {
namespace {

using ::testing::HasSubstr;

TEST(Problem, ReadsWhatASpreadsheetSavesAndKeepsItsIds) {
  const absl::StatusOr<Problem> problem = ParseProblem(
      "\xEF\xBB\xBFSize,note, id,lower,upper\r\n8,,\"a,\"\"b\"\"\",0,2\r\n\r\n 16,x,c,1,3");
  ASSERT_TRUE(problem.ok()) << problem.status();
  EXPECT_EQ(FormatSolution(*problem, std::vector<int64_t>{16, 0}),
            "id,lower,upper,size,offset\n\"a,\"\"b\"\"\",0,2,8,16\nc,1,3,16,0\n");
}

TEST(Problem, NamesTheRowAndTheFault) {
  const auto error = [](const std::string& csv) { return ParseProblem(csv).status().ToString(); };
  const std::string header = "id,lower,upper,size\n";
  EXPECT_THAT(error(""), HasSubstr("no column `id`"));
  EXPECT_THAT(error(header + "a,0,1,1\nb,0,1"), HasSubstr("row 3: it has too few"));
  EXPECT_THAT(error(header + "a,0,1,-1"), HasSubstr("row 2: expected `size`"));
  EXPECT_THAT(error(header + "a,2,1,1"), HasSubstr("less than"));
  EXPECT_THAT(error(header + "\"a,0,1,1"), HasSubstr("never closed"));
}

}  // namespace
}  // namespace thimble
