"""The `thimble` command. It stands outside the package, so that starting it imports no NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).with_name("thimble") / "bin" / "thimble"
    os.execv(program, [program, *sys.argv[1:]])
