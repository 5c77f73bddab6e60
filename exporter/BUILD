# Writes and reads the exported files: executables, weights, datasets and checkpoints.

load("//third_party:proto.bzl", "lite_proto_library")
load("//third_party/precompiled:cc.bzl", "cc_library")

lite_proto_library(
    name = "format",
    src = "format.proto",
)

# All that running an export needs.
cc_library(
    name = "files",
    srcs = [
        "architecture.cc",
        "checkpoint_file.cc",
        "checksum.cc",
        "container.cc",
        "dataset_examples.cc",
        "dataset_file.cc",
        "decode.cc",
        "encode.cc",
        "executable_file.cc",
        "mapped_file.cc",
        "mapped_file.h",
        "paths.cc",
        "weights_file.cc",
    ],
    hdrs = [
        "architecture.h",
        "checkpoint_file.h",
        "checksum.h",
        "codec.h",
        "container.h",
        "dataset_file.h",
        "executable_file.h",
        "paths.h",
        "weights_file.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":format",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir:tensor",
        "//ir/io:atomic_file",
        "//ir/io:examples",
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:xxhash",
    ],
)

# Apart from the files, since the runtime only reads exports.
cc_library(
    name = "export_writer",
    srcs = [
        "export_writer.cc",
        "metadata.cc",
    ],
    hdrs = [
        "export_writer.h",
        "metadata.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":files",
        "//ir:plan",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:json",
    ],
)
