"""Tests that need an OpenCL driver."""

load("//third_party/precompiled:cc.bzl", "cc_test")

def opencl_test(name, deps = [], **kwargs):
    """A cc_test that finds PoCL, as do the programs that it starts.

    Args:
      name: The test's name.
      deps: As for cc_test.
      **kwargs: As for cc_test.
    """
    cc_test(name = name, deps = deps + [Label(":pocl")], **kwargs)
