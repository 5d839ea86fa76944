"""Predict first, then run: `sudo python experiments/advisor_check.py [held-out|fitting|summary]`.

Every case gets an empty workspace, so no run calibrates its prediction. One and two workers run
on Dask, in network namespaces with limited links, each with a core of its own. Four and eight
share the cores, and count for memory and traffic alone. It takes about 25 minutes.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from advisor_cases import FITTING, HELD_OUT, Case
from bench import HERE, SCRATCH, judge
from hosts import HUB_IP, Host, dask_cluster, enter_hub, hosts

import gbdtlaunch

GBITS = (0.5, 1.25, 5.0)
RESULTS = HERE / "results/advisor.csv"
FIGURES = ("seconds", "startup_seconds", "load_seconds", "train_seconds")


def check(case: Case, folder: Path, scheduler: str, links: list[Host]) -> Iterator[dict]:
    os.environ["GBDTLAUNCH_HOME"] = str(folder)
    case.write(table := folder / "table.csv")
    dataset = gbdtlaunch.shard(table, shards=8, task=case.task, validation=case.validation)
    table.unlink()
    params = {"max_depth": case.depth, "max_bin": case.bins}
    job = {"rounds": case.rounds, "params": params, "threads": 1}
    on_dask = {"backend": "dask", "scheduler": scheduler}

    advices = {
        gbit: gbdtlaunch.advise(dataset, instances=[1, 2], bandwidth=gbit, **on_dask, **job)
        for gbit in GBITS
    } | {None: gbdtlaunch.advise(dataset, instances=[4, 8], **job)}

    for gbit, advice in advices.items():
        for host in links if gbit else []:
            host.limit(gbit)
        for option in advice.options:
            if (instances := option["instances"]) == 1 and gbit != GBITS[0]:
                continue  # one worker uses no link
            where = on_dask | {"bandwidth": gbit} if gbit else {}
            run = gbdtlaunch.train(dataset, instances=instances, **where, **job).to_dict()
            measured = dict(zip(FIGURES, run["seconds"].values(), strict=True))
            for name in ("peak_memory_bytes", "sent_bytes"):
                measured[name] = max(worker[name] for worker in run["workers"])
            yield {
                "case": case.name,
                "rounds": case.rounds,
                "instances": instances,
                "gbit": gbit,
                "recommended": advice.recommendation["instances"],
                "probe_seconds": round(advice.to_dict()["probe_seconds"], 1),
                **{name: round(value, 2) for name, value in measured.items()},
                **{f"predicted_{name}": round(option[name], 2) for name in measured},
            }


def run_cases(cases: list[Case], results: Path, keep: Path | None) -> None:
    """With `keep`, the workspaces stay, so that other constants can be tried on the same runs."""
    rows: list[dict] = []
    with hosts(2) as links, dask_cluster(links, HUB_IP) as scheduler:
        for case in cases:
            with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
                home = keep / str(case.seed) if keep else Path(folder)
                home.mkdir(parents=True, exist_ok=True)
                rows += check(case, home, scheduler, links)
            pd.DataFrame(rows).to_csv(results, index=False)
            print(case.name, flush=True)


def summarise(results: Path) -> None:
    runs = pd.read_csv(results)
    timed = runs[runs.gbit.notna()]
    once = runs[runs.gbit.isna() | (runs.gbit == GBITS[0])]

    def errors(name: str, rows: pd.DataFrame, target: float) -> pd.Series:
        error = rows[f"predicted_{name}"] / rows[name] - 1
        print(f"{name}, {len(rows)} runs; the extremes:")
        for at in (error.idxmin(), error.idxmax()):
            print(f"  {error[at]:+.1%}  {rows.case[at]}, on {rows.instances[at]}")
        judge("median error in percent", 100 * error.abs().median(), target)
        return error

    judge("lowest, percent under", -100 * errors("peak_memory_bytes", once, 10).min(), 10)
    errors("sent_bytes", once[once.instances > 1], 15)
    errors("seconds", timed, 15)

    alone, pairs = (
        timed[timed.instances == 1].set_index("case").seconds,
        timed[timed.instances == 2],
    )
    on_one = pairs.case.map(alone)
    regret = on_one.where(pairs.recommended == 1, pairs.seconds) / on_one.clip(upper=pairs.seconds)
    print(
        f"The count, {len(pairs)} choices. Two were faster in {(pairs.seconds < on_one).sum()}; "
        f"the worst took {regret.max():.2f} times the best ({pairs.case[regret.idxmax()]})."
    )
    judge("percent of choices over 10% slower than the best", 100 * (regret > 1.1).mean(), 10)
    judge("longest probe in seconds", runs.probe_seconds.max(), 30)


if __name__ == "__main__":
    task = sys.argv[1] if sys.argv[1:] else "held-out"
    results = SCRATCH / "fitting.csv" if task == "fitting" else RESULTS
    if task != "summary":
        enter_hub()
        logging.disable(logging.WARNING)
        SCRATCH.mkdir(parents=True, exist_ok=True)
        cases, keep = {"fitting": (FITTING, SCRATCH / "fitting"), "held-out": (HELD_OUT, None)}[
            task
        ]
        run_cases(cases, results, keep)
    summarise(results)
