# Reads ONNX files, and lowers their ops onto the op table.

load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "import",
    hdrs = ["import.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//ir:graph",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)
