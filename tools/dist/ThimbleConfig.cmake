# Defines Thimble::runtime, and Thimble::compiler, which holds the runtime too. Link one of them.

get_filename_component(_thimble_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_thimble_import target library)
  if(TARGET ${target})
    return()
  endif()
  # The library's unversioned name is a linker script that names others in the same folder.
  add_library(${target} INTERFACE IMPORTED)
  set_target_properties(${target} PROPERTIES
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_thimble_root}/include;${_thimble_root}/include/thimble/detail"
    INTERFACE_LINK_DIRECTORIES "${_thimble_root}/lib"
    INTERFACE_LINK_LIBRARIES ${library})
endfunction()

_thimble_import(Thimble::compiler thimble)
_thimble_import(Thimble::runtime thimble-runtime)
unset(_thimble_root)
