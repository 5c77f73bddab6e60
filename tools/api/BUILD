# The thin public libraries, whose headers are included as "thimble/...".

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//:__pkg__",
    "//tools:__subpackages__",
])

# Apart from the libraries, so that `strip_include_prefix` touches no private header.
cc_library(
    name = "runtime_headers",
    hdrs = ["thimble/runtime.h"],
    strip_include_prefix = "/tools/api",
    visibility = ["//visibility:private"],
    deps = [
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "runtime_internal",
    srcs = [
        "dataset_reader.cc",
        "devices.cc",
        "load.cc",
        "runtime.cc",
    ],
    hdrs = [
        "devices.h",
        "executable_state.h",
        "load.h",
        "no_throw.h",
        "runner_state.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":runtime_headers",
        "//backends:executor",
        "//backends/cpu",
        "//backends/cpu:target",
        "//exporter:files",
        "//ir:plan",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "runtime",
    deps = [
        ":runtime_headers",
        ":runtime_internal",
    ],
)

cc_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "export.cc",
        "export_dataset.cc",
        "model.cc",
        "model_state.h",
        "session.cc",
    ],
    hdrs = [
        "thimble/builder.h",
        "thimble/compiler.h",
    ],
    strip_include_prefix = "/tools/api",
    deps = [
        ":runtime",
        ":runtime_internal",
        "//backends:device",
        "//backends:executor",
        "//exporter:export_writer",
        "//exporter:files",
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir/io:file",
        "//ir/onnx:import",
        "//ir/rules:verify",
        "//passes:pipeline",
        "//passes/lower",
        "//third_party:abseil",
    ],
)

# Apart from the runtime, which thus needs no zlib.
cc_library(
    name = "npy",
    hdrs = ["thimble/npy.h"],
    strip_include_prefix = "/tools/api",
    deps = [
        "//ir/io:npy",
        "//ir/io:npz",
    ],
)

cc_test(
    name = "api_test",
    srcs = [
        "compiler_test.cc",
        "runtime_test.cc",
    ],
    deps = [
        ":compiler",
        ":runtime",
        "//ir/eval",
        "//ir/testing",
        "//third_party:googletest_main",
        "//tools/testing:allocations",
        "//tools/testing:onnx_text",
    ],
)

cc_test(
    name = "export_test",
    srcs = [
        "export_test.cc",
        "mutation_test.cc",
    ],
    deps = [
        ":compiler",
        ":runtime_internal",
        "//backends:executor",
        "//backends/cpu",
        "//exporter:files",
        "//ir:status",
        "//ir/eval",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//tools/testing:onnx_text",
    ],
)
