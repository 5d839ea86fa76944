"""`--sample-negatives` thins the training rows of the common class, and weights them back."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gbdtlaunch
from tests.support import dataset_for, refusal

ROWS = 1000


def table(rare=1):
    """Every tenth row is of the rare class. `row` is the row's number."""
    row = np.arange(ROWS)
    label = np.where(row % 10 == 3, rare, 1 - rare)
    return pd.DataFrame({"label": label, "row": row, "kind": row * 7 % 13})


def shard(source, **options):
    return gbdtlaunch.shard(source, **{"shards": 3, "keep": ["row"], "validation": 0.2} | options)


def stored(dataset, channel="train"):
    """A channel's rows in the table's order, as the label, any weight, and the features."""
    parts = [dataset.shard_format.parse(each) for each in contents(dataset, channel)]
    rows = np.concatenate([part.table for part in parts])
    return rows[rows[:, parts[0].layout.leading].argsort()]


def contents(dataset, channel="train"):
    return [Path(each["uri"]).read_bytes() for each in dataset.to_dict()[channel]]


@pytest.mark.parametrize(("rare", "format"), [(1, "csv"), (1, "binary"), (0, "csv")])
def test_only_the_common_training_rows_are_thinned_and_each_class_keeps_its_weight(rare, format):
    table(rare).to_csv("data.csv", index=False)
    whole = shard("data.csv", shard_format=format)
    thinned = shard("data.csv", shard_format=format, sample_negatives=0.25)

    rows, all_rows = stored(thinned), stored(whole)
    is_rare = rows[:, 0] == rare
    assert (is_rare.sum(), (~is_rare).sum()) == (80, 180)
    assert (rows[:, 1] == np.where(is_rare, 1, 4)).all()
    assert (np.delete(rows, 1, axis=1) == all_rows[np.isin(all_rows[:, 1], rows[:, 2])]).all()
    assert (stored(thinned, "validation") == np.insert(stored(whole, "validation"), 1, 1, 1)).all()
    sizes = [each["rows"] for each in thinned.to_dict()["train"]]
    assert max(sizes) - min(sizes) <= 1
    assert thinned.manifest.label.scale.weight == 800
    assert f"Kept 180 of the 720 training rows of class {1 - rare}" in str(thinned.notices)


def test_the_rows_depend_on_the_seed_and_not_on_how_the_table_is_cut():
    table().to_csv("data.csv", index=False)
    Path("parts").mkdir()
    for number, (start, end) in enumerate([(0, 1), (1, 3), (3, 417), (417, ROWS)]):
        table()[start:end].to_csv(f"parts/{number}.csv", index=False)
    options = {"sample_negatives": 0.1, "validation": None, "validation_where": "kind = 0"}
    first = contents(shard("data.csv", **options))
    assert contents(shard("parts", **options)) == first
    reseeded = stored(shard("data.csv", seed=1, **options))
    assert set(reseeded[:, 2]) != set(stored(shard("data.csv", **options))[:, 2])


def test_given_weights_are_multiplied_and_ids_are_encoded_from_all_training_rows():
    frame = table().assign(weight=1 + np.arange(ROWS) % 3)
    options = {"weight": "weight", "types": {"kind": "target"}}
    all_rows = stored(shard(frame, **options))
    rows = stored(shard(frame, sample_negatives=0.5, **options))
    expected = all_rows[np.isin(all_rows[:, 2], rows[:, 2])]
    expected[:, 1] *= 2 - expected[:, 0]
    assert len(rows) == 440
    assert (rows == expected).all()


@pytest.mark.parametrize("format", ["csv", "binary", "sparse"])
def test_a_validation_row_that_is_also_trained_on_is_noticed_whatever_its_weight(format):
    frame = table().assign(row=1, kind=np.arange(ROWS) % 2 + 1)
    source, options = frame, {"shard_format": format}
    if format == "sparse":
        source, options = (scipy.sparse.csr_array(frame[["row", "kind"]]), frame["label"]), {}
    dataset = gbdtlaunch.shard(source, validation=0.2, sample_negatives=0.5, shards=1, **options)
    assert "200 validation rows also in training" in str(dataset.notices)


def test_a_share_that_cannot_work_is_refused():
    assert "two classes" in refusal(dataset_for, "regression", 50, sample_negatives=0.5).cause
    assert "keeps none" in refusal(shard, table(), sample_negatives=1e-4).cause
    assert "--sample-negatives" in str(refusal(shard, table(), sample_negatives=0))
