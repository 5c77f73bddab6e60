# Relocatable archives of the tools, the small runner and the libraries. See docs/shipping.md.

load(":archive.bzl", "archive", "whole_library")

# sdk_test compares it with thimble::Version().
VERSION = "0.1.0"

# A sanitized program is neither small nor for shipping.
SHIPPABLE = select({
    ":sanitized": [":never"],
    "//conditions:default": [],
})

config_setting(
    name = "sanitized",
    values = {"copt": "-DNDEBUG_SANITIZER"},
)

constraint_setting(name = "impossible")

constraint_value(
    name = "never",
    constraint_setting = ":impossible",
)

HEADER_ONLY = [
    "cli11",
    "nlohmann_json",
    "opencl-headers",
    "xxhash",
]

archive(
    name = "thimble-tools",
    compiled_in = HEADER_ONLY,
    files = {
        "tools.BUILD": "BUILD.bazel",
        "tools.MODULE.bazel": "MODULE.bazel",
        "//tools/examples:digit.npy": "share/thimble/digit.npy",
        "//tools/examples:digits.onnx": "share/thimble/digits.onnx",
    },
    programs = [
        "//tools:thimble",
        "//tools:thimble-run",
    ],
    target_compatible_with = SHIPPABLE,
)

archive(
    name = "thimble-run",
    compiled_in = HEADER_ONLY,
    programs = ["//tools:thimble-run"],
    target_compatible_with = SHIPPABLE,
)

[
    whole_library(
        name = "shared/" + name,
        soname = "lib%s.so.%s" % (name, VERSION),
        target_compatible_with = SHIPPABLE,
        deps = libraries + [
            "//:npy",
            "//:opencl",
        ],
    )
    for name, libraries in {
        "thimble": [
            "//:debug",
            "//:training",
        ],
        "thimble-runtime": ["//:trainer"],
    }.items()
]

archive(
    name = "thimble-sdk",
    compiled_in = [
        "nlohmann_json",
        "opencl-headers",
        "xxhash",
    ],
    files = {
        "ThimbleConfig.cmake": "lib/cmake/Thimble/ThimbleConfig.cmake",
        "ThimbleConfigVersion.cmake.in": "lib/cmake/Thimble/ThimbleConfigVersion.cmake",
        "thimble-runtime.pc.in": "lib/pkgconfig/thimble-runtime.pc",
        "thimble.pc.in": "lib/pkgconfig/thimble.pc",
    },
    libraries = [
        ":shared/thimble",
        ":shared/thimble-runtime",
    ],
    substitutions = {"@VERSION@": VERSION},
)

# buildifier: disable=native-sh-test
sh_test(
    name = "archives_test",
    size = "small",
    srcs = ["archives_test.sh"],
    data = [
        "testing.sh",
        ":thimble-run",
        ":thimble-tools",
        "//tools:thimble-run",
    ],
)

# Manual, because it needs the machine's own c++, pkg-config and cmake.
# buildifier: disable=native-sh-test
sh_test(
    name = "sdk_test",
    srcs = ["sdk_test.sh"],
    data = glob(["testdata/*"]) + [
        "testing.sh",
        ":thimble-sdk",
        "//tools/examples:digit.npy",
        "//tools/examples:digits.onnx",
    ],
    env_inherit = ["PATH"],
    tags = ["manual"],
)
