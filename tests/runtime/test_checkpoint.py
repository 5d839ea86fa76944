"""A released checkpoint is used only if its scores can be compared with today's."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import gbdtlaunch
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.training import checkpoint
from gbdtlaunch.runtime.training.worker import run_worker
from tests.support import write

FORMATS = Path(__file__).parents[1] / "formats"


def as_released(path, **changes):
    with zipfile.ZipFile(path) as archive:
        state, model = json.loads(archive.read("state.json")), archive.read("model.ubj")
    state = {key: state[key] for key in ("run", "dataset", "history")} | {"version": 1} | changes
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("state.json", json.dumps(state))
        archive.writestr("model.ubj", model)


@pytest.fixture
def job():
    random = np.random.default_rng(0)
    x = random.integers(0, 20, 400)
    rows = zip(x // 7 + random.integers(0, 2, 400), np.arange(400) // 10, x, strict=True)
    table = write("grade,query,x\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    options = {"label": "grade", "group": "query", "validation": 0.25, "rounds": 8}
    planned = gbdtlaunch.plan(table, params={"early_stopping_rounds": 3}, **options)
    job = replace(Job.from_dict(planned.request), checkpoint_seconds=0)
    Path(job.storage).mkdir(parents=True)
    return job


def test_early_stopping_does_not_compare_new_ndcg_values_with_released_ones(job):
    directory = RunDirectory(job.storage)
    run_worker(job, 0, directory, MagicMock())
    undisturbed = directory.model.read_bytes(), checkpoint.load(directory.checkpoint, job).history

    directory.checkpoint.unlink()
    run_worker(replace(job, rounds=2), 0, directory, MagicMock())
    # The release gave perfect scores to a file that was sorted by its label.
    as_released(directory.checkpoint, history={name: [1.0, 1.0] for name in undisturbed[1]})
    run_worker(job, 0, directory, MagicMock())
    resumed = directory.model.read_bytes(), checkpoint.load(directory.checkpoint, job).history
    assert resumed == undisturbed


def test_only_a_job_that_compares_a_redefined_metric_gives_up_a_released_checkpoint(job):
    path = RunDirectory(job.storage).checkpoint

    def resumes(params, **changes):
        return bool(checkpoint.load(path, replace(job, params=job.params | params, **changes)))

    checkpoint.save(path, job, checkpoint.Checkpoint(bytearray(), {}))
    assert resumes({})
    as_released(path)
    assert not resumes({"eval_metric": ["map@5"]})
    assert resumes({}, early_stopping_rounds=None)
    binary = {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"]}
    assert resumes(binary)
    assert not resumes(binary, instances=2)
    assert resumes(binary | {"eval_metric": ["auc", "logloss"]}, instances=2)
    quantiles = {"objective": "reg:quantileerror", "eval_metric": ["quantile"]}
    assert resumes(quantiles | {"quantile_alpha": [0.5]})
    assert not resumes(quantiles | {"quantile_alpha": [0.1, 0.9]})


def test_a_released_search_by_a_ranking_metric_starts_afresh():
    [stored] = FORMATS.glob("search/runs/*/job.json")
    search, path = Job.from_json(stored.read_bytes()), FORMATS / "search/checkpoint.zip"
    search = replace(search, early_stopping_rounds=None)
    assert checkpoint.load(path, search).trials
    by_ndcg = replace(search, params=search.params | {"eval_metric": ["ndcg"]})
    assert checkpoint.load(path, by_ndcg) is None
