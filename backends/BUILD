# The device interface, and the executor that runs a plan on any device.

load("//third_party/precompiled:cc.bzl", "cc_library")

cc_library(
    name = "device",
    srcs = [
        "device.cc",
        "host_device.cc",
        "memory.cc",
    ],
    hdrs = [
        "device.h",
        "host_device.h",
        "memory.h",
    ],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "executor",
    srcs = [
        "arena.cc",
        "check_plan.cc",
        "executor.cc",
        "ports.cc",
        "program.cc",
    ],
    hdrs = [
        "arena.h",
        "check_plan.h",
        "executor.h",
        "ports.h",
        "program.h",
    ],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":device",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir:tensor",
        "//ir/placement",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "communicator",
    hdrs = ["communicator.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "collectives",
    srcs = ["collectives.cc"],
    hdrs = ["collectives.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":communicator",
        ":device",
        "//ir:plan",
        "//ir:status",
    ],
)
