"""The code in docs/python-api.md runs, in order."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]


def test_the_examples_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    monkeypatch.chdir(tmp_path)
    names: dict[str, Any] = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S):
        exec(code, names)
    np.testing.assert_allclose(names["y"].numpy(), np.full((2, 3), 1 / 3), rtol=1e-6)
    assert (tmp_path / "trained.onnx").exists()
