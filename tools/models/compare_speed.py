"""Times Thimble beside ONNX Runtime, each in fresh processes that take turns.

A time is the median over the rounds of each process's median. The ratio is the median of the
rounds' own ratios, Thimble's time over ONNX Runtime's, which cancels a machine's slow drift.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

import folders


def time_thimble(arguments: argparse.Namespace, folder: Path) -> float:
    report = folders.run_thimble(arguments, folder, "--repeat", arguments.repeat, "--json")
    return float(json.loads(report)["median_ms"])


def time_onnxruntime(arguments: argparse.Namespace, folder: Path) -> float:
    script = Path(__file__).with_name("time_onnxruntime.py")
    flags = ["--threads", arguments.threads, "--repeat", arguments.repeat]
    return float(json.loads(folders.stdout_of(sys.executable, script, folder, *flags))["median_ms"])


def main() -> int:
    parser = folders.argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="processes for each contender")
    parser.add_argument("--repeat", type=int, default=30, help="timed runs in each process")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.repeat) < 1:
        parser.error("--rounds and --repeat must be at least 1")

    chosen = folders.select(arguments.directory, arguments.patterns)
    print(f"{'model':30}{'Thimble, ms':>12}{'ONNX Runtime, ms':>18}{'ratio':>7}  range of ratios")
    failed = False
    for folder in chosen:
        ours: list[float] = []
        theirs: list[float] = []
        contenders = [(time_thimble, ours), (time_onnxruntime, theirs)]
        try:
            for _ in range(arguments.rounds):
                for measure, times in contenders:
                    times.append(measure(arguments, folder))
                contenders.reverse()
        except folders.RunError as error:
            print(f"{folder.name:30}FAILED: {error}", flush=True)
            failed = True
            continue
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{folder.name:30}{median(ours):12.2f}{median(theirs):18.2f}{median(ratios):7.2f}"
            f"  {min(ratios):.2f} to {max(ratios):.2f}",
            flush=True,
        )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
