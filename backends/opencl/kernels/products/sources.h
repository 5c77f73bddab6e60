// The .cl files of this package.
#pragma once

#include <map>
#include <string_view>

namespace thimble::opencl::products {

// By file name.
std::map<std::string_view, std::string_view> Sources();

}  // namespace thimble::opencl::products
