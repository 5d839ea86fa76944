"""Write an input of the table benchmark: `python experiments/tables/typed.py NAME ARGUMENT...`."""

import sys
from pathlib import Path

import numpy as np
import polars as pl


def generated(rows: int, features: int, classes: int = 2) -> pl.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features)).round(4)
    label = pl.Series("label", x[:, 0].argsort().argsort() * classes // rows)
    return pl.DataFrame(x).insert_column(0, label)


def write(frame: pl.DataFrame, path: Path) -> None:
    frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_csv(path)


def as_parquet(source: str, path: str) -> None:
    """Without a header, the first column is the label."""
    with Path(source).open() as file:
        has_header = "label" in file.readline()
    frame = pl.scan_csv(source, has_header=has_header)
    if not has_header:
        frame = frame.rename({frame.collect_schema().names()[0]: "label"})
    frame.sink_parquet(path)


def table(rows: str, features: str, classes: str, path: str) -> None:
    write(generated(int(rows), int(features), int(classes)), Path(path))


def parts(files: str, path: str) -> None:
    """A folder of files with 50 rows each, named by its suffix."""
    folder = Path(path)
    folder.mkdir()
    for number, part in enumerate(generated(50 * int(files), 10).iter_slices(50)):
        write(part, folder / f"part-{number}{folder.suffix}")


if __name__ == "__main__":
    {each.__name__: each for each in (as_parquet, table, parts)}[sys.argv[1]](*sys.argv[2:])
