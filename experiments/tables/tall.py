"""Write a tall table: `python experiments/tables/tall.py ROWS MISSING_SHARE FILE.csv`.

It has a yes/no label and 28 normal floats. FILE.f32 gets the same numbers as raw float32.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

FEATURES = 28
BATCH_ROWS = 250_000

if __name__ == "__main__":
    rows, missing_share, path = int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3])
    random = np.random.default_rng(0)
    with path.open("wb") as text, path.with_suffix(".f32").open("wb") as raw:
        for start in range(0, rows, BATCH_ROWS):
            x = random.normal(size=(min(BATCH_ROWS, rows - start), FEATURES)).round(6)
            label = x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + random.normal(size=len(x)) > 0
            x[random.random(x.shape) < missing_share] = np.nan
            frame = pl.DataFrame(x).fill_nan(None).insert_column(0, pl.Series(label.astype(int)))
            frame.write_csv(text, include_header=False, float_precision=6, null_value="nan")
            raw.write(np.column_stack([label, x]).astype(np.float32).tobytes())
