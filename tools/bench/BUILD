# The benchmark harness: Thimble beside its peers, with a memory of what was measured.

load("//third_party:embed.bzl", "embed_files")
load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library", "cc_test")

embed_files(
    name = "adapter_files",
    srcs = glob(["adapters/*.py"]),
    function = "BenchAdapterFiles",
    header = "tools/bench/embedded.h",
)

embed_files(
    name = "page_files",
    srcs = ["page.html"],
    function = "BenchPageFiles",
    header = "tools/bench/embedded.h",
)

# Empty unless Bazel is given workspace_status.sh as its --workspace_status_command.
genrule(
    name = "commit",
    outs = ["commit.txt"],
    cmd = "sed -n 's/^STABLE_THIMBLE_COMMIT //p' bazel-out/stable-status.txt > $@",
    stamp = 1,
)

embed_files(
    name = "commit_files",
    srcs = [":commit"],
    function = "BenchCommitFiles",
    header = "tools/bench/embedded.h",
)

cc_library(
    name = "embedded",
    srcs = [
        ":adapter_files",
        ":commit_files",
        ":page_files",
    ],
    hdrs = ["embedded.h"],
)

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "yaml_reader.cc",
    ],
    hdrs = [
        "config.h",
        "yaml_reader.h",
    ],
    visibility = ["//tools/stress:__pkg__"],
    deps = [
        "//backends/cpu",
        "//ir:status",
        "//ir:tensor",
        "//ir/io:byte_count",
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:yaml",
    ],
)

cc_library(
    name = "child",
    srcs = ["child.cc"],
    hdrs = ["child.h"],
    deps = [
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "workspace",
    srcs = [
        "digest.cc",
        "repository.cc",
        "result.cc",
        "tracker.cc",
        "workspace.cc",
    ],
    hdrs = [
        "digest.h",
        "repository.h",
        "result.h",
        "tracker.h",
        "workspace.h",
    ],
    deps = [
        ":child",
        ":config",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:json",
        "//third_party:xxhash",
        "//third_party:yaml",
    ],
)

cc_library(
    name = "campaign",
    srcs = [
        "answers.cc",
        "answers.h",
        "campaign.cc",
        "launcher.cc",
        "machine.cc",
        "machine.h",
        "trial.cc",
        "trial.h",
    ],
    hdrs = [
        "campaign.h",
        "launcher.h",
    ],
    deps = [
        ":child",
        ":config",
        ":embedded",
        ":workspace",
        "//backends/cpu",
        "//ir:status",
        "//ir/eval",
        "//ir/io:atomic_file",
        "//ir/io:npz",
        "//ir/onnx:import",
        "//third_party:abseil",
        "//third_party:json",
        "//tools/api:compiler",
        "//tools/cli:run",
    ],
)

cc_library(
    name = "reports",
    srcs = [
        "baseline.cc",
        "charts.cc",
        "charts.h",
        "comparison.cc",
        "page.cc",
        "tables.cc",
    ],
    hdrs = [
        "baseline.h",
        "comparison.h",
        "page.h",
        "tables.h",
    ],
    deps = [
        ":config",
        ":embedded",
        ":workspace",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "bench",
    srcs = ["bench.cc"],
    hdrs = ["bench.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":campaign",
        ":child",
        ":config",
        ":reports",
        ":workspace",
        "//ir:status",
        "//ir/io:atomic_file",
        "//third_party:abseil",
        "//third_party:json",
    ],
)

cc_test(
    name = "bench_test",
    srcs = [
        "bench_test.cc",
        "unit_test.cc",
    ],
    data = glob(["configs/*.yaml"]) + ["//tools:thimble"],
    deps = [
        ":config",
        ":reports",
        ":workspace",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:npz",
        "//ir/io:scratch_folder",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:json",
        "//tools/testing:onnx_text",
        "//tools/testing:subprocess",
    ],
)

cc_binary(
    name = "dump_benchmark",
    srcs = ["dump_benchmark.cc"],
    tags = ["manual"],
    deps = [
        "//ir:status",
        "//third_party:abseil",
        "//tools/api:compiler",
        "//tools/api:npy",
        "//tools/api:opencl",
    ],
)
