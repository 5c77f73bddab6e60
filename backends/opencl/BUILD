# The OpenCL backend at run time: contexts, memory, and the queue that runs the kernels' launches.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party/precompiled:cc.bzl", "cc_library")

package(default_visibility = [
    ":__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "handles",
    srcs = ["handles.cc"],
    hdrs = ["handles.h"],
    deps = [
        "//ir:status",
        "//third_party:abseil",
        "//third_party:opencl",
    ],
)

cc_library(
    name = "context",
    srcs = [
        "context.cc",
        "discovery.cc",
        "options.cc",
        "program_cache.cc",
        "stream.cc",
        "va_sharing.cc",
    ],
    hdrs = [
        "context.h",
        "discovery.h",
        "options.h",
        "program_cache.h",
        "stream.h",
        "va_sharing.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":handles",
        "//backends:device",
        "//backends/opencl/kernels:launch",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:opencl",
        "//third_party:xxhash",
    ],
)

cc_library(
    name = "storage",
    srcs = [
        "copy.cc",
        "storage.cc",
    ],
    hdrs = [
        "copy.h",
        "storage.h",
    ],
    deps = [
        ":context",
        ":handles",
        "//backends:device",
        "//backends:remote_device",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "opencl",
    srcs = [
        "device_step.cc",
        "device_step.h",
        "fault_words.cc",
        "host_step.cc",
        "opencl_device.cc",
        "opencl_queue.cc",
        "side_channel.cc",
    ],
    hdrs = [
        "fault_words.h",
        "host_step.h",
        "opencl_device.h",
        "opencl_queue.h",
        "side_channel.h",
    ],
    deps = [
        ":context",
        ":handles",
        ":storage",
        "//backends:device",
        "//backends:remote_device",
        "//backends/cpu",
        "//backends/opencl/kernels",
        "//ir:status",
        "//third_party:abseil",
    ],
)

opencl_test(
    name = "context_test",
    srcs = [
        "discovery_test.cc",
        "program_cache_test.cc",
    ],
    deps = [
        ":context",
        "//backends/opencl/testing:test_icd",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//third_party:googletest_main",
    ],
)
