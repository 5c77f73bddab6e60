// Files that are compiled into the binary, so that it needs none beside it.
#pragma once

#include <map>
#include <string_view>

namespace thimble {

// The contents of each, by the last component of its path.
using EmbeddedFiles = std::map<std::string_view, std::string_view>;

EmbeddedFiles BenchAdapterFiles();
EmbeddedFiles BenchPageFiles();
// Its one file holds the commit that was built, and is empty if the build was not told.
EmbeddedFiles BenchCommitFiles();

}  // namespace thimble
