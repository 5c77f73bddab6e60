# Reads ONNX files, and lowers their ops onto the op table.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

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
    srcs = glob(["ops_*.cc"]) + [
        "call.cc",
        "call.h",
        "convolve.cc",
        "convolve.h",
        "einsum.cc",
        "einsum.h",
        "idioms.cc",
        "import.cc",
        "import_model.cc",
        "importer.cc",
        "importer.h",
        "known_values.cc",
        "known_values.h",
        "lowerings.cc",
        "lowerings.h",
        "needs.cc",
        "random_bits.cc",
        "symbolic.cc",
        "symbolic.h",
        "training_notes.cc",
        "unsupported.cc",
        "unsupported.h",
    ],
    hdrs = [
        "idioms.h",
        "import.h",
        "import_model.h",
        "needs.h",
        "random_bits.h",
        "training_notes.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":model",
        "//ir:builder",
        "//ir:graph",
        "//ir:random",
        "//ir:status",
        "//ir:tensor",
        "//ir:training",
        "//ir/eval",
        "//ir/io:file",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "import_test",
    size = "small",
    srcs = [
        "files_test.cc",
        "import_test.cc",
        "lowerings_test.cc",
        "symbolic_test.cc",
        "test_models.cc",
        "test_models.h",
    ],
    deps = [
        ":import",
        "//ir:random",
        "//ir:status",
        "//ir/eval",
        "//ir/io:file",
        "//ir/rules:verify",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:onnx",
    ],
)
