# A developer's tool that solves placement problems from CSV files.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "problem",
    srcs = ["problem.cc"],
    hdrs = ["problem.h"],
    deps = [
        "//ir:status",
        "//ir/placement",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":problem",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/placement:search",
        "//third_party:cli11",
        "//tools/cli:program",
    ],
)

cc_test(
    name = "problem_test",
    size = "small",
    srcs = ["problem_test.cc"],
    deps = [
        ":problem",
        "//third_party:googletest_main",
    ],
)
