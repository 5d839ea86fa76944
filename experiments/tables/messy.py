"""Write a table as people have them: `python experiments/tables/messy.py ROWS FILE.csv`.

It has a header, 12 floats, 6 columns of words, and a text label in the last column.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

FLOATS = 12
CATEGORY_COUNTS = (3, 5, 12, 50, 200, 1000)
BATCH_ROWS = 250_000


def batch(rows: int, random: np.random.Generator) -> pl.DataFrame:
    x = random.normal(size=(rows, FLOATS))
    columns = {f"x{number}": pl.Series(column) for number, column in enumerate(x.T)}
    for letter, count in zip("abcdef", CATEGORY_COUNTS, strict=True):
        words = pl.Series([f"{letter}_{number:03d}" for number in range(count)])
        columns[f"kind_{letter}"] = words.gather(random.integers(count, size=rows))
    outcome = np.digitize(x[:, 0] * x[:, 1] + random.normal(size=rows), [-0.5, 0.5])
    return pl.DataFrame(columns | {"label": pl.Series(["lost", "open", "won"]).gather(outcome)})


if __name__ == "__main__":
    rows, path = int(sys.argv[1]), Path(sys.argv[2])
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BATCH_ROWS):
            frame = batch(min(BATCH_ROWS, rows - start), random)
            frame.write_csv(file, include_header=not start, float_precision=5)
