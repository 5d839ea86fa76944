"""The scripts that `gbdtlaunch shard` replaces for a table with text in it:
`python experiments/speed/messy/peers.py pandas|polars TABLE SHARDS FOLDER`.

Each reads the whole table, numbers the words of every text column in sorted order, saves those
dictionaries, shuffles the rows, and writes shards with the label first.
"""

import json
import sys
from pathlib import Path

LABEL = "label"


def with_pandas(table: str, shards: int, folder: Path) -> dict[str, list[str]]:
    import pandas as pd

    frame, dictionaries = pd.read_csv(table), {}
    for name in frame.select_dtypes(exclude="number"):
        words = frame[name].astype("category").cat
        frame[name], dictionaries[name] = words.codes, words.categories.tolist()
    frame.insert(0, LABEL, frame.pop(LABEL))
    frame = frame.sample(frac=1, random_state=0)
    size = -(-len(frame) // shards)
    for number in range(shards):
        part = frame.iloc[number * size : (number + 1) * size]
        part.to_csv(folder / f"{number}.csv", header=False, index=False, na_rep="nan")
    return dictionaries


def with_polars(table: str, shards: int, folder: Path) -> dict[str, list[str]]:
    import polars as pl

    frame = pl.read_csv(table)
    dictionaries = {
        column.name: column.drop_nulls().unique().sort().to_list()
        for column in frame.select(pl.col(pl.String))
    }
    frame = frame.with_columns(
        pl.col(name).cast(pl.Enum(words)).to_physical() for name, words in dictionaries.items()
    )
    frame = frame.select(LABEL, pl.exclude(LABEL)).sample(fraction=1, shuffle=True, seed=0)
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // shards))):
        part.write_csv(folder / f"{number}.csv", include_header=False, null_value="nan")
    return dictionaries


if __name__ == "__main__":
    peer, table, shards, folder = sys.argv[1:]
    prepare = {"pandas": with_pandas, "polars": with_polars}[peer]
    dictionaries = prepare(table, int(shards), Path(folder))
    Path(folder, "dictionaries.json").write_text(json.dumps(dictionaries))
