# The rules of the IR beyond types: what each composite op means, and what a valid graph is.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "blocks",
    srcs = ["blocks.cc"],
    hdrs = ["blocks.h"],
    deps = [
        "//ir:builder",
        "//ir:graph",
    ],
)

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
        "//ir:state",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "rules_test",
    size = "small",
    srcs = ["rules_test.cc"],
    deps = [
        ":decompose",
        ":verify",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
