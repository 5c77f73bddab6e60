"""Compiles an ONNX model as part of a Bazel build. docs/shipping.md has an example."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def _add_dims(ctx, arguments, flag, attribute):
    for name, size in getattr(ctx.attr, attribute).items():
        if not size.isdigit():
            fail("%s gives '%s' the size '%s'; expected a whole number" % (attribute, name, size))
        arguments.add("%s=%s=%s" % (flag, name, size))

def _export_impl(ctx):
    model = ctx.file.src
    stem = model.basename.removesuffix(".onnx")
    if not stem.strip("."):
        fail("src is called '%s'; expected a name before .onnx" % model.basename)
    files = [
        ctx.actions.declare_file("%s/%s%s" % (ctx.label.name, stem, suffix))
        for suffix in [".bin", ".json", ".weights.bin"]
    ]
    executable = files[0]

    arguments = ctx.actions.args()
    arguments.add("compile")
    arguments.add(model, format = "./%s")
    arguments.add(executable.dirname, format = "--executable-dir=%s")
    arguments.add(executable.dirname, format = "--weights-dir=%s")
    arguments.add(ctx.attr.target, format = "--target=%s")
    _add_dims(ctx, arguments, "--dim", "dims")
    _add_dims(ctx, arguments, "--max-dim", "max_dims")

    # The runfiles of a prebuilt compiler are the libraries beside it.
    compiler = (ctx.attr.exec_compiler or ctx.attr.target_compiler)[DefaultInfo]
    ctx.actions.run_shell(
        # Bazel would print the list of files that the compiler reports.
        command = '"$@" >/dev/null',
        arguments = [compiler.files_to_run.executable.path, arguments],
        inputs = [model] + ctx.files.external_data,
        tools = depset([compiler.files_to_run.executable], transitive = [compiler.default_runfiles.files]),
        outputs = files,
        mnemonic = "ThimbleCompile",
        progress_message = "Compiling the model %{input}",
    )

    # A file of another repository has a short path that starts with `../` and that repository.
    runfile = executable.short_path
    runfile = runfile[3:] if runfile.startswith("../") else ctx.workspace_name + "/" + runfile
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = ctx.outputs.header,
        substitutions = {
            "@FUNCTION@": ctx.attr.function,
            "@NAMESPACE@": ctx.attr.namespace,
            "@RUNFILE@": json.encode(runfile),
        },
    )
    return [DefaultInfo(files = depset(files))]

_export = rule(
    implementation = _export_impl,
    attrs = {
        "dims": attr.string_dict(),
        "exec_compiler": attr.label(cfg = "exec", executable = True, allow_files = True),
        "external_data": attr.label_list(allow_files = True),
        "function": attr.string(),
        "header": attr.output(),
        "max_dims": attr.string_dict(),
        "namespace": attr.string(),
        "src": attr.label(allow_single_file = [".onnx"], mandatory = True),
        "target": attr.string(),
        "target_compiler": attr.label(cfg = "target", executable = True, allow_files = True),
        "_template": attr.label(default = ":model.h.in", allow_single_file = True),
    },
)

def _camel_case(name):
    spaced = "".join([letter if letter.isalnum() else " " for letter in name.elems()])
    return "".join([word[:1].upper() + word[1:] for word in spaced.split(" ")])

def thimble_model(
        name,
        src,
        external_data = [],
        dims = {},
        max_dims = {},
        target = "cpu",
        namespace = "models",
        host_is_target = False,
        **kwargs):
    """A C++ library that carries the export of `src` in its runfiles.

    For the name `small_net`, its header is small_net.thimble.h and declares `LoadSmallNet()`. The
    target `small_net.export` is the three files alone.

    Args:
      name: The library's name.
      src: An .onnx file.
      external_data: The files of weights that `src` names, which lie where it says.
      dims: Symbolic dimensions to fix, such as `{"batch": 1}`.
      max_dims: Bounds for symbolic dimensions.
      target: What to compile for.
      namespace: The C++ namespace of the function.
      host_is_target: Whether the build machine can run the target's programs. If so, a compiler
        that is built from source shares its objects with the rest of the build.
      **kwargs: Attributes that every rule has, such as `visibility` and `testonly`.
    """
    compiler = Label("//tools/rules:compiler")
    _export(
        name = name + ".export",
        src = src,
        external_data = external_data,
        dims = {dim: str(size) for dim, size in dims.items()},
        max_dims = {dim: str(size) for dim, size in max_dims.items()},
        target = target,
        header = name + ".thimble.h",
        function = "Load" + _camel_case(name),
        namespace = namespace,
        exec_compiler = None if host_is_target else compiler,
        target_compiler = compiler if host_is_target else None,
        **kwargs
    )
    cc_library(
        name = name,
        hdrs = [name + ".thimble.h"],
        data = [name + ".export"],
        deps = [Label("//tools/rules:runfiles")] + ([Label("//:opencl")] if target == "opencl" else []),
        **kwargs
    )
