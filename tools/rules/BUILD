# `thimble_model`, which compiles a model during a build. Other repositories load this package.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")
load(":thimble_model.bzl", "thimble_model")

# The `thimble` program that the rule runs. The archive of the tools offers a prebuilt one.
label_flag(
    name = "compiler",
    build_setting_default = "//tools:thimble",
    visibility = ["//visibility:public"],
)

cc_library(
    name = "runfiles",
    srcs = ["runfiles.cc"],
    hdrs = ["runfiles.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//:runtime",
        "//third_party:abseil",
        "@bazel_tools//tools/cpp/runfiles",
    ],
)

thimble_model(
    name = "three_rows",
    testonly = True,
    src = "testdata/scale.onnx",
    dims = {"rows": 3},
    external_data = ["testdata/scale.data"],
    host_is_target = True,
)

thimble_model(
    name = "bounded",
    testonly = True,
    src = "testdata/scale.onnx",
    external_data = ["testdata/scale.data"],
    host_is_target = True,
    max_dims = {"rows": 4},
    namespace = "some::where",
)

cc_test(
    name = "thimble_model_test",
    size = "small",
    srcs = ["thimble_model_test.cc"],
    deps = [
        ":bounded",
        ":three_rows",
        "//third_party:googletest_main",
    ],
)
