"""What only the installed wheel can show."""

import importlib.metadata
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import thimble
from models import DIGIT, DIGITS, make_model, run_python

PACKAGE = Path(thimble.__file__).parent
SYSTEM = (
    "ld-linux",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libm.",
    "libpthread.",
    "librt.",
    "linux-vdso",
)


def test_has_one_version() -> None:
    assert importlib.metadata.version("thimble") == thimble.__version__


def test_needs_only_numpy() -> None:
    assert [each[:5] for each in importlib.metadata.requires("thimble") or []] == ["numpy"]
    code = """
        import sys, numpy
        def packages(): return {name.split(".")[0] for name in sys.modules}
        before = packages()
        import thimble
        print(*packages() - before - sys.stdlib_module_names)
    """
    assert run_python(code) == "thimble"


@pytest.mark.parametrize("binary", ["_core.*.so", "bin/thimble"])
def test_loads_only_its_own_libraries_and_the_systems(binary: str) -> None:
    (path,) = PACKAGE.glob(binary)
    lines = subprocess.check_output(["ldd", path], text=True).splitlines()
    others = [line.split() for line in lines if not Path(line.split()[0]).name.startswith(SYSTEM)]
    assert len(others) > 5
    for name, _, found, *_ in others:
        assert "-thimble.so" in name
        assert Path(found).resolve().parent == PACKAGE.resolve() / "lib"


def test_runs_with_no_opencl_driver(tmp_path: Path) -> None:
    code = """
        import sys, numpy, thimble
        session = thimble.InferenceSession(sys.argv[1], providers=["OpenCLExecutionProvider"])
        print(thimble.get_available_providers(), session.get_providers())
        print(session.run(None, {"image": numpy.load(sys.argv[2])})[0].shape)
    """
    printed = run_python(code, DIGITS, DIGIT, env=os.environ | {"OCL_ICD_VENDORS": str(tmp_path)})
    assert printed == "['CPUExecutionProvider'] ['CPUExecutionProvider']\n(1, 10)"


@pytest.mark.parametrize("order", list(itertools.permutations(["onnx", "onnxruntime", "thimble"])))
def test_lives_with_onnx_and_onnx_runtime(order: tuple[str, ...], tmp_path: Path) -> None:
    # This op is defined by a function, for which each library consults its own registry of schemas.
    path = tmp_path / "model.onnx"
    path.write_bytes(make_model("g (float[1, 1, 1, 2] x) => (float[1, 1, 1, 2] y) { y = Mish(x) }"))
    code = f"""
        import os, sys, numpy
        sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
        import {", ".join(order)}
        onnx.checker.check_model(sys.argv[1], full_check=True)
        feeds = {{"x": numpy.array([[[[1, 2]]]], numpy.float32)}}
        for runtime in thimble, onnxruntime:
            print("%.4f" % runtime.InferenceSession(sys.argv[1]).run(None, feeds)[0].sum())
    """
    assert run_python(code, path).split() == ["2.8091"] * 2


def test_ships_the_command(tmp_path: Path) -> None:
    command = Path(sys.executable).with_name("thimble")
    arguments: list[str | Path] = [command, "run", DIGITS, "--input", f"image={DIGIT}", "--json"]
    assert json.loads(subprocess.check_output(arguments, cwd=tmp_path))["planned_bytes"] > 0
    assert subprocess.run([command, "no-such-command"], capture_output=True).returncode == 2


def test_ships_stubs_and_licences() -> None:
    files = {str(file) for file in importlib.metadata.files("thimble") or []}
    assert {"thimble/py.typed", "thimble/_core.pyi"} <= files
    for package in ("libabseil", "libonnx", "libprotobuf", "nanobind"):
        assert any(f"licenses/{package}/" in file for file in files)
