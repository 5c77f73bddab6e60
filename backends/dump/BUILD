# Saves the tensors of a run that is under way, and reads such dumps.

load("//third_party/precompiled:cc.bzl", "cc_library")

package(default_visibility = [
    "//backends:__subpackages__",
    "//tools:__subpackages__",
])

# Part of //tools/api:dump_test.
exports_files(
    glob(["*_test.cc"]),
    visibility = ["//tools/api:__pkg__"],
)

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "kernel_filter.cc",
    ],
    hdrs = [
        "config.h",
        "kernel_filter.h",
    ],
    deps = [
        "//ir:status",
        "//ir:tensor",
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:json",
    ],
)

cc_library(
    name = "elements",
    srcs = ["elements.cc"],
    hdrs = ["elements.h"],
    deps = [
        "//backends/cpu/kernels",
        "//ir:plan",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "reader",
    srcs = [
        "manifest.cc",
        "reader.cc",
    ],
    hdrs = [
        "manifest.h",
        "reader.h",
        "records.h",
    ],
    deps = [
        ":elements",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir:tensor",
        "//ir/io:file",
        "//ir/io:npy",
        "//ir/io:npz",
        "//third_party:abseil",
        "//third_party:json",
    ],
)

cc_library(
    name = "live_tensor",
    srcs = ["live_tensor.cc"],
    hdrs = ["live_tensor.h"],
    deps = [
        ":elements",
        "//backends:executor",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "recorder",
    srcs = [
        "agenda.cc",
        "context.cc",
        "folder.cc",
        "job_queue.cc",
        "line_file.cc",
        "plan_text.cc",
        "plan_text.h",
        "recorder.cc",
        "statistics.cc",
        "writer.cc",
    ],
    hdrs = [
        "agenda.h",
        "context.h",
        "folder.h",
        "job_queue.h",
        "line_file.h",
        "recorder.h",
        "statistics.h",
        "writer.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":config",
        ":elements",
        ":live_tensor",
        ":reader",
        "//backends:device",
        "//backends:executor",
        "//backends/cpu/kernels",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir:training",
        "//ir/io:atomic_file",
        "//ir/io:npy_format",
        "//ir/io:spill_file",
        "//ir/io:zip",
        "//ir/text",
        "//third_party:abseil",
    ],
)
