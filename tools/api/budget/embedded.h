// The template of the page that ToHtml fills in.
#pragma once

#include <map>
#include <string_view>

namespace thimble {

std::map<std::string_view, std::string_view> MemoryPageFiles();

}  // namespace thimble
