# The rules of the IR beyond types: what each composite op means, and what a valid graph is.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "decompose",
    srcs = ["decompose.cc"],
    hdrs = ["decompose.h"],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
    ],
)

cc_library(
    name = "verify",
    srcs = ["verify.cc"],
    hdrs = ["verify.h"],
    deps = [
        "//ir:graph",
        "//ir:status",
        "//third_party:abseil",
    ],
)
