# Splits the ops of a graph whose operands are too large to be in memory together.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "split",
    srcs = [
        "choose.cc",
        "choose.h",
        "cuts.cc",
        "cuts.h",
        "footprint.cc",
        "footprint.h",
        "parts.cc",
        "parts.h",
        "split.cc",
    ],
    hdrs = ["split.h"],
    visibility = [
        "//passes:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "split_test",
    size = "small",
    srcs = ["split_test.cc"],
    deps = [
        ":split",
        "//ir:builder",
        "//ir:random",
        "//ir/eval",
        "//ir/rules:verify",
        "//ir/testing",
        "//ir/text",
        "//passes:pipeline",
        "//passes:testing",
        "//passes/lower",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
