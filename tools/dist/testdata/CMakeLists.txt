cmake_minimum_required(VERSION 3.16)
project(UsesThimble CXX)

find_package(Thimble 0.1 REQUIRED)

add_executable(export export.cc)
target_link_libraries(export Thimble::compiler)

add_executable(classify classify.cc)
target_link_libraries(classify Thimble::runtime)
