"""The probe's process: trains on each of a few samples for a while, and stores the timings."""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..runtime.util.startup import fast_imports


def time_training(fields: dict[str, Any], seconds: float) -> dict[str, Any]:
    from ..runtime.job import Job
    from ..runtime.training.loading.matrices import load
    from ..runtime.training.trainers import Trainer

    job, began = Job.from_dict(fields), time.perf_counter()
    trainer = Trainer(job, load(job, 0))
    times = [time.perf_counter()]
    while not trainer.is_done:
        trainer.step()
        times.append(time.perf_counter())
        elapsed, last_round = times[-1] - began, times[-1] - times[-2]
        if elapsed + last_round >= seconds:  # another round would not end in time
            break
    built = [
        _histograms(tree, job.params.get("max_depth", 6)) for tree in trainer.booster.get_dump()
    ]
    trees = len(built) // trainer.rounds
    best_round = trainer.best_round
    del trainer
    began_again = time.perf_counter()
    load(job, 0)
    return {
        "rows": job.train.rows,
        "validation_rows": job.validation.rows if job.validation else 0,
        "load_seconds": times[0] - began,
        "cached_load_seconds": time.perf_counter() - began_again,
        "round_seconds": [end - start for start, end in pairwise(times)],
        "histograms": [sum(built[n : n + trees]) / trees for n in range(0, len(built), trees)],
        "most_histograms": max(built),
        "best_round": best_round,
    }


def _histograms(tree: str, max_depth: int) -> int:
    """Count a tree's histograms: one for the root, and one per split above the last level."""
    depths = (line.count("\t") for line in tree.splitlines() if ":[" in line)
    return 1 + sum(depth + 1 != max_depth for depth in depths)


def main(jobs_file: Path) -> None:
    began = time.perf_counter()
    with fast_imports():
        from ..runtime.training import worker as training  # noqa: F401
    from ..runtime.util import usage

    imports = {
        "import_seconds": time.perf_counter() - began,
        "import_bytes": usage.peak_memory_bytes(),
    }
    jobs = json.loads(jobs_file.read_bytes())
    timings = {name: time_training(**job) for name, job in jobs.items()}
    jobs_file.with_name("result.json").write_text(json.dumps(imports | timings))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
