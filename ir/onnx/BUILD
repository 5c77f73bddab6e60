# Reads ONNX files, and lowers their ops onto the op table.

load("@rules_cc//cc:defs.bzl", "cc_library")

# From files to plain structs and constants.
cc_library(
    name = "model",
    srcs = [
        "file_kind.cc",
        "file_kind.h",
        "model.cc",
        "parse.cc",
        "tensor_store.cc",
        "wire.cc",
    ],
    hdrs = [
        "model.h",
        "parse.h",
        "tensor_store.h",
        "wire.h",
    ],
    implementation_deps = ["//third_party:onnx"],
    deps = [
        "//ir:graph",
        "//ir:status",
        "//ir:tensor",
        "//ir/io:file",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "import",
    srcs = glob(["ops_*.cc"], exclude = ["*_test.cc"]) + [
        "call.cc",
        "call.h",
        "convolve.cc",
        "convolve.h",
        "einsum.cc",
        "einsum.h",
        "idioms.cc",
        "idioms.h",
        "import.cc",
        "importer.cc",
        "importer.h",
        "known_values.cc",
        "known_values.h",
        "lowerings.cc",
        "lowerings.h",
        "needs.cc",
        "needs.h",
        "symbolic.cc",
        "symbolic.h",
        "unsupported.cc",
        "unsupported.h",
    ],
    hdrs = ["import.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":model",
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
        "//ir:tensor",
        "//ir/eval",
        "//ir/io:file",
        "//third_party:abseil",
    ],
)
