"""Sparse tables that several tests share."""

from pathlib import Path

import numpy as np
import xgboost
from scipy import sparse

from gbdtlaunch.runtime.shards.readers import reader_for


def as_csr(dense):
    """NaN is absent, and 0 is stored."""
    dense = np.asarray(dense, np.float32)
    places = np.nonzero(~np.isnan(dense))
    return sparse.csr_matrix((dense[places], places), dense.shape)


def as_dense(matrix):
    cells, dense = matrix.tocoo(), np.full(matrix.shape, np.nan, np.float32)
    dense[cells.row, cells.col] = cells.data
    return dense


def learnable(rows=600, features=40, seed=0):
    """Labels that tell a stored 0 from an absent cell. Only one row has the last feature."""
    random = np.random.default_rng(seed)
    x = random.integers(0, 4, (rows, features)).astype(np.float32) * 0.59
    x[random.random(x.shape) > 3 / np.arange(4, features + 4)] = np.nan
    x[:, -1], x[0, -1] = np.nan, 2
    labels = (x[:, 0] == 0) | (x[:, 1] > 1) ^ (random.random(rows) < 0.05)
    return as_csr(x), labels.astype(int)


def as_libsvm(matrix, labels):
    """A label may bring its weight and its qid, as text."""
    bounds = zip(matrix.indptr, matrix.indptr[1:], strict=False)
    cells = [
        f" {index}:{value!s}" for index, value in zip(matrix.indices, matrix.data, strict=True)
    ]
    rows = zip(labels, bounds, strict=True)
    return "".join(f"{label}{''.join(cells[start:end])}\n" for label, (start, end) in rows)


def stored(dataset, channel="train"):
    """Each row's leading columns, then its cells by index."""
    schema, rows = dataset.manifest.encoding, []
    for path in (Path(shard["uri"]) for shard in dataset.to_dict()[channel]):
        parsed = reader_for(path.name, schema.layout).parse(path.read_bytes())
        for leading, row in zip(parsed.table.tolist(), as_dense(parsed.features), strict=True):
            present = np.flatnonzero(~np.isnan(row))
            rows.append((*leading, dict(zip(present.tolist(), row[present].tolist(), strict=True))))
    return rows


def plain(matrix, labels, rounds, weights=None, **params):
    """XGBoost's own model."""
    params = {"objective": "binary:logistic", "nthread": 1} | params
    return xgboost.train(params, xgboost.DMatrix(matrix, labels, weight=weights), rounds)
