"""Small versions of the tables that the manual's examples name."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

ROWS = 300


def customers(seed=0):
    random = np.random.default_rng(seed)
    age, plan = random.integers(18, 80, ROWS), random.choice(["basic", "family", "pro"], ROWS)
    risk = (plan == "basic") - age / 60 + random.normal(0, 0.3, ROWS)
    columns = {
        "id": [f"C{seed}-{number}" for number in range(ROWS)],
        "age": age,
        "plan": plan,
        "price": random.gamma(2, 30, ROWS).round(2),
        "quantity": random.integers(5, size=ROWS),
        "label": np.where(risk > -0.4, "left", "stayed"),
    }
    return pd.DataFrame(columns)


def clicks(seed=0):
    random = np.random.default_rng(seed)
    user = random.integers(60, size=ROWS)
    columns = {
        "time": pd.date_range(f"2024-03-{4 + seed:02}", periods=ROWS, freq="min"),
        "user": [f"u{number}" for number in user],
        "device": [f"d{number}" for number in random.integers(40, size=ROWS)],
        "site": random.choice(["news", "shop", "blog"], ROWS, p=[0.5, 0.45, 0.05]),
        "clicked": (random.random(ROWS) < user / 60).astype(int),
    }
    return pd.DataFrame(columns)


def flights(seed=0):
    names = {"time": "scheduled", "user": "flight", "device": "plane", "clicked": "late"}
    return clicks(seed).rename(columns=names)


def sparse_rows(seed=0):
    """A matrix and its labels."""
    random = np.random.default_rng(seed)
    cells = random.random((ROWS, 12)).round(2) * (random.random((ROWS, 12)) < 0.3)
    return scipy.sparse.csr_array(cells), (cells[:, 0] > 0).astype(int)


def _libsvm(matrix, labels):
    rows = [[f"{at}:{cell}" for at, cell in enumerate(row) if cell] for row in matrix.toarray()]
    return "".join(f"{label} {' '.join(row)}\n" for label, row in zip(labels, rows, strict=True))


def write_tables(folder: Path):
    data = customers()
    unlabelled = data.drop(columns="label")
    tables = {
        "data.csv": data,
        "test.csv": customers(seed=1),
        "sales/2024.csv": data.rename(columns={"label": "churned"}),
        "digits.csv": unlabelled.assign(label=data["age"] % 10),
        "policies.csv": unlabelled.assign(claims=data["age"] % 3, log_years=data["price"] / 100),
        "patients.csv": unlabelled.assign(days=data["age"], died_by=data["age"][::2]),
        "monday.csv": clicks(),
        "tuesday.csv": clicks(seed=1),
        "history.csv": flights(),
        "last-week.csv": flights(seed=1),
        "today.csv": flights(seed=2),
    }
    (folder / "sales").mkdir()
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
    clicks().to_parquet(folder / "clicks.parquet")
    (folder / "clicks.libsvm").write_text(_libsvm(*sparse_rows()))
    (folder / "tomorrow.libsvm").write_text(_libsvm(*sparse_rows(seed=1)))
