# Fits a plan into a memory budget.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "fit",
    srcs = [
        "evict.cc",
        "fit.cc",
        "forecast.cc",
        "load.cc",
        "recompute.cc",
        "recompute.h",
        "timeline.cc",
        "transfers.cc",
        "transfers.h",
    ],
    hdrs = [
        "evict.h",
        "fit.h",
        "forecast.h",
        "load.h",
        "timeline.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//ir:footprint",
        "//ir:largest",
        "//ir:plan",
        "//ir:status",
        "//ir/placement",
        "//ir/placement:search",
        "//passes/lower",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "replay",
    testonly = True,
    srcs = ["replay.cc"],
    hdrs = ["replay.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//ir:plan",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "fit_test",
    size = "small",
    srcs = ["fit_test.cc"],
    deps = [
        ":fit",
        ":replay",
        "//ir:random",
        "//ir:status",
        "//passes/lower",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
