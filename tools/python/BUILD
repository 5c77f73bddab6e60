# The Python package: an extension module over the public libraries, and its wheel. See
# docs/python.md.

load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library")
load("//tools/dist:archive.bzl", "archive")
load("//tools/python/packaging:wheel.bzl", "wheel")

# nanobind's types are hidden, and so must be those that hold them.
COPTS = [
    "-fno-strict-aliasing",
    "-fvisibility=hidden",
]

# Declaring classes to Python takes long to optimise, and runs once.
UNOPTIMISED = [
    "-O0",
    "-U_FORTIFY_SOURCE",
    "-Wno-macro-redefined",
    "-Xclang",
    "-fno-validate-pch",
]

# What every run passes through.
cc_library(
    name = "core",
    srcs = [
        "arrays.cc",
        "errors.cc",
        "session.cc",
        "threads.cc",
    ],
    hdrs = [
        "core.h",
        "parts.h",
        "session.h",
    ],
    copts = COPTS,
    linkstatic = True,
    deps = [
        "//:compiler",
        "//backends:device",
        "//ir:status",
        "//ir/io:byte_count",
        "//third_party:abseil",
        "//third_party:nanobind",
        "//third_party:numpy",
    ],
    alwayslink = True,
)

cc_library(
    name = "api",
    srcs = [
        "api.cc",
        "api.h",
        "builder.cc",
        "compiling.cc",
        "debugging.cc",
        "dumps.cc",
        "model.cc",
        "module.cc",
        "runners.cc",
        "tensors.cc",
        "training.cc",
    ],
    copts = COPTS + UNOPTIMISED,
    linkstatic = True,
    deps = [
        ":core",
        "//:compiler",
        "//:debug",
        "//:opencl",
        "//:training",
        "//backends:device",
        "//ir:status",
        "//ir/onnx:model",
    ],
    alwayslink = True,
)

cc_binary(
    name = "_core.so",
    linkopts = ["-Wl,--version-script=$(location exports.lds)"],
    linkshared = True,
    deps = [
        "exports.lds",
        ":api",
    ],
)

# The programs with their libraries and licences, from which the wheel is made.
archive(
    name = "binaries",
    compiled_in = [
        "cli11",
        "nlohmann_json",
        "opencl-headers",
        "xxhash",
    ],
    programs = [
        ":_core.so",
        "//tools:thimble",
    ],
    tags = ["manual"],
)

wheel(
    name = "wheel",
    srcs = glob(["thimble/*.py"]) + ["_thimble_command.py"],
    binaries = ":binaries",
    tags = ["manual"],
)
