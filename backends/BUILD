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
        "calls.cc",
        "channel.cc",
        "check_budget.cc",
        "check_budget.h",
        "check_plan.cc",
        "executor.cc",
        "executor_late.cc",
        "file_block.cc",
        "late_memory.cc",
        "late_memory.h",
        "ports.cc",
        "program.cc",
        "slow_tier.cc",
        "steering.cc",
        "steering.h",
    ],
    hdrs = [
        "arena.h",
        "calls.h",
        "channel.h",
        "check_plan.h",
        "executor.h",
        "file_block.h",
        "ports.h",
        "program.h",
        "slow_tier.h",
        "step_observer.h",
    ],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":device",
        "//ir:footprint",
        "//ir:largest",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir:tensor",
        "//ir/io:spill_file",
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

cc_library(
    name = "remote_parameters",
    hdrs = ["remote_parameters.h"],
    visibility = ["//tools/api:__pkg__"],
)

cc_library(
    name = "remote_device",
    hdrs = ["remote_device.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tools/api:__pkg__",
    ],
    deps = [
        ":device",
        ":remote_parameters",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)
