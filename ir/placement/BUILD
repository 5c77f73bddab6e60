# From buffers' lifetimes to offsets in an arena.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    visibility = [
        "//backends:__pkg__",
        "//passes:__subpackages__",
        "//tools/placer:__pkg__",
    ],
    deps = ["//ir:scalar"],
)

cc_library(
    name = "search",
    srcs = ["search.cc"],
    hdrs = ["search.h"],
    visibility = [
        "//backends:__pkg__",
        "//passes:__subpackages__",
        "//tools/placer:__pkg__",
    ],
    deps = [
        ":placement",
        "//ir:random",
    ],
)

cc_test(
    name = "placement_test",
    size = "small",
    srcs = ["placement_test.cc"],
    deps = [
        ":placement",
        ":search",
        "//ir:random",
        "//third_party:googletest_main",
    ],
)
