#include "gtest/gtest.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/conformance/suite.h"

namespace thimble {
namespace {

absl::StatusOr<std::vector<Tensor>> RunInSession(const std::string& path,
                                                 absl::Span<const Tensor> inputs) {
  ASSIGN_OR_RETURN(const Model model, Model::Load(path));
  ASSIGN_OR_RETURN(const Session session, Session::Create(model, {.threads = 2}));
  return session.Run(inputs);
}

TEST(Conformance, OptimisedOnTheCpu) { RunConformanceSuite(RunInSession); }

}  // namespace
}  // namespace thimble
