#include "tools/bench/repository.h"

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "ir/status.h"
#include "tools/bench/child.h"

namespace thimble {
namespace {

constexpr double kGitTimeout = 1800;

std::string WithoutUser(std::string url) {
  const size_t scheme = url.find("://");
  if (scheme == std::string::npos) return url;
  const size_t host = scheme + 3;
  const size_t at = url.rfind('@', url.find('/', host));
  return at == std::string::npos || at < host ? url : url.erase(host, at + 1 - host);
}

}  // namespace

absl::StatusOr<BenchCheckout> CheckOutRepository(const BenchRepository& repository,
                                                 const BenchWorkspace& workspace) {
  const std::string name = SafeFileName(repository.name);
  BenchCheckout checkout = {workspace / ("git/" + name), WithoutUser(repository.url)};
  RETURN_IF_ERROR(MakeFolders(checkout.folder));
  ASSIGN_OR_RETURN(checkout.lock, FileLock::Acquire(workspace / ("git/." + name + ".lock")));

  const auto git = [&](std::vector<std::string> words) -> absl::StatusOr<std::string> {
    const std::string verb = words[0];
    // Naming the repository keeps git from finding one that encloses the workspace.
    words.insert(words.begin(), {"git", "--git-dir=.git"});
    const auto output = RunChild({.words = std::move(words),
                                  .folder = checkout.folder,
                                  .environment = {{"GIT_TERMINAL_PROMPT", "0"}},
                                  .timeout = kGitTimeout});
    if (output.ok()) return LastLine(output->out);
    return absl::UnavailableError(absl::StrCat(
        "cannot ", verb, " ", checkout.url, ": ",
        absl::StrReplaceAll(output.status().message(), {{repository.url, checkout.url}})));
  };
  const auto resolve = [&](const std::string& revision) {
    return git({"rev-parse", "--verify", "--quiet", revision + "^{commit}"});
  };

  RETURN_IF_ERROR(git({"init", "--quiet"}).status());
  RETURN_IF_ERROR(git({"config", "core.bare", "false"}).status());
  // The URL is given anew each time, so it may change, and is not kept in the repository.
  std::vector<std::string> fetch = {"fetch", "--quiet", "--force", "--", repository.url};
  if (repository.commit.empty()) {
    fetch.push_back(repository.branch.empty() ? "HEAD" : repository.branch);
  } else {
    fetch.insert(fetch.end(), {"refs/heads/*:refs/remotes/origin/*", "refs/tags/*:refs/tags/*"});
  }
  const std::string revision = repository.commit.empty() ? "FETCH_HEAD" : repository.commit;
  if (repository.commit.empty() || !resolve(revision).ok()) RETURN_IF_ERROR(git(fetch).status());
  const absl::StatusOr<std::string> commit = resolve(revision);
  if (!commit.ok()) return Invalid(checkout.url, " has no commit ", revision);
  checkout.commit = *commit;
  RETURN_IF_ERROR(git({"checkout", "--quiet", "--force", "--detach", *commit}).status());
  return checkout;
}

}  // namespace thimble
