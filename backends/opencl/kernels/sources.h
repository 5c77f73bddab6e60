// The .cl files of this folder, compiled into the library.
#pragma once

#include <map>
#include <string_view>

namespace thimble::opencl {

// The contents of each, by its name.
std::map<std::string_view, std::string_view> KernelSources();

}  // namespace thimble::opencl
