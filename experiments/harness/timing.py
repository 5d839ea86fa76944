"""Running and timing whole processes, for the benchmarks.

It uses only the standard library and stays small, as Linux counts a parent's peak memory
in its child's.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]  # experiments/
SCRATCH = Path(os.environ.get("BENCHMARK_SCRATCH", ROOT / "scratch")).absolute()
OUT = SCRATCH / "out"
GBDTLAUNCH = Path(sys.executable).with_name("gbdtlaunch")
MB = 1e6


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: float
    output: str


def script(name: str, *arguments: object) -> list[object]:
    """The command that runs another experiment, such as `tables.tall`, from any folder."""
    return [sys.executable, "-m", f"experiments.{name}", *arguments]


def measure(command: list[object], keep_workspace: bool = False) -> Measured:
    """Run once, with an empty output folder and workspace, and nothing waiting to be written."""
    if not keep_workspace:
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir(parents=True)
    os.sync()
    environment = os.environ | {"GBDTLAUNCH_HOME": str(OUT), "PYTHONPATH": str(ROOT.parent)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Measured(seconds, usage.ru_maxrss * 1024, output.read())


def repeat_count(default: int = 3) -> int:
    return int(os.environ.get("REPEATS", default))


def race(
    commands: dict[str, list[object]],
    repeats: int | None = None,
    before_each: Callable[[], None] = lambda: None,
) -> dict[str, float]:
    """Take turns, so that a slow minute hits all alike. Prints a table; returns median seconds."""
    runs: dict[str, list[Measured]] = {name: [] for name in commands}
    for _ in range(repeats or repeat_count()):
        for name, command in commands.items():
            before_each()
            runs[name].append(measure(command))
    medians = {}
    for name, measured in runs.items():
        times = [each.seconds for each in measured]
        medians[name] = statistics.median(times)
        print(f"  {name:34} {medians[name]:6.2f} s  ({min(times):.2f} to {max(times):.2f})")
    return medians


def judge(what: str, figure: float, at_most: float) -> None:
    verdict = "met" if figure <= at_most else "MISSED"
    print(f"  => {what}: {figure:.2f} (target: at most {at_most:g}) {verdict}", flush=True)


def fashion(copies: int) -> Path:
    if not (original := SCRATCH / "data.csv").exists():
        measure(script("tables.fashion_mnist", SCRATCH))
    return repeated(original, copies)


def tall(rows: int, missing_share: float = 0) -> Path:
    if not (path := SCRATCH / f"tall-{rows}-{missing_share}.csv").exists():
        measure(script("tables.tall", rows, missing_share, path))
    return path


def repeated(original: Path, copies: int) -> Path:
    path = original.with_stem(f"{original.stem}-x{copies}")
    if not path.exists():
        with path.open("wb") as file:
            for _ in range(copies):
                with original.open("rb") as source:
                    shutil.copyfileobj(source, file)
    return path
