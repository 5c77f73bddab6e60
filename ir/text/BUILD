# The text form of a graph, for reading by eye and for writing tests.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "text",
    srcs = [
        "constants.cc",
        "constants.h",
        "parse.cc",
        "print.cc",
        "programs.cc",
        "programs.h",
        "scanner.cc",
        "scanner.h",
    ],
    hdrs = ["text.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//ir:graph",
        "//ir:random",
        "//ir:scalar",
        "//ir:status",
        "//ir:tensor",
        "//ir/io:file",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "text_test",
    size = "small",
    srcs = ["text_test.cc"],
    deps = [
        ":text",
        "//ir:builder",
        "//ir:random",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
