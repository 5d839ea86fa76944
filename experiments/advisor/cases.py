"""The jobs on which the advisor's constants are fitted, and those on which it is checked."""

from dataclasses import dataclass, replace
from itertools import cycle, product
from pathlib import Path
from random import Random

import numpy as np
import polars as pl

from experiments.tables.fashion_mnist import write_csv

TASKS = ("binary", "multiclass", "regression")
_MOST_SENT_BYTES = 5e8  # keeps a case to seconds on the slowest link


@dataclass(frozen=True)
class Case:
    rows: int
    features: int
    task: str
    missing: float
    depth: int
    bins: int
    seed: int | None  # None for Fashion-MNIST
    validation: float | None = None
    classes: int = 4  # if the task is multiclass
    is_sampled: bool = False

    @property
    def params(self) -> dict[str, float]:
        sampling = {"subsample": 0.7, "colsample_bynode": 0.5} if self.is_sampled else {}
        return {"max_depth": self.depth, "max_bin": self.bins, **sampling}

    @property
    def name(self) -> str:
        shape = "Fashion-MNIST" if self.seed is None else f"{self.rows}x{self.features}"
        task = f"{self.classes} classes" if self.task == "multiclass" else self.task
        name = f"{shape} {task} missing={self.missing} depth={self.depth} bins={self.bins}"
        return name + " sampled" * self.is_sampled

    @property
    def rounds(self) -> int:
        trees = self.classes if self.task == "multiclass" else 1
        at_most = trees * 2 ** (self.depth - 1) * self.features * self.bins * 16
        return int(max(2, min(max(8, 24 // trees), _MOST_SENT_BYTES // at_most)))

    def write(self, path: Path) -> None:
        """Continuous, skewed and whole-number columns, and a noisy label that rests on twelve."""
        if self.seed is None:
            return write_csv("train", path)
        random = np.random.default_rng(self.seed)
        x = random.standard_normal((self.features, self.rows), np.float32)
        signal = random.normal(scale=random.uniform(0.3, 1.5), size=self.rows)
        for a, b, c in random.integers(self.features, size=(4, 3)):
            signal += random.normal() * x[a] * (x[b] > 0) + random.normal() * np.sin(2 * x[c])
        x[::3] = np.exp(x[::3])
        x[1::5] = np.floor(x[1::5] * random.integers(1, 12, (len(x[1::5]), 1)))
        x[random.random(x.shape, np.float32) < self.missing] = np.nan
        if classes := {"binary": 2, "multiclass": self.classes}.get(self.task):
            signal = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
        frame = pl.DataFrame(x.T).fill_nan(None).insert_column(0, pl.Series(signal))
        return frame.write_csv(path, include_header=False, float_precision=3, null_value="nan")


_FITTING = [
    Case(900_000, 16, "binary", 0, 6, 256, 1),
    Case(600_000, 40, "regression", 0.2, 9, 256, 2, 0.2),
    Case(500_000, 20, "multiclass", 0, 9, 64, 3),
    Case(700_000, 30, "binary", 0.02, 5, 64, 4),
    Case(1_200_000, 10, "regression", 0, 10, 128, 5, 0.1),
    Case(400_000, 32, "multiclass", 0.4, 5, 256, 6, 0.2),
    Case(50_000, 400, "binary", 0, 7, 256, 7),
    Case(120_000, 120, "regression", 0, 9, 256, 8, 0.2),
    Case(70_000, 250, "multiclass", 0.05, 7, 64, 9),
    Case(100_000, 180, "binary", 0.3, 10, 128, 10),
    Case(40_000, 600, "regression", 0.1, 5, 16, 11),
    Case(90_000, 150, "multiclass", 0, 3, 256, 12, 0.1),
    Case(50_000, 350, "multiclass", 0, 6, 256, 13, classes=9),
    Case(250_000, 30, "multiclass", 0, 6, 128, 14, 0.1, classes=20),
]

_GRID = product([(800_000, 24), (80_000, 200)], TASKS, (0, 0.1), (32, 256))
_DEPTHS = cycle([4, 6, 8, 10, 6, 4, 10, 8, 8, 10, 4, 6, 10, 8, 6, 4])
_HELD_OUT = [
    *(
        Case(*shape, task, missing, next(_DEPTHS), bins, 100 + n, 0.1 if n % 3 == 0 else None)
        for n, (shape, task, missing, bins) in enumerate(_GRID)
    ),
    Case(60_000, 784, "multiclass", 0, 6, 32, None, classes=10),
    Case(60_000, 784, "multiclass", 0, 4, 256, None, classes=10),
    Case(70_000, 160, "multiclass", 0, 6, 256, 124, classes=15),
    Case(300_000, 20, "multiclass", 0.1, 7, 64, 125, 0.1, classes=12),
]


def _mixed(cases: list[Case]) -> list[Case]:
    """In a fixed random order, so that a check may end early. Every other job samples."""
    shuffled = Random(0).sample(cases, len(cases))
    return [replace(case, is_sampled=n % 2 == 0) for n, case in enumerate(shuffled)]


FITTING, HELD_OUT = _mixed(_FITTING), _mixed(_HELD_OUT)
