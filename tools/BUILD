# The programs that users run.

load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "thimble",
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:main"],
)
