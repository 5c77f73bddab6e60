# Reads and writes files: sources of bytes, atomic outputs, and NumPy's formats.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = [
        "//ir:graph",
        "//ir:status",
        "//third_party:abseil",
    ],
)
