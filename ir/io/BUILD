# Reads and writes files: sources of bytes, atomic outputs, and NumPy's formats.

load("//third_party:proto.bzl", "lite_proto_library")
load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = [
        "//ir:graph",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "file_kind",
    srcs = ["file_kind.cc"],
    hdrs = ["file_kind.h"],
    deps = [
        "//ir:graph",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "atomic_file",
    srcs = ["atomic_file.cc"],
    hdrs = ["atomic_file.h"],
    deps = [
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "npy_format",
    srcs = ["npy_format.cc"],
    hdrs = ["npy_format.h"],
    visibility = ["//backends/dump:__pkg__"],
    deps = [
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    deps = [
        ":atomic_file",
        ":file",
        ":file_kind",
        ":npy_format",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "zip",
    srcs = ["zip.cc"],
    hdrs = ["zip.h"],
    visibility = ["//backends/dump:__pkg__"],
    deps = [
        ":atomic_file",
        "//ir:graph",
        "//ir:status",
        "//third_party:abseil",
        "//third_party:zlib",
    ],
)

cc_library(
    name = "examples",
    srcs = ["examples.cc"],
    hdrs = ["examples.h"],
    deps = [
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "npz",
    srcs = [
        "npz.cc",
        "npz_array.cc",
        "npz_array.h",
    ],
    hdrs = ["npz.h"],
    deps = [
        ":atomic_file",
        ":examples",
        ":file",
        ":file_kind",
        ":npy_format",
        ":spill_file",
        ":zip",
        "//ir:graph",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

lite_proto_library(
    name = "tensor_proto",
    src = "tensor.proto",
)

cc_library(
    name = "tensor_file",
    srcs = ["tensor_file.cc"],
    hdrs = ["tensor_file.h"],
    deps = [
        ":file",
        ":npy",
        ":tensor_proto",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "scratch_folder",
    testonly = True,
    hdrs = ["scratch_folder.h"],
    deps = ["//third_party:googletest"],
)

filegroup(
    name = "numpy_files",
    testonly = True,
    srcs = glob(["testdata/*.np*"]),
)

cc_test(
    name = "io_test",
    size = "small",
    srcs = [
        "examples_test.cc",
        "file_test.cc",
        "npy_test.cc",
        "zip_test.cc",
    ],
    data = [":numpy_files"],
    deps = [
        ":atomic_file",
        ":examples",
        ":file",
        ":npy",
        ":npz",
        ":scratch_folder",
        ":zip",
        "//ir:status",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)

cc_library(
    name = "spill_file",
    srcs = ["spill_file.cc"],
    hdrs = ["spill_file.h"],
    deps = [
        "//ir:graph",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "byte_count",
    srcs = ["byte_count.cc"],
    hdrs = ["byte_count.h"],
    deps = ["//third_party:abseil"],
)
