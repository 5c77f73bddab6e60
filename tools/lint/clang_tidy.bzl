"""An aspect that runs clang-tidy on each C++ source file, with the flags that compile it."""

load("//third_party/precompiled:header.bzl", "PrecompiledHeaderInfo", "compile_flags")

def _flags(ctx, toolchain, context, precompiled):
    return compile_flags(
        ctx,
        toolchain,
        [ctx.expand_location(option, precompiled) for option in ctx.rule.attr.copts],
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
        preprocessor_defines = depset(ctx.rule.attr.local_defines, transitive = [context.defines]),
    ) + [
        # Highway would otherwise have each kernel checked again for every instruction set.
        "-DHWY_COMPILE_ONLY_STATIC",
        # Warnings are the compiler's job.
        "-w",
    ]

# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ["cc_binary", "cc_library", "cc_test"]:
        return []
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    private = getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [each[CcInfo].compilation_context for each in [target] + private],
    )
    inputs = ctx.rule.attr.deps + getattr(ctx.rule.attr, "additional_compiler_inputs", [])
    precompiled = [each for each in inputs if PrecompiledHeaderInfo in each]
    flags = _flags(ctx, toolchain, context, precompiled)
    sources = [each for each in ctx.rule.files.srcs if each.extension == "cc" and each.is_source]
    if not sources:
        return []
    stamp = ctx.actions.declare_file("_tidy/%s.ok" % ctx.label.name)
    ctx.actions.run(
        executable = ctx.file._script,
        arguments = [toolchain.compiler_executable, ctx.file._config.path, ctx.file._join.path, stamp.path] +
                    [each.path for each in sources] + ["--"] + flags,
        inputs = depset(
            sources + [ctx.file._config, ctx.file._join] +
            [each[PrecompiledHeaderInfo].file for each in precompiled],
            transitive = [context.headers],
        ),
        outputs = [stamp],
        mnemonic = "ClangTidy",
        progress_message = "Linting %{label}",
        use_default_shell_env = True,
    )
    return [OutputGroupInfo(clang_tidy = depset([stamp]))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_join": attr.label(default = "//third_party/precompiled:join.sh", allow_single_file = True),
        "_script": attr.label(default = ":tidy.sh", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
