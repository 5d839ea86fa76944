"""A short training on two samples of a Dataset, one thread, in a process of its own.

Two sample sizes separate the cost per row from the cost per tree node.
"""

import json
import math
import os
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common import machine
from ..common.console import log
from ..common.errors import Error, Refused
from ..config.spec import ClusterSpec
from ..data.datasets.dataset import Dataset
from ..jobs.estimates.memory import likely_histograms
from ..jobs.estimates.workload import Resources, Workload
from ..jobs.training.params import TrainParams
from ..jobs.training.spec import JobSpec
from ..runtime.job import Channel, ShardFile
from ..store import workspace
from ..store.records import Frozen, Record

_LARGE_CELLS, _LARGE_ROWS, _MIN_ROWS = 12_000_000, 250_000, 200
# A histogram is cheaper while its bins are mostly empty. The cost model would take that for a cost
# of rows, so the small sample of a wide table is a larger share of the large one.
_STRIDES, _FILLING_ROWS = (4, 8), 4096
_SMALL_SECONDS, _LARGE_SECONDS = 7.0, 12.0
_LARGE_ROUNDS = 20  # the small sample alone shows how later trees differ
# Rough costs on one core: a cell on one level of a tree, a bin of one histogram, and loading.
_SECONDS_PER_CELL, _SECONDS_PER_BIN, _LOAD_SECONDS_PER_CELL = 1.2e-9, 3e-8, 1.2e-7


class Timing(Frozen):
    """The measurements of training on one sample."""

    rows: int
    validation_rows: int
    load_seconds: float
    round_seconds: list[float]
    histograms: list[float]  # round by round, for the mean tree
    most_histograms: int
    cached_load_seconds: float | None = None  # of loading the sample a second time
    best_round: int | None = None  # if it was to stop early


class Probe(Record):
    machine: str
    rounds: int  # of the job that it was made for
    seconds: float
    import_seconds: float
    import_bytes: int
    small: Timing
    large: Timing


def _path(work: Workload) -> Path:
    return workspace.home() / "probes" / f"{work.key}.json"


def _this_machine() -> str:
    return f"{machine.description()}, xgboost {machine.xgboost_release()}"


def stored_probe(work: Workload) -> Probe | None:
    with suppress(FileNotFoundError, Refused):  # a missing or damaged probe is made again
        if (probed := Probe.load(_path(work))).machine == _this_machine():
            return probed
    return None


def typical_probe(work: Workload, resources: Resources) -> Probe:
    """Guess a probe's timings, assuming an ordinary machine and noisy labels."""
    histograms = likely_histograms(work, resources)
    levels = 1 + math.log2(histograms) / 2  # below the root, only the smaller child is summed

    def timing(rows: int) -> Timing:
        cells = rows * work.row_cells
        per_tree = _SECONDS_PER_CELL * cells * levels + _SECONDS_PER_BIN * work.bins * histograms
        return Timing(
            rows=rows,
            validation_rows=0,
            load_seconds=_LOAD_SECONDS_PER_CELL * cells,
            round_seconds=[work.trees * per_tree],
            histograms=[histograms],
            most_histograms=math.ceil(histograms),
        )

    small, large = timing(math.ceil(work.rows / max(_STRIDES))), timing(work.rows)
    idle: dict[str, Any] = dict.fromkeys(["seconds", "import_seconds", "import_bytes"], 0)
    return Probe(machine="", rounds=1, small=small, large=large, **idle)


def probe(dataset: Dataset, params: TrainParams, work: Workload, stops: bool = False) -> Probe:
    """Reuse the workload's stored probe if it covers enough rounds, or else run one.

    With `stops` the samples stop early, to show where the job will.
    """
    probed = stored_probe(work)
    if probed and probed.rounds >= work.rounds and stops == bool(probed.small.best_round):
        return probed
    if params.wants_gpu and not machine.gpus():
        cause = "advice for a GPU job requires a GPU on this machine, to time it"
        raise Refused(cause, "-p device", "Ask for advice on a machine with a GPU, or for a CPU.")
    machine.require_xgboost()
    log.info("Probing: training briefly on a sample.")
    began = time.monotonic()
    with workspace.temporary() as folder:
        jobs_file = folder / "jobs.json"
        jobs_file.write_text(json.dumps(_sample_jobs(dataset, params, work, folder, stops)))
        process = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.probe_process", jobs_file],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            message = process.stderr.partition("Stack trace:")[0].strip().rpartition("\n")[2]
            cause = f"the probe could not train: {message or f'exit status {process.returncode}'}"
            raise Error(cause, dataset.location, "Check the hyperparameters and the free memory.")
        result = json.loads((folder / "result.json").read_bytes())
    seconds = time.monotonic() - began
    probed = Probe(machine=_this_machine(), rounds=work.rounds, seconds=seconds, **result)
    probed.save(_path(work))
    return probed


def _sample_jobs(
    dataset: Dataset, params: TrainParams, work: Workload, folder: Path, stops: bool
) -> dict[str, Any]:
    from ..data.datasets.shards.sampling import sample_lines  # loads numpy and Arrow

    manifest, storage = dataset.manifest, dataset.storage
    cells = math.ceil(work.row_cells)
    rows = min(_LARGE_CELLS // cells, _LARGE_ROWS, work.rows)
    rows = max(_MIN_ROWS, min(rows, _LARGE_CELLS * 10 // (cells * work.trees)))
    train = sample_lines(storage, manifest.train, rows)
    held_out = min(rows, work.validation_rows * rows // work.rows + 1)
    validation = sample_lines(storage, manifest.validation, held_out)
    stride = min(max(rows // _FILLING_ROWS, min(_STRIDES)), max(_STRIDES))

    suffix = Path(manifest.train[0].path).suffix

    def channel(name: str, lines: list[bytes]) -> Channel:
        content = b"".join(lines)
        (folder / name).write_bytes(content)
        return Channel([ShardFile(str(folder / name), len(lines), zlib.crc32(content))], [[0]], 1)

    cluster = ClusterSpec(external_memory=work.external_memory)
    template = JobSpec("probe", folder, dataset, cluster, params, []).worker_job(1, "")
    # Where a sample stops says most if it is the whole table.
    large_rounds = work.rounds if stops and rows >= work.rows else min(work.rounds, _LARGE_ROUNDS)
    jobs = {}
    for name, step, rounds, seconds in (
        ("small", stride, work.rounds, _SMALL_SECONDS),
        ("large", 1, large_rounds, _LARGE_SECONDS),
    ):
        job = replace(
            template,
            train=channel(name + suffix, train[::step]),
            validation=channel(f"{name}-held{suffix}", validation[::step]) if validation else None,
            rounds=rounds,
            early_stopping_rounds=params.early_stopping_rounds if stops else None,
            cache=str(folder),
        )
        jobs[name] = {"fields": job.to_dict(), "seconds": seconds}
    return jobs
