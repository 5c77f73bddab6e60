# Sets each step of a model against what the machine can do at that moment.

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "limits",
    srcs = ["limits.cc"],
    hdrs = ["limits.h"],
    # Highway includes it again for every instruction set.
    textual_hdrs = ["limits.cc"],
    deps = ["//third_party:highway"],
)

cc_binary(
    name = "roofline",
    srcs = ["roofline.cc"],
    deps = [
        ":limits",
        "//ir:status",
        "//third_party:abseil",
        "//tools/api:compiler",
        "//tools/api:npy",
    ],
)
