# Fuzzes the parsers, and soaks a session. The long runs are stages of .ci/full.

load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library", "cc_test")

cc_library(
    name = "parsers",
    testonly = True,
    srcs = [
        "parsers.cc",
        "seeds.cc",
    ],
    hdrs = ["parsers.h"],
    data = [
        "models.txt",
        "//ir/io:numpy_files",
        "//tools/examples:digits.onnx",
    ],
    deps = [
        "//:compiler",
        "//backends/dump:config",
        "//backends/dump:reader",
        "//exporter:files",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:npz",
        "//ir/io:tensor_file",
        "//ir/onnx:import",
        "//ir/rules:verify",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//tools/api:runtime_internal",
        "//tools/bench:config",
        "//tools/testing:onnx_text",
    ],
)

cc_test(
    name = "parsers_test",
    size = "small",
    srcs = ["parsers_test.cc"],
    deps = [
        ":parsers",
        "//ir:random",
        "//ir/io:scratch_folder",
        "//third_party:googletest_main",
    ],
)

# tools/stress/fuzz builds and runs it.
cc_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [
        ":parsers",
        "//ir/io:atomic_file",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "soak_test",
    srcs = ["soak_test.cc"],
    tags = ["manual"],
    deps = [
        "//:compiler",
        "//ir:random",
        "//third_party:googletest_main",
        "//tools/testing:onnx_text",
    ],
)
