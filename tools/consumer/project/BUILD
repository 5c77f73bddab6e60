# A project that ships a model with Thimble. check.sh adds its WORKSPACE or MODULE.bazel, and data.

load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@thimble//tools/rules:thimble_model.bzl", "thimble_model")

thimble_model(
    name = "digits",
    src = "digits.onnx",
)

cc_binary(
    name = "classify",
    srcs = ["classify.cc"],
    deps = [
        ":digits",
        "@thimble//:npy",
    ],
)
