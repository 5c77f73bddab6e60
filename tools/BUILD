# The programs that users run.

load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "thimble",
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:main"],
)

# `thimble run` for exported executables, without the compiler.
cc_binary(
    name = "thimble-run",
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:runner_main"],
)
