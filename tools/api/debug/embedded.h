// The template of the page that ToHtml fills in for a diff.
#pragma once

#include <map>
#include <string_view>

namespace thimble {

std::map<std::string_view, std::string_view> DiffPageFiles();

}  // namespace thimble
