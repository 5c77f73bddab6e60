// Which ops import knows.
#pragma once

#include <set>
#include <string>

namespace thimble {

// An op of another domain is spelled `domain.Op`. Some of a known op's uses may still be refused.
std::set<std::string> SupportedOnnxOps();

}  // namespace thimble
