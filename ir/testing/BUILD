# What tests share: random tensors and graphs, and the comparison of results.

load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "testing",
    testonly = True,
    srcs = ["tensors.cc"],
    hdrs = [
        "random_graph.h",
        "tensors.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:random",
        "//ir:tensor",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)
